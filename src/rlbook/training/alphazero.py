"""AlphaZero (Silver et al., 2017): search teaches the network that guides it."""

import math
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.core.checks import check_choice
from rlbook.core.device import CPU
from rlbook.core.digest import digest
from rlbook.core.optim import late_decay
from rlbook.core.random import draw_seed
from rlbook.games import NO_MOVE, Game, State
from rlbook.replay import ReplayBuffer
from rlbook.runs.settings import Count, Fraction, NonNegative
from rlbook.search import NetworkEvaluator, Result, search
from rlbook.search.evaluators import legal_logits
from rlbook.search.matches import random_moves
from rlbook.search.network import observe
from rlbook.training.trainer import Trainer

Examples = dict[str, Tensor]


class AlphaZero(Trainer):
    """Train a network in place by self-play, for any game that passes ``check_game``.

    A round plays whole games, and then learns. It also takes the keywords of every
    :class:`Trainer`. To load a checkpoint's weights into ``network``, make this with
    ``resume=``. To play, give ``search`` a ``NetworkEvaluator`` of the network.

    Args:
        game: The rules.
        network: From :func:`~rlbook.search.make_network`, or any module that suits a
            :class:`~rlbook.search.NetworkEvaluator`.
        total_steps: Positions to play. The last round may go past it.

    Keyword Args:
        games: Games in a round, over all processes. They are played side by side.
        simulations: Simulations for each move.
        rule: The search: ``"puct"``, or ``"gumbel"`` for few simulations.
        epsilon: The probability of a random move, which reaches positions that good
            play does not.
        lmbda: A value's label is a λ-return. 1 is the outcome, and 0 is search's value.
        max_plies: A game is cut off here, and search's value stands in for the rest.
        capacity: How many of the latest positions to learn from. Fixed on resuming.
        batch_size: Positions in one gradient step.
        reuse: How many times each position is drawn, on average.
        learning_rate: AdamW's step size. It falls to 0 over the second half.

    Example:
        >>> from rlbook.games import TicTacToe
        >>> from rlbook.search import make_network
        >>> game = TicTacToe()
        >>> AlphaZero(game, make_network(game), 1000, progress=False).train().algorithm
        'AlphaZero'
    """

    game: Game
    network: nn.Module
    total_steps: int
    _: KW_ONLY
    games: Count = 512
    simulations: Count = 24
    rule: str = "puct"
    epsilon: Fraction = 0.05
    lmbda: Fraction = 0.7
    max_plies: Count = 200
    capacity: Count = 100_000
    batch_size: Count = 256
    reuse: NonNegative = 3.0
    learning_rate: NonNegative = 3e-3

    algorithm = "AlphaZero"
    fixed_settings = ("capacity",)

    def check(self) -> None:
        if not (isinstance(self.game, Game) and isinstance(self.network, nn.Module)):
            raise TypeError(
                f"Expected a game and a network; got {type(self.game).__name__} and "
                f"{type(self.network).__name__}. make_network(game) makes one."
            )
        check_choice("rule", self.rule, ["gumbel", "puct"])

    def setup(self) -> None:
        weights = self.network.parameters()
        self.optimizer = torch.optim.AdamW(
            weights, self.learning_rate, fused=True, weight_decay=0.1
        )
        self.buffer = ReplayBuffer(self.capacity, device=CPU, seed=0)
        self.run.inputs["set of rules"] = digest(_random_play(self.game))

    def round(self) -> tuple[int, dict[str, float]]:
        self.scale_rates(late_decay(self.share_done), self.optimizer)
        games = math.ceil(self.games / self.team.size)
        steps = len((new := self.collect(games))["value"])
        width = self.buffer[0]["moves"].numel() if len(self.buffer) else 0
        if 0 < width < new["moves"].shape[1]:  # The buffer's lists are too short.
            new = _join([self.buffer[:].to_dict(), new])
            self.buffer.load_state_dict(ReplayBuffer(self.capacity).state_dict())
        new = _join([new], width)
        self.buffer.extend(TensorDict(new, [len(new["value"])]))

        updates = math.ceil(self.reuse * self.team.total(steps)[0] / self.batch_size)
        size = math.ceil(self.batch_size / self.team.size)
        for rows in torch.randint(len(self.buffer), (updates, size), device=CPU):
            self.descend(self.loss(self.buffer[rows].to(self.device)), self.optimizer)
        return steps, {"length": steps / games}

    def think(self, state: State, rng: np.random.Generator) -> Result:
        """Search these positions, with the randomness that self-play needs."""
        return search(
            self.game,
            state,
            self.simulations,
            seed=rng,
            evaluator=NetworkEvaluator(self.network),
            rule=self.rule,
            noise=0.25 * (self.rule == "puct"),
            temperature=1.0,
        )

    def collect(self, games: int) -> Examples:
        """Play games, and return their ``seen``, ``moves``, ``policy``, ``value``."""
        game, rng = self.game, np.random.default_rng(draw_seed(torch.default_generator))
        state, numbers = game.start(games), np.arange(games)
        plies: list[tuple[Any, ...]] = []
        while len(state) and len(plies) < self.max_plies:
            result, player = self.think(state, rng), game.player(state)
            is_random = rng.random(len(state)) < self.epsilon
            action = np.where(is_random, random_moves(game, state, rng), result.action)
            example = {"seen": observe(self.network, state), "moves": result.moves}
            example |= {
                "policy": result.policy.astype(np.float32),
                "value": result.value,
            }
            state, reward = game.transition(state, action)
            is_live = ~game.finished(state)
            # After a random move or a proof, the label is just search's value.
            trust = self.lmbda * ~(is_random | result.proven)
            if len(plies) + 1 == self.max_plies:
                trust = trust * ~is_live
            plies.append((example, numbers, 1 - 2 * player, reward, trust))
            state, numbers = state[is_live], numbers[is_live]

        later = np.zeros(games)  # The next position's label, for player 0.
        for example, numbers, side, reward, trust in reversed(plies):
            played = reward + game.discount * side * later[numbers]
            label = trust * played + (1 - trust) * example["value"]
            example["value"], later[numbers] = label.astype(np.float32), side * label
        return _join(
            [{k: torch.from_numpy(x) for k, x in ply[0].items()} for ply in plies]
        )

    def loss(self, batch: Examples) -> Tensor:
        """Return the policy's cross-entropy plus the value's squared error."""
        logits, value = self.network(batch["seen"])
        log_prior = legal_logits(logits, batch["moves"]).log_softmax(-1)
        cross_entropy = -(batch["policy"] * log_prior).sum(-1).mean()
        error = (value - batch["value"]) / (self.game.win or 1)
        return cross_entropy + error.square().mean()


def _random_play(game: Game) -> list[Any]:
    """Return what happens in a few fixed games, which tells one set of rules apart."""
    state, rng = game.start(16), np.random.default_rng(0)
    record: list[Any] = [game.discount]
    while len(state) and len(record) < 100:
        moves, player = game.legal_moves(state), game.player(state)
        state, reward = game.transition(state, random_moves(game, state, rng))
        record.append([moves, player, reward])
        state = state[~game.finished(state)]
    return record


def _join(parts: list[Examples], width: int = 0) -> Examples:
    """Put examples end to end, padding their lists of moves to one length."""
    width = max(width, *(part["moves"].shape[1] for part in parts))

    def padded(name: str, x: Tensor) -> Tensor:
        fill = {"moves": NO_MOVE, "policy": 0}.get(name)
        return (
            x
            if fill is None
            else nn.functional.pad(x, (0, width - x.shape[1]), value=fill)
        )

    return {
        k: torch.cat([padded(k, part[k].cpu()) for part in parts]) for k in parts[0]
    }
