"""What make_actor's options do to the network, and that each survives a file."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from helpers import shake, strict
from released import runs
from torch import nn

from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, GridWorld, Pendulum
from rlbook.export import export_policy
from rlbook.training import load_actor, save_actor, train_dqn, train_ppo, train_sac

GRID = Box(0, 1, (10, 10, 4), np.uint8)


def count(module, kind):
    return sum(isinstance(layer, kind) for layer in module.modules())


def test_depth_and_layer_norm():
    env = CartPole()
    assert count(make_actor(env, depth=5).encoder, nn.Linear) == 5
    assert count(make_actor(env), nn.LayerNorm) == 0
    assert count(make_actor(env, head="q"), nn.LayerNorm) == 2
    assert count(make_actor(env, head="q", layer_norm=False), nn.LayerNorm) == 0
    with pytest.raises(ValueError, match="default encoder"):
        make_actor(env, depth=3, encoder=nn.Identity())


@pytest.mark.parametrize("state_scale", [False, True])
def test_a_scale_depends_on_the_state_only_if_asked(state_scale):
    actor = shake(make_actor(env := Pendulum(4, seed=0), state_scale=state_scale))
    scale = actor.distribution(env.reset())["action"].base.scale
    assert (len(scale.unique()) > 1) == state_scale


@pytest.mark.parametrize(("side", "stride"), [(10, 1), (12, 1), (13, 2)])
def test_a_small_grid_is_not_shrunk(side, stride):
    actor = make_actor(strict(Box(0, 1, (side, side, 4), np.uint8)))
    assert actor.encoder.parts[0].layers[0].stride == (stride, stride)


def test_tokens_reach_an_embedding_as_indices_from_zero():
    env = strict(MultiDiscrete([50_000] * 3, start=[7] * 3))
    encoder = nn.Sequential(nn.Embedding(50_000, 2), nn.Flatten())
    actor = make_actor(env, encoder=encoder, one_hot=False)
    data, before = env.reset(), encoder[0].weight.clone()
    shown = env._vector.envs[0].unwrapped.shown[-1]
    assert actor.inputs(data)[0].tolist() == (shown - 7).tolist()
    train_ppo(env, actor, 24, seed=0, progress=False)
    assert 0 < (encoder[0].weight != before).any(1).sum() <= 24 * 3


def test_the_default_embedding_learns_and_suits_critics():
    actor = make_actor(
        env := GridWorld(32, start_anywhere=True), head="q", one_hot=False, seed=0
    )
    train_dqn(env, actor, 10_000, seed=0, gamma=0.9, progress=False)
    assert rollout(GridWorld(), actor, 12, greedy=True)["next", "reward"].max() > 0.9
    env = strict(Discrete(9), Box(-1, 1, (1,)))
    run = train_sac(env, make_actor(env, one_hot=False), 32, progress=False)
    assert count(run.critic, nn.Embedding) == 1 and run.updates == 16


@pytest.mark.parametrize(
    ("make_env", "options"),
    [
        (Pendulum, {"depth": 3, "layer_norm": True, "state_scale": True}),
        (GridWorld, {"one_hot": False, "head": "q"}),
        (lambda _: strict(GRID), {}),
    ],
)
def test_each_option_is_saved_and_exported(make_env, options, tmp_path):
    actor = shake(make_actor(env := make_env(3), width=8, **options))
    save_actor(actor, tmp_path / "actor.pt")
    data = rollout(env, actor, 3)
    again = load_actor(tmp_path / "actor.pt")
    torch.testing.assert_close(again.log_prob(data), data["log_prob"])
    export_policy(again, env, tmp_path / "policy.onnx")  # It checks what it writes.


@pytest.mark.parametrize("name", ["dqn", "ppo-planes"])
def test_an_optimiser_made_before_an_old_file_is_loaded_still_holds_the_weights(name):
    actor = runs.blank(name, 0)[1]
    held = list(actor.parameters())
    load_actor(actor, runs.FOLDER / f"{name}.pt")
    assert {id(x) for x in actor.parameters()} <= {id(x) for x in held}
