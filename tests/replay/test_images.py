"""Large observations are stored once, and still come back as they went in."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import DATA, python

from rlbook.collect import Collector
from rlbook.envs import TensorEnv
from rlbook.replay import ReplayBuffer
from rlbook.transforms import FrameStack, TransformedEnv


class Snow(TensorEnv):
    """Random pictures, in episodes of random length."""

    action_space = Discrete(2)

    def __init__(self, num_envs, shape=(32, 32), chance=0.1, **options):
        super().__init__(num_envs, seed=0, **options)
        self.observation_space, self.chance = Box(0, 255, shape, np.uint8), chance

    def initial_state(self, count):
        return self.uniform(0, 255, (count, *self.observation_space.shape)).byte()

    def transition(self, state, action):
        ends = self.uniform(0, 1, action.shape) < self.chance
        return self.initial_state(len(state)), action.float(), ends


def in_order(data):
    return data.permute(1, 0).reshape(-1)


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_a_plain_list_whatever_is_added(seed, tmp_path):
    dice = np.random.default_rng(seed)
    folder = tmp_path if seed % 3 == 0 else None
    buffer, plain = ReplayBuffer(int(dice.integers(1, 60)), folder=folder), []
    envs = [Snow(count, chance=dice.choice([0, 0.2, 1])) for count in (1, 3, 8)]
    sources = [
        Collector(TransformedEnv(x, FrameStack(2)) if seed % 2 else x) for x in envs
    ]
    for turn in range(30):
        if turn == 0 or dice.random() < 0.3:
            source = sources[dice.integers(3)]
        buffer.extend(data := source.collect(int(dice.integers(1, 9))))
        plain.append(in_order(data))
        if dice.random() < 0.2:
            buffer.save(tmp_path / "buffer.pt")
            buffer = ReplayBuffer.load(tmp_path / "buffer.pt", folder=folder)
        assert (buffer[:] == torch.cat(plain)[-buffer.capacity :]).all()


@pytest.mark.parametrize("stacked", [False, True])
def test_a_step_costs_about_one_frame(stacked, tmp_path):
    env = Snow(4, (84, 84) if stacked else (84, 84, 4), chance=0.01)
    collector = Collector(TransformedEnv(env, FrameStack(4)) if stacked else env)
    buffer = ReplayBuffer(500)
    for _ in range(20):
        buffer.extend(collector.collect(10))
    buffer.save(tmp_path / "buffer.pt")
    frames = 500 + 40 + 4 * 4  # A round's more, and each env's oldest stack.
    assert (tmp_path / "buffer.pt").stat().st_size < 1.05 * frames * env.state[
        0
    ].numel()


@pytest.mark.posix
def test_resuming_needs_no_second_buffer(tmp_path):
    program = """
import resource, sys, torch
sys.path[:0] = sys.argv[2:]
from replay.test_images import Snow
from rlbook.actors import make_actor
from rlbook.training import DQN
torch.set_num_threads(1)
def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
env, path = Snow(8, (84, 84, 4), chance=0.01), sys.argv[1]
actor, before = make_actor(env, head="q", normalize=False), peak()
options = dict(capacity=12_000, warmup_steps=128, steps_per_update=1e6)
DQN(env, actor, 12_000, checkpoint=path, resume=path, **options).train()
print((peak() - before) / (12_000 * 84 * 84 * 4))
"""
    for _ in ("start", "resume"):
        done = python(program, tmp_path / "run.pt", DATA.parent)
        assert not done.returncode and float(done.stdout) < 1.6, done.stderr


@pytest.mark.posix
def test_a_warm_up_needs_little_more_than_its_frames():
    program = """
import resource, sys, torch
sys.path[:0] = sys.argv[1:]
from replay.test_images import *
from rlbook.actors import make_actor
from rlbook.training import DQN
def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
env = TransformedEnv(Snow(8, (84, 84), chance=0.01), FrameStack(4))
torch.set_num_threads(1)
actor = make_actor(env, head="q")
trainer = DQN(env, actor, 10**5, pause_at=10**4, steps_per_update=512)
before = peak()
assert trainer.train().updates == 2
print((peak() - before) / (10**4 * 84 * 84 * 4))
"""
    done = python(program, DATA.parent)
    assert not done.returncode and float(done.stdout) < 2, done.stderr


def test_rows_that_share_a_frame_keep_it_until_the_last_is_overwritten():
    data = Collector(Snow(1, chance=0)).collect(12)[0]
    data["observation"][2::3] = data["observation"][0]
    buffer = ReplayBuffer(4)
    for step in range(12):
        buffer.extend(data[step : step + 1])
        assert (buffer[:] == data[max(0, step - 3) : step + 1]).all()


def test_the_stored_sample_of_version_4_opens_whole():
    held = ReplayBuffer.load(DATA / "buffer-v4.pt")[:]
    frames = torch.arange(5).byte()[:, None, None].expand(5, 32, 32)
    assert (held["observation"] == torch.stack([frames[:3], frames[1:4]], 1)).all()
    assert (held["next", "observation"][:, 1] == frames[2:]).all()


@pytest.mark.gpu
def test_on_a_gpu(tmp_path):
    (buffer := ReplayBuffer(20)).extend(data := Collector(Snow(3)).collect(5))
    buffer.save(tmp_path / "buffer.pt")
    held = ReplayBuffer.load(tmp_path / "buffer.pt")[:]
    assert held["next", "observation"].is_cuda and (held == in_order(data)).all()


def test_the_stored_sample_of_version_2_opens_whole():
    buffer = ReplayBuffer.load(DATA / "buffer-v2.pt")
    wanted = torch.load(DATA / "buffer-v2.held.pt")
    torch.testing.assert_close(buffer[:].to_dict(), wanted["held"])
    torch.testing.assert_close(buffer.sample(4).to_dict(), wanted["next_sample"])
