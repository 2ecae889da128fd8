import collections
import random

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from helpers import DATA, Everything, counters, python
from tensordict import TensorDict

from rlbook.actors import make_actor
from rlbook.collect import Collector, rollout
from rlbook.envs import CartPole, Pendulum, Spaces
from rlbook.replay import ReplayBuffer
from rlbook.replay.sumtree import SumTree


def items(*numbers):
    return TensorDict({"n": torch.tensor(numbers, dtype=torch.long)}, [len(numbers)])


def filled(capacity, data, **options):
    buffer = ReplayBuffer(capacity, seed=0, **options)
    buffer.extend(data)
    return buffer


@pytest.mark.parametrize("prioritized", [False, True])
def test_only_what_is_held_is_sampled_or_indexed(prioritized):
    buffer = filled(8, items(1, 2, 3), prioritized=prioritized)
    assert set(buffer.sample(500)["n"].tolist()) == {1, 2, 3}
    assert [int(item["n"]) for item in buffer] == buffer[:]["n"].tolist() == [1, 2, 3]
    assert buffer[-1]["n"] == 3 and buffer[[2, 0]]["n"].tolist() == [3, 1]
    for index in (3, -4, [0, 5]):
        with pytest.raises(IndexError):
            buffer[index]


@pytest.mark.parametrize("mapped", [False, True])
def test_it_holds_what_a_deque_would(mapped, tmp_path):
    dice, numbers = random.Random(0), iter(range(10_000))
    buffer = ReplayBuffer(7, folder=tmp_path if mapped else None)
    twin = collections.deque(maxlen=7)
    for _ in range(60):
        batch = [next(numbers) for _ in range(dice.randint(0, 17))]
        buffer.extend(items(*batch)), twin.extend(batch)
        assert buffer[:]["n"].tolist() == list(twin)
    assert bool(list(tmp_path.rglob("*.bin"))) == mapped
    del buffer
    assert not list(tmp_path.iterdir())


def test_a_rollout_larger_than_the_capacity_keeps_every_worlds_newest_steps():
    data = rollout(Everything(3, seed=0), steps=10)
    assert (filled(6, data)[:] == torch.cat(data[:, -2:].unbind(1))).all()


def test_an_epoch_has_everything_once():
    batches = list(filled(20, items(*range(25))).epoch(8))
    assert list(map(len, batches)) == [8, 8, 4]
    drawn = torch.cat(batches)["n"].tolist()
    assert sorted(drawn) == list(range(5, 25)) != drawn


def whole_windows(buffer, count, length):
    windows = buffer.sample_windows(count, length)
    return windows[windows["valid"].all(1)]


def test_windows_stay_inside_an_episode_and_off_the_write_position():
    data = rollout(counters(3), steps=9).set("n", torch.arange(9)[None])
    found = whole_windows(filled(7, data), 400, 2)["n"].tolist()
    assert set(map(tuple, found)) == {(3, 4), (4, 5), (6, 7), (7, 8)}


