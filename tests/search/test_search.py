import copy
import functools
import math
import random

import numpy as np
import pytest
import torch

from rlbook.envs import GridWorld
from rlbook.games import NO_MOVE, ConnectFour, GridGame, SimpleGame, TicTacToe
from rlbook.search import NetworkEvaluator, make_network, search

FOUR, THREE = ConnectFour(), TicTacToe()


class Table(SimpleGame):
    """A game written out as {position: (player, {move: (position, reward)})}."""

    def __init__(self, table, win=None, discount=1.0):
        self.table, self.win, self.discount = table, win, discount

    def first_position(self):
        return next(iter(self.table))

    def mover(self, position):
        return self.table.get(position, (0,))[0]

    def moves(self, position):
        return list(self.table.get(position, (0, {}))[1])

    def play(self, position, move):
        return self.table[position][1][move]

    def worth(self, position, move):
        after, reward = self.play(position, move)
        sign = 1 if self.mover(after) == self.mover(position) else -1
        return reward + self.discount * sign * self.exact(after)

    def exact(self, position):
        return max((self.worth(position, m) for m in self.moves(position)), default=0)


def random_game(seed, win):
    """Extra turns, uneven depths, and rewards on the way unless it is won or lost."""
    dice, table, waiting = random.Random(seed), {}, [()]
    while waiting:
        position, moves = waiting.pop(0), {}
        for move in dice.sample(range(9), dice.randint(1, 3)):
            goes_on = len(position) < 3 and dice.random() < 0.8
            reward = (
                dice.choice([-1, 0, 1]) * (not goes_on) if win else dice.uniform(-5, 5)
            )
            moves[move] = ((*position, move), reward)
            waiting += [(*position, move)] * goes_on
        table[position] = dice.randint(0, 1), moves
    return Table(table, win, discount=1.0 if win else 0.9)


@pytest.mark.parametrize("options", [{}, {"rule": "puct"}, {"leaves": 5}])
@pytest.mark.parametrize("win", [1, None])
def test_proofs_equal_minimax_in_random_games(win, options):
    proofs = 0
    for seed in range(40):
        game = random_game(seed, win)
        result = search(game, game.start(), 3000, seed=seed, **options)
        if result.proven[0]:
            proofs += 1
            assert result.value[0] == pytest.approx(game.exact(()))
            assert game.worth((), result.action[0]) == pytest.approx(game.exact(()))
    assert proofs >= 20


def opinion(position):
    return random.Random(str(position)).uniform(-1, 1)


def plain_search(game, position, node, rule):
    """One simulation of the textbook algorithm, on dicts of [visits, total, below]."""
    moves = game.moves(position)
    if not moves:
        return 0.0
    visits = 1 + sum(n for n, _, _ in node.values())
    mean = (opinion(position) + sum(w for _, w, _ in node.values())) / visits

    def score(move):
        n, total, _ = node.get(move, (0, 0, None))
        if rule == "ucb1":
            return total / n + math.sqrt(2 * math.log(visits) / n) if n else math.inf
        prior = (1 + move) / sum(1 + m for m in moves)
        return (total / n if n else mean) + 1.5 * prior * math.sqrt(visits) / (1 + n)

    after, reward = game.play(position, move := max(moves, key=score))
    if move in node:
        below = plain_search(game, after, node[move][2], rule)
    else:
        node[move], below = [0, 0.0, {}], opinion(after) if game.moves(after) else 0.0
    value = reward + (below if game.mover(after) == game.mover(position) else -below)
    node[move][:2] = node[move][0] + 1, node[move][1] + value
    return value


@pytest.mark.parametrize("rule", ["ucb1", "puct"])
def test_every_visit_matches_a_plain_search(rule):
    def evaluator(state, moves):
        return 1.0 + moves, [opinion(row) for row in state.rows]

    def mine(node):
        return {c.action: (c.visits, mine(c)) for c in node.children}

    def plain(node):
        return {move: (n, plain(below)) for move, (n, _, below) in node.items()}

    for seed in range(10):
        game, root = random_game(seed, win=1), {}
        for _ in range(60):
            plain_search(game, (), root, rule)
        found = search(
            game, game.start(), 60, evaluator=evaluator, rule=rule, prove=False
        )
        assert mine(found.tree[0]) == plain(root)


