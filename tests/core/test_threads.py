"""Small networks get one thread, large ones all, and the setting is put back."""

import pytest
import torch

from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import CartPole
from rlbook.training import PPO


@pytest.fixture(autouse=True)
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(("width", "wanted"), [(64, 1), (256, 2)])
def test_threads_follow_the_size_of_the_network(width, wanted):
    env, seen = CartPole(8), set()
    actor = make_actor(env, width=width)
    trainer = PPO(env, actor, 128, batch_size=64, progress=False)
    actor.encoder.register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
    for _ in trainer:
        assert torch.get_num_threads() == 2
    assert seen == {1, wanted}  # Acting in eight envs is small work either way.
    seen.clear()
    evaluate(env, actor, 8)
    assert seen == {1} and torch.get_num_threads() == 2


def test_an_error_leaves_the_setting_as_it_was():
    class Broken(PPO):
        def loss(self, batch):
            raise KeyError

    with pytest.raises(KeyError):
        Broken(env := CartPole(8), make_actor(env), 64, progress=False).train()
    assert torch.get_num_threads() == 2
