"""A buffer from plain arrays, against the rollout that they were logged from."""

import gymnasium
import h5py
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import NESTED, strict
from torch.utils._pytree import tree_map

from rlbook.collect import rollout
from rlbook.core.spaces import to_gym
from rlbook.envs import Spaces
from rlbook.replay import ReplayBuffer

FLAGS = ("reward", "terminated", "truncated")


@pytest.mark.parametrize("form", ["successors", "last ones", "episodes"])
def test_each_way_of_logging_gives_back_the_rollout(form):
    data = rollout(env := strict(NESTED, NESTED, num_envs=1), steps=40)[0]
    data["next", "truncated"][-1] = ~data["next", "terminated"][-1]
    data["next", "done"][-1] = True

    def arrays(steps, shown):
        outcome = [steps["next", key].numpy().astype(float) for key in FLAGS]
        return to_gym(NESTED, shown), to_gym(NESTED, steps["action"]), *outcome

    episodes = data.split(
        (data["next", "done"].nonzero()[:, 0] + 1)
        .diff(prepend=torch.tensor([0]))
        .tolist()
    )
    shown = [
        torch.cat([x["observation"], x["next", "observation"][-1:]]) for x in episodes
    ]
    logs, more = arrays(data, torch.cat(shown)), {}
    if form == "successors":
        logs = arrays(data, data["observation"])
        more = {"next_observations": to_gym(NESTED, data["next", "observation"])}
    elif form == "episodes":
        logs = map(list, zip(*map(arrays, episodes, shown), strict=True))
    held = ReplayBuffer.from_arrays(env, *logs, **more)[:]
    assert len(episodes) > 3
    torch.testing.assert_close(held.to_dict(), data.to_dict())


def test_a_step_with_no_successor_is_left_out_unless_it_terminated():
    terminated, truncated = np.eye(8)[1], np.eye(8)[4] + np.eye(8)[5]
    logs = np.arange(8), np.zeros(8), np.ones(8), terminated, truncated
    held = ReplayBuffer.from_arrays(Spaces(Discrete(8), Discrete(2)), *logs)[:]
    assert held["observation"].tolist() == [0, 1, 2, 3, 6]
    assert held["next", "observation"].tolist() == [1, 1, 3, 4, 7]
    assert held["next", "terminated"].tolist() == [0, 1, 0, 0, 0]
    assert held["next", "truncated"].tolist() == [0, 0, 0, 1, 1]
    assert held["is_init"].tolist() == [1, 0, 1, 0, 1]


SPACES = Spaces(Dict(x=Box(0, 1, (1,))), Discrete(3, start=1))
GOOD = {"observations": {"x": [[0.0], [1], [0]]}, "actions": [1, 3], "rewards": [0, 1]}
GOOD |= {"terminated": [0, 1], "truncated": [0, 0]}


@pytest.mark.parametrize("dtype", ["int32", "uint8", "float16", "float64"])
@pytest.mark.parametrize("kind", [np.array, torch.from_numpy])
def test_dtypes_and_trailing_ones_change_nothing(dtype, kind):
    logs = tree_map(
        lambda x: np.array(x, dtype), GOOD, is_leaf=lambda x: type(x) is list
    )
    logs["rewards"], logs["observations"]["x"] = (
        logs["rewards"][:, None],
        logs["observations"]["x"][:, 0],
    )
    found = ReplayBuffer.from_arrays(SPACES, **tree_map(kind, logs))[:].to_dict()
    torch.testing.assert_close(
        found, ReplayBuffer.from_arrays(SPACES, **GOOD)[:].to_dict()
    )
    assert found["action"].tolist() == [0, 2]


