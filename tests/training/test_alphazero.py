"""Self-play on the training loop."""

import numpy as np
import pytest
import torch

from rlbook.envs import GridWorld
from rlbook.games import Chess, ConnectFour, GridGame, SimpleGame, TicTacToe
from rlbook.search import NetworkEvaluator, make_network, search
from rlbook.training import AlphaZero

SMALL = {"games": 8, "simulations": 4, "batch_size": 16, "progress": False, "seed": 0}


class Script(SimpleGame):
    """One forced line: player 0 earns 1 and moves again for 2, and player 1 earns 8."""

    discount = 0.5

    def first_position(self):
        return 0

    def mover(self, turn):
        return int(turn == 2)

    def moves(self, turn):
        return [0] if turn < 3 else []

    def play(self, turn, move):
        return turn + 1, [1.0, 2.0, 8.0][turn]


def trainer(game, steps=150, **settings):
    network = make_network(game, width=16, seed=0)
    return AlphaZero(game, network, steps, **SMALL | settings)


def weights(trainer):
    return torch.cat([x.flatten() for x in trainer.network.parameters()])


def test_labels_follow_the_mover_and_the_discount():
    found = trainer(Script(), lmbda=1.0, epsilon=0.0, simulations=1).collect(1)
    assert found["value"].tolist() == [1 - 1, 2 - 4, 8]


def test_a_game_that_is_cut_off_takes_searchs_value():
    cut = trainer(Script(), lmbda=1.0, epsilon=0.0, simulations=1, max_plies=1)
    wanted = cut.think(cut.game.start(), np.random.default_rng(0)).value
    assert cut.collect(1)["value"].tolist() == pytest.approx(wanted)


@pytest.mark.parametrize("rule", ["puct", "gumbel"])
def test_it_learns_the_grid_world_alone(rule):
    game = GridGame(GridWorld(layout="S...\n.#.X\n...G"), gamma=0.9)
    network = make_network(game, width=32, seed=0)
    options = SMALL | {"games": 16, "simulations": 8, "max_plies": 20, "rule": rule}
    AlphaZero(game, network, 3000, **options).train()
    evaluator, state, earned = NetworkEvaluator(network), game.start(), 0
    for _ in range(5):  # The shortest way.
        state, reward = game.step(
            state, search(game, state, 4, evaluator=evaluator).action
        )
        earned += reward[0]
    assert earned == pytest.approx(0.8)


@pytest.mark.parametrize("game", [Chess(), ConnectFour(), Script()], ids=str)
def test_any_game_trains_and_resumes_exactly_from_a_file(game, tmp_path):
    options = {"max_plies": 6, "checkpoint": tmp_path / "run.pt"}
    whole = trainer(game, max_plies=6)
    first = weights(whole).clone()
    whole.train()
    trainer(game, pause_at=40, **options).train()
    rest = trainer(game, resume=options["checkpoint"], **options)
    assert 40 <= rest.run.steps < 150
    rest.train()
    assert torch.equal(weights(whole), weights(rest))
    assert not torch.equal(first, weights(whole))


CHANGES = {"games": 5, "simulations": 6, "rule": "gumbel", "epsilon": 0.5, "lmbda": 0.1}
CHANGES |= {"max_plies": 3, "batch_size": 9, "reuse": 1.0}


@pytest.mark.parametrize(("name", "value"), [*CHANGES.items(), ("learning_rate", 0.1)])
def test_each_setting_counts_on_a_fresh_run_and_on_a_resumed_one(name, value):
    def result(**settings):
        (made := trainer(TicTacToe(), **settings)).train()
        return weights(made)

    half, usual = trainer(TicTacToe(), pause_at=1).train(), result()
    assert not torch.equal(usual, result(**{name: value}))
    assert not torch.equal(usual, result(resume=half, **{name: value}))


@pytest.mark.gpu
@pytest.mark.parametrize("game", [TicTacToe(), Script()], ids=str)
def test_it_trains_on_a_gpu(game):
    made = trainer(game, 30)
    assert made.train().updates and weights(made).device.type == "cuda"


def test_it_keeps_the_latest_positions_however_many_moves_they_have():
    class Widening(AlphaZero):
        def collect(self, games):
            width = [2, 4, 3][self.run.steps // 2]
            moves = torch.arange(width).expand(2, -1)
            examples = {"moves": moves, "policy": torch.ones(2, width) / width}
            return examples | {"seen": torch.zeros(2, 2, 3, 3), "value": torch.zeros(2)}

    game = TicTacToe()
    held = Widening(game, make_network(game), 6, capacity=5, **SMALL).train().buffer[:]
    assert held["moves"].tolist() == [
        [0, 1, -1, -1],
        *[[0, 1, 2, 3]] * 2,
        *[[0, 1, 2, -1]] * 2,
    ]
    assert held["policy"].sum(1).tolist() == pytest.approx([1] * 5)


def test_a_run_is_not_resumed_on_other_rules():
    half = trainer(Script(), pause_at=1).train()
    other = type("Script", (Script,), {"play": lambda _, turn, move: (turn + 1, 1.0)})
    with pytest.raises(ValueError, match="another set of rules"):
        trainer(other(), resume=half)


def test_mistakes_are_named():
    game = TicTacToe()
    with pytest.raises(TypeError, match="make_network"):
        AlphaZero(game, None, 10)
    with pytest.raises(ValueError, match="rule"):
        trainer(game, rule="ucb1")
    wordy = type("Wordy", (Script,), {"describe": lambda _, turn: f"{turn:300}"})
    with pytest.raises(TypeError, match="256 bytes"):
        make_network(wordy())
    with pytest.raises(ValueError, match="moves="):
        AlphaZero(game, make_network(game, moves=5), 10, **SMALL).train()
