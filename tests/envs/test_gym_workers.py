"""Worker processes start anywhere, are named when they fail, and always end."""

import multiprocessing
import os
import signal
import sys
import time

import numpy as np
import pytest
from helpers import Counter, python

from rlbook.collect import evaluate, rollout
from rlbook.envs import GymEnv, gym_workers

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


class Fails(Counter):
    """The copy that is seeded with 1 calls ``fault`` for its reward."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        self.chosen = seed == 1
        return super().reset()

    def step(self, action):
        count, reward, *rest = super().step(action)
        return count, self.fault() if self.chosen else reward, *rest


@pytest.fixture
def workers():
    before = set(multiprocessing.active_children())
    yield lambda: set(multiprocessing.active_children()) - before
    assert set(multiprocessing.active_children()) <= before


@pytest.fixture
def failing(workers):
    return lambda fault: GymEnv(Fails, 3, seed=0, asynchronous=True, fault=fault)


def unpicklable():
    class Local(Exception):
        pass

    raise Local


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (lambda: os._exit(3), RuntimeError, "Worker 1 died, with exit code 3.*again"),
        (lambda: sys.exit(), RuntimeError, "Worker 1 died, with exit code 0.*again"),
        (lambda: 1 / 0, ZeroDivisionError, "(?s)Worker 1 raised.*again.*by zero"),
        (lambda: b"\xff".decode(), RuntimeError, "(?s)Worker 1 raised.*can't decode"),
        (unpicklable, RuntimeError, "(?s)Worker 1 raised.*again.*Local"),
    ],
)
def test_a_worker_that_fails_is_named(failing, workers, fault, kind, message):
    env = failing(fault)
    with pytest.raises(kind, match=message):
        rollout(env, steps=3)
    assert not workers()
    with pytest.raises(RuntimeError, match="make the env again"):
        evaluate(env)
    env.close()


def test_after_nan_the_env_carries_on(failing):
    env = failing(lambda: np.nan)
    with pytest.raises(ValueError, match="NaN.*reward, in .* 1 at step 0"):
        rollout(env, steps=3)
    assert evaluate(env, episodes=3).tolist() == [2] * 3
    env.close()


def test_a_worker_that_dies_while_idle(failing, workers):
    for then in (True, False):
        env = failing(float)
        (worker := workers().pop()).kill()
        worker.join()
        if then:
            with pytest.raises(RuntimeError, match=f"Worker {worker.name[-1]} died"):
                env.reset()
        env.close()
        env.close()


def test_a_worker_that_dies_while_making_its_env(workers):
    def make(parent=os.getpid()):  # noqa: B008
        return Counter() if os.getpid() == parent else os._exit(1)

    with pytest.raises(RuntimeError, match="died while making its env"):
        GymEnv(make, 2, asynchronous=True)


@posix
def test_workers_step_on_through_ctrl_c(failing, workers):
    env = failing(lambda: signal.raise_signal(signal.SIGINT) or 1.0)
    for worker in workers():
        os.kill(worker.pid, signal.SIGINT)
    assert evaluate(env, episodes=6).tolist() == [2] * 6
    env.close()


@posix
def test_ctrl_c_ends_a_step_that_hangs(failing, workers):
    ours = os.getpid()
    env = failing(lambda: os.kill(ours, signal.SIGINT) or time.sleep(60))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        rollout(env, steps=3)
    signal.signal(signal.SIGINT, previous)
    assert not workers()
    with pytest.raises(RuntimeError, match="KeyboardInterrupt.*make the env again"):
        evaluate(env)
    env.close()


def test_close_lets_each_env_close(workers, tmp_path):
    class Closes(Counter):
        def close(self):
            (tmp_path / str(os.getpid())).touch()

    env = GymEnv(Closes, 2, asynchronous=True)
    names = {str(worker.pid) for worker in workers()}
    env.close()
    assert names < {path.name for path in tmp_path.iterdir()}


def test_a_worker_that_will_not_close_is_killed(workers, monkeypatch):
    class Stuck(Counter):
        def close(self, parent=os.getpid()):  # noqa: B008
            time.sleep(0 if os.getpid() == parent else 60)

    monkeypatch.setattr(gym_workers, "CLOSE_SECONDS", 0.2)
    env = GymEnv(Stuck, 2, asynchronous=True)
    processes = workers()
    env.close()
    assert [process.exitcode < 0 for process in processes] == [True, True]


def test_a_method_that_raises_in_a_worker_is_named(failing, workers):
    env = failing(unpicklable)
    with pytest.raises(TypeError, match="cannot pickle"):
        env.call("fault", (x for x in ()))
    with pytest.raises(RuntimeError, match="(?s)Worker 0 raised.*Local"):
        env.call("fault")
    assert not workers()


REGISTERED = """
import multiprocessing, sys
import gymnasium
from rlbook.collect import evaluate
from rlbook.envs import GymEnv

class Mine(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def __init__(self, pay): self.pay = pay
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, self.pay, False, False, {}

multiprocessing.set_start_method(sys.argv[1])
entry_point = Mine if sys.argv[2] == "class" else "__main__:Mine"
gymnasium.register("Mine-v0", entry_point, max_episode_steps=3)
env = GymEnv("Mine-v0", asynchronous=True, pay=2.0)
print(evaluate(env, episodes=1).item())
env.close()
"""


@pytest.mark.parametrize(
    ("method", "entry"),
    [("spawn", "class"), pytest.param("forkserver", "name", marks=posix)],
)
def test_an_env_registered_in_main_reaches_new_processes(method, entry):
    result = python(REGISTERED, method, entry)
    assert result.stdout.strip() == "6.0", result.stderr