def test_masks_go_with_their_observations():
    masks = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0]], np.int8)
    held = ReplayBuffer.from_arrays(SPACES, **GOOD, action_masks=masks)[:]
    assert held["action_mask"].tolist() == masks[:2].tolist()
    assert held["next", "action_mask"].tolist() == masks[1:].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": [0, 2]}, r"action runs from 0 to 2, and row 0 .* start=1"),
        ({"actions": [1.5, 2]}, "integers"),
        ({"actions": [[1, 1], [2, 2]]}, r"action has shape \[2\]"),
        ({"actions": [1, 1, 1]}, "2 rewards, so expected 2 actions; got 3"),
        ({"observations": {"x": [0.0, 2, 0]}}, "observation.x runs from 0 to 2"),
        ({"observations": {"x": [0.0, np.nan, 0]}}, "row 1 does not fit"),
        ({"observations": {"y": [0.0, 1, 0]}}, r"\['x'\]"),
        ({"observations": {"x": [0.0] * 5}}, "2 or 3 observations; got 5"),
        ({"rewards": [0, np.inf]}, "finite number"),
        (
            {"observations": {"x": [0.0, 1]}, "next_observations": {"x": [0, np.nan]}},
            "next_observation.x",
        ),
        ({"rewards": []}, "empty"),
        ({"terminated": [0, 0.99]}, "0 or 1"),
        ({"rewards": [[0, 1]]}, "list of episodes"),
    ],
)
def test_what_does_not_fit_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ReplayBuffer.from_arrays(SPACES, **GOOD | change)


def test_a_table_of_time_and_envs_needs_its_time_axis():
    spaces, none = Spaces(Discrete(30), Discrete(2)), np.zeros((3, 2))
    logs = np.array([[10, 20], [11, 21], [12, 22]]), none, none, none, none
    with pytest.raises(ValueError, match="time_axis=0"):
        ReplayBuffer.from_arrays(spaces, *logs)
    for axis, arrays in enumerate([logs, [x.T.tolist() for x in logs]]):
        held = ReplayBuffer.from_arrays(spaces, *arrays, time_axis=axis)[:]
        assert held["observation"].tolist() == [10, 11, 20, 21]
        assert held["next", "observation"].tolist() == [11, 12, 21, 22]


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_vector_envs_log_obeys_its_physics(count, mode):
    env = gymnasium.make_vec("CartPole-v1", count, "sync", {"autoreset_mode": mode})
    env.action_space.seed(0)
    (shown, _), steps = env.reset(seed=0), []
    for _ in range(500):
        after, *outcome, _ = env.step(action := env.action_space.sample())
        steps.append((shown, action, *outcome))
        shown = after
    logs = [list(column) for column in zip(*steps, strict=True)]
    spaces = Spaces(env.single_observation_space, env.single_action_space)
    options = {"time_axis": 0} if count > 1 else {}
    if mode == "NextStep":
        with pytest.raises(ValueError, match="autoreset_mode="):
            ReplayBuffer.from_arrays(spaces, *logs, **options)
        options["autoreset_mode"] = mode
    held = ReplayBuffer.from_arrays(spaces, *logs, **options)[:]
    assert 0 <= np.sum(logs[2]) - len(held) <= count  # A last step has no successor.
    for step in held[~held["next", "terminated"]]:
        (real := gymnasium.make("CartPole-v1").unwrapped).reset()
        real.state = step["observation"].double().numpy()
        wanted = real.step(step["action"].item())[0]
        assert np.allclose(wanted, step["next", "observation"], atol=1e-5)


@pytest.mark.parametrize("form", ["lists", "h5py", "objects"])
def test_columns_are_the_same_as_clean_input(form, tmp_path):
    spaces = Spaces(Box(0, 9, (2,)), Discrete(2))
    clean = np.arange(8.0).reshape(4, 2), [0, 1, 1], [0.5, 0, 1], [0, 0, 1], [0, 0, 0]
    logs = [clean[0], *(np.array(x)[:, None] for x in clean[1:])]
    with h5py.File(tmp_path / "logs.h5", "w") as file:
        forms = {
            "lists": lambda x: x.tolist(),
            "h5py": lambda x: file.create_dataset(str(len(file)), data=x),
            "objects": lambda x: np.fromiter(x, object),  # As a pandas column is.
        }
        found = ReplayBuffer.from_arrays(spaces, *map(forms[form], logs))
    assert (found[:] == ReplayBuffer.from_arrays(spaces, *clean)[:]).all()
