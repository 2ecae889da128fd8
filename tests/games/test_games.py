import base64
import random

import numpy as np
import pytest
import torch

from rlbook.games import (
    NO_MOVE,
    Chess,
    ConnectFour,
    GridGame,
    SimpleGame,
    TicTacToe,
    check_game,
)


@pytest.mark.parametrize("kind", [TicTacToe, ConnectFour, Chess, GridGame])
def test_the_built_in_games_keep_the_contract(kind):
    check_game(kind(), games=4)


def has_line(cells, length):
    steps = [(0, 1), (1, 0), (1, 1), (1, -1)]
    return any(
        all((r + i * down, c + i * right) in cells for i in range(length))
        for r, c in cells
        for down, right in steps
    )


@pytest.mark.parametrize(
    ("game", "height", "width", "length"),
    [(TicTacToe(), 3, 3, 3), (ConnectFour(), 6, 7, 4)],
)
def test_bitboards_match_plain_rules(game, height, width, length):
    dice = random.Random(0)
    for _ in range(150):
        state, mine, theirs, won = game.start(), set(), set(), False
        while True:
            free = [
                (r, c)
                for r in range(height)
                for c in range(width)
                if (r, c) not in mine | theirs
            ]
            cells = {c if length == 4 else r * width + c: (r, c) for r, c in free}
            moves = [m for m in game.legal_moves(state)[0] if m != NO_MOVE]
            assert sorted(moves) == ([] if won else sorted(cells))
            planes = [set(map(tuple, np.argwhere(p))) for p in game.observe(state)[0]]
            assert planes == [mine, theirs]
            if not moves:
                break
            assert game.player(state)[0] == len(mine | theirs) % 2
            state, reward = game.step(state, move := dice.choice(moves))
            mine, theirs = theirs, mine | {cells[move]}
            assert reward[0] == (won := has_line(theirs, length))


def test_playouts_match_the_exact_odds_of_random_tic_tac_toe():
    game = TicTacToe()
    state = game.start(200_000)
    _, value = game.evaluate(state, game.legal_moves(state), np.random.default_rng(0))
    shares = [(value == result).mean() for result in (1, -1, 0)]
    assert shares == pytest.approx([737 / 1260, 121 / 420, 8 / 63], abs=0.005)


@pytest.mark.parametrize(
    "typed",
    [
        "3 3 4",
        " 3, 3,4\r\n",
        "\ufeff3\t3 4",
        ["3", " 3", "4"],
        np.int8([3, 3, 4]),
        torch.tensor([3, 3, 4]),
    ],
)
def test_moves_as_people_write_them(typed):
    game = ConnectFour()
    assert str(game.from_moves([typed])) == str(game.from_moves([[3, 3, 4]]))


@pytest.mark.parametrize(
    ("message", "moves"),
    [
        ("Move 7 of game 0: 0 is not a legal move: the legal moves are 3, 2", [0] * 7),
        ("7 is not a legal move", [7]),
        ("-1 is not a legal move", [-1]),
        ("integer", [1.5]),
        ("the game is over", [0, 1, 0, 1, 0, 1, 0, 1]),
    ],
)
def test_an_illegal_move_is_refused_with_the_reason(message, moves):
    with pytest.raises(ValueError, match=message):
        ConnectFour().from_moves([moves])


def test_a_flat_list_or_another_games_state_is_refused():
    with pytest.raises(TypeError, match="for each game"):
        ConnectFour().from_moves([3, 3, 4])
    with pytest.raises(TypeError, match="TicTacToe"):
        ConnectFour().step(TicTacToe().start(), 0)


def test_a_finished_game_waits_in_its_batch():
    game = TicTacToe()
    state = game.from_moves([[0, 3, 1, 4, 2], []])
    after, reward = game.step(state, [NO_MOVE, 4])
    assert str(after) == str(state[0] + game.from_moves([[4]])) and not reward.any()
    assert game.move_names(state, [NO_MOVE, 4]) == ["", "4"]


class Count(SimpleGame):
    win = 1

    def first_position(self):
        return [3]

    def moves(self, position):
        return [0, 1] if position[0] > 0 else []

    def play(self, position, move):
        return [position[0] - 1], float(position[0] == 1)


def in_place(self, position, move):
    position[0] -= 1
    return position, 0.0


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("changed the position", {"play": in_place}),
        ("two results", {"play": lambda _, p, m: ([p[0] - random.random()], 0.0)}),
        ("must return \\(position, reward\\)", {"play": lambda _, p, m: [p[0] - 1]}),
        ("finite", {"play": lambda _, p, m: ([p[0] - 1], float("nan"))}),
        ("promises", {"play": lambda _, p, m: ([p[0] - 1], 1.0)}),
        ("integers from 0", {"moves": lambda _, p: [(0, 1)]}),
        ("integers from 0", {"moves": lambda _, p: [-1, 1]}),
        ("integers from 0", {"moves": lambda _, p: [1, 2**31]}),
        ("given a batch", {"observe": lambda _, p: np.array([p[0]], float)}),
        ("given a batch", {"observe": lambda _, p: np.eye(4)[p[0]]}),
        ("given a batch", {"observe": lambda _, p: np.zeros(8)}),
        ("given a batch", {"observe": lambda _, p: np.zeros(9)}),
        ("given a batch", {"observe": lambda _, p: p.board}),
        ("given a batch", {"observe": lambda _, s: np.arange(len(s))}),
        ("list of integers", {"moves": lambda _, p: {0, 1}}),
        ("list of integers", {"moves": lambda _, p: None}),
        ("twice", {"moves": lambda _, p: [1, 1]}),
        ("no legal moves", {"moves": lambda _, p: []}),
        ("0 and 1", {"mover": lambda _, p: -1}),
    ],
)
def test_check_game_names_each_planted_fault(message, fault):
    check_game(Count())
    with pytest.raises(ValueError, match=message):
        check_game(type("Broken", (Count,), fault)())


def test_a_simple_game_observes_a_batch():
    check_game(type("Shown", (Count,), {"observe": lambda _, s: np.stack(s.rows)})())


def test_boards_draw_themselves_and_text_stays_text():
    page = ConnectFour().start(14)._repr_html_()
    assert page.count("<img") == 12 and "and 2 more" in page
    assert base64.b64decode(page.split(",")[1].split('"')[0]).count(b"<circle") == 42
    assert "<b>" not in Count().from_positions(["<b>"])._repr_html_()