def test_an_optimal_move_in_every_tic_tac_toe_position():
    lines = [
        (0, 1, 2),
        (3, 4, 5),
        (6, 7, 8),
        (0, 3, 6),
        (1, 4, 7),
        (2, 5, 8),
        (0, 4, 8),
        (2, 4, 6),
    ]

    @functools.cache
    def worth(mine, theirs):
        if any(theirs.issuperset(line) for line in lines):
            return -1
        free = set(range(9)) - mine - theirs
        return max((-worth(theirs, mine | {cell}) for cell in free), default=0)

    level = state = THREE.start()
    while len(level):
        rows, columns = np.nonzero((moves := THREE.legal_moves(level)) != NO_MOVE)
        level, _ = THREE.step(level[rows], moves[rows, columns])
        level = level[np.unique(level.rows, axis=0, return_index=True)[1]]
        state = state + (level := level[~THREE.finished(level)])
    assert len(state) == 4520
    result = search(THREE, state, 2000, seed=0)
    for planes, move in zip(THREE.observe(state), result.action, strict=True):
        mine, theirs = (frozenset(np.flatnonzero(plane).tolist()) for plane in planes)
        assert -worth(theirs, mine | {int(move)}) == worth(mine, theirs)


@pytest.mark.parametrize("prove", [True, False])
def test_the_sign_follows_the_player(prove):
    table = {
        "a": (0, {0: ("x", 0), 1: ("b", 0)}),
        "b": (0, {0: ("x", -1), 1: ("x", 1)}),
    }
    game = Table(table, win=1)
    result = search(game, game.start(), 500, seed=0, prove=prove)
    assert result.action[0] == 1 and result.value[0] == pytest.approx(
        1, abs=0.1 * (not prove)
    )


@pytest.mark.parametrize("pay", [(0, 1), (-101, -100), (0, 1000)])
@pytest.mark.parametrize("rule", ["ucb1", "puct"])
@pytest.mark.parametrize("prove", [True, False])
def test_rewards_of_any_scale(pay, rule, prove):
    game = Table({"a": (0, {0: ("x", pay[0]), 1: ("x", pay[1])})})
    result = search(game, game.start(), 50, seed=0, rule=rule, prove=prove)
    assert result.action[0] == 1 and result.policy[0, 1] > 0.8


@pytest.mark.parametrize("simulations", [1, 50])
def test_a_prior_that_is_all_on_an_illegal_move(simulations):
    def evaluator(state, moves):
        return (moves == 0).astype(float), np.zeros(len(state))

    result = search(THREE, THREE.from_moves([[0]]), simulations, evaluator=evaluator)
    assert result.policy.sum() == pytest.approx(1) and (result.policy >= 0).all()
    assert result.moves.min() > 0 and result.action[0] > 0


def test_an_endless_game_returns_and_leaves_its_root_alone():
    game = Table({"a": (0, {0: ("b", 0)}), "b": (1, {0: ("a", 0)})})
    result = search(game, state := game.start(), 2000)
    assert state.rows.tolist() == ["a"] and result.simulations[0] == 2000
    root = result.tree[0]
    assert len(line := root.principal_line()) == 2000
    assert root.to_string(depth=5000).count("\n") == 2000 and line[-1].visits == 1


def test_finished_games_alone_and_in_a_batch():
    over, live = THREE.from_moves([[0, 3, 1, 4, 2], [4, 0]])
    with pytest.raises(ValueError, match="game is over"):
        search(THREE, over)
    mixed, alone = search(THREE, over + live, seed=0), search(THREE, live, seed=0)
    assert mixed.action.tolist() == [NO_MOVE, alone.action[0]]
    assert (
        np.array_equal(mixed.policy[1], alone.policy[0]) and not mixed.policy[0].any()
    )
    assert search(THREE, mixed.tree.after(mixed.action), seed=0).action[0] == NO_MOVE


def test_a_seed_repeats_a_search():
    def run(seed):
        options = {"rule": "puct", "noise": 0.3, "temperature": 1, "leaves": 3}
        result = search(FOUR, FOUR.start(20), 50, seed=seed, **options)
        return result.action.tolist(), result.policy.tolist()

    assert run(1) == run(1) != run(2)