@pytest.mark.parametrize("chunk", [1, 2, 5, 30])
def test_every_run_is_drawn_evenly_however_the_data_was_cut(chunk):
    collector, buffer = Collector(counters(2, 4, 7)), ReplayBuffer(41, seed=0)
    pieces = [collector.collect(chunk) for _ in range(30 // chunk)]
    numbers = torch.arange(90).view(30, 3).T
    for piece, n in zip(pieces, numbers.split(chunk, dim=1), strict=True):
        buffer.extend(piece.set("n", n))
    done = torch.cat(pieces, dim=1)["next", "done"]
    wanted = {
        tuple(numbers[row, t : t + 3].tolist())
        for row in range(3)
        for t in range(28)
        if numbers[row, t] >= 90 - 41 and not done[row, t : t + 2].any()
    }
    counts = collections.Counter(
        map(tuple, whole_windows(buffer, 12_000, 3)["n"].tolist())
    )
    assert set(counts) == wanted and max(counts.values()) < 1.35 * min(counts.values())


def test_windows_do_not_join_unrelated_data():
    data = rollout(CartPole(2, seed=0), steps=6)
    buffer = filled(100, data[:, :2])
    buffer.extend(data[:, 4:])
    buffer.extend(rollout(CartPole(2, seed=0), steps=2))
    assert buffer.sample_windows(200, 3)["valid"].sum(1).max() == 2


def test_priorities_and_weights_by_hand():
    buffer = filled(4, items(0, 1, 2), prioritized=True, alpha=0.5)
    buffer.update_priorities([0, 1, 2], [1.0, 4.0, 25.0])
    buffer.extend(items(3))  # As urgent as the most urgent so far.
    batch = buffer.sample(50_000, beta=1)
    chance = torch.tensor([1, 2, 5, 5]) / 13
    torch.testing.assert_close(
        batch["n"].bincount() / 50_000, chance, atol=0.01, rtol=0
    )
    torch.testing.assert_close(batch["weight"], (chance[0] / chance)[batch["n"]])
    assert torch.equal(batch["index"], batch["n"])


def test_a_priority_for_an_overwritten_transition_is_dropped():
    buffer = filled(2, items(0, 1), prioritized=True)
    buffer.extend(items(2))
    buffer.update_priorities([0], [1e9])
    assert buffer.sample(100)["weight"].min() == 1


@pytest.mark.parametrize("size", [1, 31, 33, 1000])
def test_the_sum_tree_matches_a_running_total(size):
    rng, tree, weights = np.random.default_rng(size), SumTree(size), np.zeros(size)
    for _ in range(20):
        index = rng.choice(size, max(1, size // 10), replace=False)
        weights[index] = rng.integers(1, 9, len(index))
        tree.set(index, weights[index])
        shares = np.append(rng.random(100), 0)
        wanted = weights.cumsum().searchsorted(shares * weights.sum(), side="right")
        assert np.array_equal(tree.find(shares), wanted)
        assert weights[tree.find(np.ones(1))] > 0


@pytest.mark.parametrize(
    ("message", "misuse"),
    [
        ("negative, NaN", lambda b: b.update_priorities([0, 1], [9.0, -1.0])),
        ("negative, NaN", lambda b: b.update_priorities([0, 1], [9.0, np.nan])),
        ("one shape", lambda b: b.update_priorities([0, 1], [[9.0], [1.0]])),
        ("n is torch.int64", lambda b: b.extend(items(1).apply(torch.Tensor.float))),
        ("m is absent", lambda b: b.extend(items(1).set("m", torch.ones(1)))),
        ("TensorDict", lambda b: b.extend({"n": torch.ones(1)})),
        ("whole number", lambda b: b.sample(0)),
    ],
)
def test_misuse_is_named_and_changes_nothing(message, misuse):
    buffer, twin = (filled(4, items(0, 1, 2), prioritized=True) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        misuse(buffer)
    assert (buffer.sample(50) == twin.sample(50)).all()


def test_an_empty_buffer_says_so_and_can_be_saved(tmp_path):
    ReplayBuffer(5, prioritized=True).save(tmp_path / "empty.pt")
    buffer = ReplayBuffer.load(tmp_path / "empty.pt")
    for draw in (buffer.sample, buffer.epoch, lambda n: buffer.sample_windows(n, 2)):
        with pytest.raises(ValueError, match="empty"):
            draw(1)


@pytest.mark.parametrize("mapped", [False, True])
def test_a_capacity_that_cannot_fit_is_refused_with_its_size(mapped, tmp_path):
    with pytest.raises(MemoryError, match="8,000,000.0 GB"):
        filled(10**15, items(1), prioritized=True, folder=tmp_path if mapped else None)


def test_random_play_and_an_actors_play_share_a_buffer():
    env = Pendulum(2, seed=0)
    buffer = filled(20, rollout(env, steps=2))
    buffer.extend(played := rollout(env, make_actor(env), steps=2))
    buffer.extend(rollout(env, steps=1))
    assert (
        buffer[:]["log_prob"].isnan().tolist() == [True] * 4 + [False] * 4 + [True] * 2
    )
    assert (buffer[4:6] == played[:, 0]).all()


def wrapped():
    buffer = filled(7, rollout(counters(3, 4), steps=6), prioritized=True)
    buffer.update_priorities(torch.arange(5, 12), torch.arange(7.0))
    buffer.sample(3)
    return buffer


def afterwards(buffer):
    buffer.extend(buffer[:2])
    found = [
        buffer[:],
        buffer.sample(20),
        buffer.sample_windows(5, 2),
        next(buffer.epoch(7)),
    ]
    return [x.exclude("action").to_dict() for x in found]


def test_a_wrapped_prioritized_buffer_reloads_whole_in_a_new_process(tmp_path):
    (buffer := wrapped()).save(tmp_path / "buffer.pt")
    done = python(
        """
import sys, torch
from rlbook.replay import ReplayBuffer
buffer = ReplayBuffer.load(sys.argv[1] + "/buffer.pt", folder=sys.argv[1])
buffer.extend(buffer[:2])
found = [buffer[:].to_dict(), buffer.sample(20).to_dict()]
torch.save(found, sys.argv[1] + "/found.pt")
""",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    buffer.extend(buffer[:2])
    wanted = [buffer[:].to_dict(), buffer.sample(20).to_dict()]
    torch.testing.assert_close(torch.load(tmp_path / "found.pt"), wanted)


def test_the_stored_sample_of_version_1_behaves_as_its_twin():
    loaded = ReplayBuffer.load(DATA / "buffer-v1.pt")
    torch.testing.assert_close(afterwards(loaded), afterwards(wrapped()))


def test_a_file_holds_only_the_used_rows_and_damage_is_named(tmp_path):
    filled(10**6, items(1, 2), prioritized=True).save(path := tmp_path / "buffer.pt")
    assert path.stat().st_size < 5000
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        ReplayBuffer.load(path)
    with pytest.raises(ValueError, match="not an rlbook replay buffer"):
        ReplayBuffer.load(DATA / "checkpoint-v1-plain.pt")


def logs(**options):
    arrays = np.arange(4), [0, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 0]
    spaces = Spaces(Discrete(9), Discrete(2))
    return ReplayBuffer.from_arrays(spaces, *arrays, seed=0, **options)


@pytest.mark.parametrize(
    "how", ["plain", "capacity", "folder", "prioritized", "stored"]
)
def test_logs_have_room_to_grow(how, tmp_path):
    options = {"capacity": 5000, "folder": tmp_path, "prioritized": True}
    buffer = logs(**{how: options[how]} if how in options else {})
    if how == "stored":
        buffer = ReplayBuffer.load(DATA / "buffer-v3.pt")
    for _ in range(6):
        buffer.extend(buffer[:3])
    assert buffer[:]["next", "observation"].tolist() == [1, 2, 3] * 7
    windows = buffer.sample_windows(50, 3)
    assert (windows["valid"].sum(1) == 3 - windows["observation"][:, 0]).all()
    with pytest.raises(ValueError, match="no room for 3 steps"):
        logs(capacity=2)
