"""Everything follows its env's device."""

import pytest
import torch
from helpers import NESTED, Everything, same_weights, strict

from rlbook.actors import make_actor
from rlbook.collect import evaluate, rollout
from rlbook.core import get_device
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum, check_env
from rlbook.training import load_actor, train_ppo
from rlbook.transforms import (
    FrameStack,
    HideObservation,
    ScaleObservation,
    StepCounter,
    TransformedEnv,
)

CASES = {
    "cartpole": lambda: TransformedEnv(
        CartPole(4), HideObservation(1), ScaleObservation([1, 2, 3]), FrameStack(2)
    ),
    "pendulum": lambda: TransformedEnv(Pendulum(4), StepCounter(9, observe_time=True)),
    "pixels": lambda: GridWorld(4, pixels=True),
    "everything": lambda: Everything(4),
    "nested": lambda: strict(NESTED, NESTED),
    "taxi": lambda: GymEnv("Taxi-v4", 2, max_episode_steps=9),
}
every_case = pytest.mark.parametrize("name", CASES)
every_memory = pytest.mark.parametrize("memory", [None, "gru"])


def whole_life(name, memory, path):
    env = CASES[name]()
    check_env(env, steps=12)
    actor = make_actor(env, memory=memory, seed=0)
    run = train_ppo(env, actor, 64, batch_size=32, checkpoint=path, progress=False)
    run = train_ppo(env, actor, 96, resume=path, checkpoint=path, progress=False)
    made = [*rollout(env, actor, steps=3).values(True, True), evaluate(env, actor, 2)]
    made += [*actor.buffers(), *actor.parameters(), *run.critic.parameters()]
    made += [GridWorld().action_values(gamma=0.9)]
    assert {tensor.device for tensor in made} == {get_device()}
    return env, actor


@every_case
@every_memory
def test_no_tensor_is_made_on_the_default_device(name, memory, tmp_path):
    # A tensor that ignores its env's device lands on "meta", and fails on first use.
    with torch.device("meta"):
        whole_life(name, memory, tmp_path / "run.pt")


def test_that_check_catches_a_stray_tensor():
    class Careless(CartPole):
        def transition(self, state, action):
            return super().transition(state + torch.zeros(4), action)

    with torch.device("meta"), pytest.raises(RuntimeError, match="meta"):
        rollout(Careless())


@pytest.mark.gpu
@every_case
@every_memory
def test_on_a_gpu_and_back(name, memory, tmp_path, monkeypatch):
    _, actor = whole_life(name, memory, tmp_path / "run.pt")
    monkeypatch.setenv("RLBOOK_DEVICE", "cpu")
    env = CASES[name]()
    loaded = load_actor(make_actor(env, memory=memory), tmp_path / "run.pt")
    assert same_weights(loaded, actor.cpu())
    assert train_ppo(env, loaded, 128, resume=tmp_path / "run.pt").steps == 128