@pytest.mark.parametrize("leaves", [1, 16])
def test_virtual_loss_fills_batches_and_leaves_no_trace(leaves):
    sizes = []

    def evaluator(state, moves):
        sizes.append(len(state))
        return np.ones(moves.shape), np.zeros(len(state))

    result = search(
        FOUR, FOUR.start(), 1000, evaluator=evaluator, leaves=leaves, prove=False
    )
    tree = result.tree
    assert max(sizes) == leaves and np.mean(sizes) > 0.7 * leaves
    assert sum(child.visits for child in tree[0].children) == 1000 == tree.size - 1
    assert not tree.nodes["pending"][: tree.size].any()
    assert not tree.edges["pending"][: tree.edge_count].any()


def skewed(state, moves):
    return (1.0 + moves) ** 2, np.zeros(len(state))


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_temperature_draws_from_the_visits(temperature):
    options = {"evaluator": skewed, "temperature": temperature, "seed": 0}
    result = search(FOUR, FOUR.start(5000), 20, **options)
    wanted = result.policy[0] ** (1 / temperature)
    shares = np.bincount(result.action, minlength=7)[result.moves[0]] / 5000
    assert shares == pytest.approx(wanted / wanted.sum(), abs=0.03)


def test_noise_is_a_share_of_the_roots_prior():
    tree = search(FOUR, FOUR.start(2000), 1, evaluator=skewed, noise=0.25, seed=0).tree
    prior = tree.ranked(np.arange(2000))[0]["prior"]
    clean = (1 + FOUR.legal_moves(FOUR.start())[0]) ** 2 / 140
    assert (prior >= 0.75 * clean - 1e-6).all() and prior.std(axis=0).min() > 0.02
    assert prior.mean(axis=0) == pytest.approx(0.75 * clean + 0.25 / 7, abs=0.005)


def test_the_subtree_is_kept_after_a_move():
    first = search(FOUR, FOUR.from_moves([[3], [0, 0]]), 300, seed=0)
    before = first.tree.to_string(depth=9, width=7)
    kept = first.tree.after(first.action)
    for old, new in zip(first.tree, kept, strict=True):
        texts = [
            node.to_string(9, 7).split("\n")[1:] for node in (old.children[0], new)
        ]
        assert texts[0] == texts[1]
        ends = [node.principal_line()[-1].state for node in (old, new)]
        assert str(ends[0]) == str(ends[1])
    second = search(FOUR, kept, 100, seed=0)
    assert [r.visits for r in second.tree] == [r.visits + 100 for r in kept]
    assert first.tree.to_string(depth=9, width=7) == before


def test_a_move_that_was_never_tried_starts_a_new_tree():
    kept = search(FOUR, FOUR.start(), 1).tree.after(6).after(5)
    assert str(kept.state) == str(FOUR.from_moves([[6, 5]])) and not kept[0].children
    assert search(FOUR, kept, 10).tree[0].visits == 11


def test_planning_in_the_grid_world_with_a_discount():
    world = GridWorld(layout="X.S..G", step_reward=-0.1)
    game = GridGame(world, gamma=0.8)
    result = search(game, game.start(), 3000, seed=0)
    path = result.tree[0].principal_line()[-1].trajectory()
    assert path["action"].tolist() == [1, 1, 1] and path["observation"].tolist() == [
        2,
        3,
        4,
    ]
    assert path["next", "done"].tolist() == [False, False, True]
    earned = float(path["next", "reward"] @ 0.8 ** torch.arange(3))
    assert earned == pytest.approx(world.values(gamma=0.8)[2].item())
    assert result.value[0] == pytest.approx(earned, abs=0.06)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("limit of 10,000,000", {"simulations": 10**12}),
        ("whole number", {"simulations": 0}),
        ("Unknown rule", {"rule": "uct"}),
        ("UCB1 ignores", {"noise": 0.2}),
        ("0 or more", {"temperature": -1}),
        ("value must have shape", {"evaluator": lambda s, m: (None, np.zeros((1, 1)))}),
        ("prior must have shape", {"evaluator": lambda s, m: (np.ones(7), [0])}),
        ("NaN", {"evaluator": lambda s, m: (None, [np.nan])}),
        ("logits", {"evaluator": lambda s, m: (m - 1.0, [0])}),
    ],
)
def test_bad_requests_are_named(message, options):
    with pytest.raises(ValueError, match=message):
        search(FOUR, FOUR.start(), **options)


@pytest.mark.parametrize("move", [-1, -2, 2**31, 2**32 + 1, 2**70, 0.5])
@pytest.mark.parametrize("first", ["a", "b"])
def test_a_move_that_a_tree_cannot_hold_is_refused_at_any_depth(move, first):
    table = {"a": (0, {0: ("b", 0)}), "b": (0, {move: ("x", 1), 1: ("x", -1)})}
    game = Table(table, win=1)
    with pytest.raises(ValueError, match="integers from 0"):
        search(game, game.from_positions([first]), seed=0)


