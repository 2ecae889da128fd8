import pytest
import torch
from helpers import Everything, counters, shake
from tensordict import TensorDict
from torch import nn
from torch.testing import assert_close

from rlbook.actors import Critic, Memory, make_actor
from rlbook.collect import Collector, rollout
from rlbook.envs import CartPole

pytestmark = pytest.mark.parametrize("kind", ["lstm", "gru"])
STARTS = torch.tensor([[1, 1, 0, 0, 0, 1, 0]]).bool()  # Episodes of 1, 4 and 2 steps.


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_each_episode_equals_pytorchs_own_layer(kind):
    memory, layer = Memory(kind, 3, 5), getattr(nn, kind.upper())(3, 5)
    layer.load_state_dict({f"{k}_l0": v for k, v in memory.cell.state_dict().items()})
    inputs = noise(1, 7, 3)
    expected = torch.cat([layer(episode)[0] for episode in inputs[0].split([1, 4, 2])])
    assert_close(
        memory(inputs, noise(1, memory.state_size), STARTS)[0, :, :5], expected
    )


def test_sequences_equal_steps_and_episodes_do_not_touch(kind):
    actor = shake(make_actor(CartPole(), memory=kind, seed=0))
    data = TensorDict({"observation": noise(1, 7, 4), "is_init": STARTS}, [1, 7])
    steps, carried = [], {}
    for step in data.clone().unbind(1):
        steps.append(actor(step.update(carried)))
        carried = {"memory": step["next", "memory"]}
    data = torch.stack(steps, dim=1)
    assert_close(actor.log_prob(data), data["log_prob"])
    assert not data["memory"][STARTS].any()

    data["observation"][0, 1] += 1
    changed = (actor.log_prob(data) - data["log_prob"]).abs() > 1e-6
    assert changed.tolist() == [[0, 1, 1, 1, 1, 0, 0]]


def test_memory_carries_over_between_batches_and_into_any_slice(kind):
    env = Everything(5, seed=0)
    actor = shake(make_actor(env, memory=kind, seed=0))
    collector = Collector(env, actor)
    first, second = collector.collect(4), collector.collect(9)
    assert second["memory"][:, 0].any()
    whole = torch.cat([first, second], dim=1)
    for data in (
        second,
        whole,
        second[:, 3:],
        second[2],
        second.reshape(-1),
        second[1, 1],
    ):
        assert_close(actor.log_prob(data), data["log_prob"])


def test_a_truncation_bootstraps_from_the_episode_that_ended(kind):
    actor = shake(make_actor(counters(3), memory=kind, seed=0))
    critic = shake(Critic(actor, seed=0))
    cut, uncut = (rollout(counters(length), actor, steps=6) for length in (3, 9))
    assert cut["next", "truncated"][0, 2]
    assert_close(critic.next_value(cut)[0, :3], critic(uncut)[0, 1:4])
    forgetful = critic(cut["next"].exclude("memory")[0])
    assert not torch.isclose(forgetful[2], critic(uncut)[0, 3])
