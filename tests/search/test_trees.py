from xml.etree import ElementTree

import pytest
import torch
from helpers import Everything

from rlbook.collect import rollout
from rlbook.envs import GridWorld
from rlbook.games import TicTacToe
from rlbook.search import Forest, search


def walks(*rows, layout="S.G"):
    steps = iter(torch.tensor(rows).T)
    world = GridWorld(len(rows), layout=layout, step_reward=-0.25)
    return rollout(world, lambda _: next(steps), len(rows[0]))


def test_a_forest_merges_shared_beginnings():
    forest = Forest().extend(walks([1, 1, 1, 1], [1, 3, 1, 1]))
    assert forest.to_string(depth=3) == "\n".join(
        [
            "0: visits 3, value +0.58",
            "└─ 1→1: visits 3, value +0.58",
            "   ├─ 1→2: visits 2, value +1.00",
            "   └─ 3→0: visits 1, value +0.50",
            "      └─ 1→1: visits 1, value +0.75",
        ]
    )
    assert forest.extend(walks([0, 0])[0])[0].visits == 4 and len(forest) == 1


def test_a_path_comes_back_as_it_was_recorded():
    data = rollout(Everything(1, seed=0), steps=20)[0]
    forest, length = Forest().extend(data), data["next", "done"].int().argmax() + 1
    path = forest[0].principal_line()[-1].trajectory()
    assert (path == data[:length].exclude("action_mask")).all()
    assert len(forest) == data["is_init"].sum() and forest._repr_html_()


def test_repeating_states_make_a_long_branch_and_no_cycle():
    data = rollout(GridWorld(layout="S.#G", max_steps=None, seed=0), steps=3000)
    root = Forest(gamma=0.5).extend(data)[0]
    assert len(root.principal_line()) == 3000 and root.value == pytest.approx(-0.1)


def test_text_and_pictures_follow_their_limits():
    game = TicTacToe()
    root = search(game, game.start(), 500, seed=0).tree[0]
    lines = root.to_string(depth=1, width=2, format=lambda n: f"<{n.visits}>").split(
        "\n"
    )
    visits = sorted((child.visits for child in root.children), reverse=True)
    assert lines == ["<501>", f"├─ <{visits[0]}>", f"├─ <{visits[1]}>", "└─ and 7 more"]
    drawing = ElementTree.fromstring(root.draw(depth=2, width=3).svg)
    assert len(drawing.findall("{*}path")) == 3 + 9
    with pytest.raises(KeyError, match="not among"):
        root["e4"]


def test_a_moves_name_stays_text():
    class Rude(TicTacToe):
        def name(self, position, move):
            return '"><script>'

    game = Rude()
    root = search(game, game.start(), 5).tree[0]
    assert "<script>" not in root.draw().svg + root._repr_html_()