def test_the_highest_move_comes_back_whole():
    game = Table({"a": (0, {0: ("x", -1), 2**31 - 1: ("x", 1)})}, win=1)
    assert search(game, game.start(), seed=0).action.tolist() == [2**31 - 1]


@pytest.mark.parametrize("row", [[NO_MOVE, 1], [0, -2], [0, 2**32]])
def test_a_batched_games_moves_are_checked_too(row):
    class Odd(TicTacToe):
        def legal_moves(self, state):
            return np.tile(row, (len(state), 1))

    with pytest.raises(ValueError, match="integers from 0"):
        search(game := Odd(), game.start(), 2)


class Wide(SimpleGame):
    """A move marks a cell in the middle, which NumPy and PyTorch do not print."""

    def __init__(self, board):
        self.board = board

    def first_position(self):
        return self.board, 0

    def moves(self, position):
        return [] if position[1] else [0, 1, 2]

    def play(self, position, move):
        board = copy.deepcopy(position[0])
        board[600 + move] = 1
        return (board, 1), 0.0


@pytest.mark.parametrize(
    "board", [np.zeros(1200, int), np.zeros(1200), torch.zeros(1200), [0] * 1200]
)
def test_a_network_tells_large_boards_apart(board):
    game = Wide(board)
    state, _ = game.step(game.start(3), [0, 1, 2])
    evaluator = NetworkEvaluator(network := make_network(game, width=8, seed=0))
    assert len(set(evaluator(state, np.zeros((3, 1), int))[1].tolist())) == 3
    # Its weights are those of a network that reads text, so older checkpoints fit.
    network.load_state_dict(
        make_network(Table({0: (0, {2: (1, 0)})}), width=8).state_dict()
    )


@pytest.mark.parametrize("board", [np.zeros(1200), torch.zeros(1200)])
def test_a_board_that_would_be_read_in_part_is_refused(board):
    class Printed(Wide):
        def describe(self, position):
            return f"{position[0]}"

    for game in (Printed(board), Wide(board + 0.5), Wide(board + 2**16)):
        with pytest.raises(TypeError, match="needs an observe method"):
            make_network(game)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_network_steers_the_search_from_its_own_device(device):
    class Likes(torch.nn.Linear):
        def forward(self, planes):
            logits = super().forward(planes.flatten(1))
            return logits + torch.tensor(
                [20, 0, 9, 0, 0, 0, 0], device=device
            ), 0 * logits[:, 0]

    evaluator = NetworkEvaluator(Likes(84, 7, device=device))
    with torch.device("meta"):
        result = search(FOUR, FOUR.from_moves([[], [0] * 6]), 10, evaluator=evaluator)
    assert result.action.tolist() == [0, 2]


class Regularised(torch.nn.Sequential):
    def __init__(self):
        nn = torch.nn
        super().__init__(
            nn.Flatten(), nn.BatchNorm1d(84), nn.Dropout(), nn.Linear(84, 8)
        )

    def forward(self, planes):
        outputs = super().forward(planes)
        return outputs[:, :7], outputs[:, 7]


def test_a_position_has_one_value_whatever_else_is_in_the_batch():
    network, state = Regularised(), FOUR.from_moves([[3], [0, 1], [6, 6, 2]])
    _, wanted = copy.deepcopy(network).eval()(torch.tensor(FOUR.observe(state)))
    for rows in ([0], [0, 1], [2, 1, 0]):
        _, value = NetworkEvaluator(network)(state[rows], FOUR.legal_moves(state[rows]))
        torch.testing.assert_close(value, wanted[rows])
    assert network[1].num_batches_tracked == 0


@pytest.mark.parametrize("mode", [True, False])
def test_each_module_gets_its_own_mode_back_even_after_an_error(mode):
    network = Regularised().train(mode)
    network[1].train(not mode)
    before = [module.training for module in network.modules()]
    search(FOUR, FOUR.start(), 3, evaluator=NetworkEvaluator(network))
    assert [module.training for module in network.modules()] == before
    with pytest.raises(RuntimeError):
        search(THREE, THREE.start(), 3, evaluator=NetworkEvaluator(network))
    assert [module.training for module in network.modules()] == before
