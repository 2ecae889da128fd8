import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from helpers import Everything, same_weights

from rlbook.actors import make_actor
from rlbook.collect import evaluate, rollout
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum, TensorEnv, check_env
from rlbook.training import train_dqn, train_ppo
from rlbook.transforms import ScaleReward, Transform, TransformedEnv


def balance(data):
    return (data["observation"] @ torch.tensor([0.1, 0.5, 10, 2]) > 0).long()


@pytest.mark.parametrize(
    ("make", "name", "policy"),
    [
        (CartPole, "CartPole-v1", None),
        (CartPole, "CartPole-v1", balance),
        (Pendulum, "Pendulum-v1", None),
        (Pendulum, "Pendulum-v1", lambda data: 3 * data["observation"][:, 2:].sign()),
    ],
)
def test_step_for_step_with_gymnasium(make, name, policy):
    env, peer = make(seed=0), gymnasium.make(name, disable_env_checker=True)
    assert env.observation_space == peer.observation_space
    assert env.action_space == peer.action_space
    data = rollout(env, policy, steps=520)[0]
    assert data["next", "done"].any()
    for step in data.unbind(0):
        if step["is_init"]:
            peer.reset(seed=0)
        state = step["observation"].double().numpy()
        if make is Pendulum:
            state = np.array([np.arctan2(state[1], state[0]), state[2]])
        # Both systems are chaotic, so rounding is kept from growing between steps.
        peer.unwrapped.state = state
        observation, reward, *flags, _ = peer.step(step["action"].numpy()[()])
        outcome = step["next"]
        np.testing.assert_allclose(
            outcome["observation"].numpy(), observation, atol=3e-5
        )
        assert outcome["reward"].item() == pytest.approx(reward, abs=1e-4)
        assert [outcome["terminated"], outcome["truncated"]] == flags


@pytest.mark.parametrize(
    ("make", "name"), [(CartPole, "CartPole-v1"), (Pendulum, "Pendulum-v1")]
)
def test_starts_are_spread_like_gymnasiums(make, name):
    ours = make(1000, seed=0).reset()["observation"]
    theirs = GymEnv(name, 1000, seed=0).reset()["observation"]
    torch.testing.assert_close(ours.std(0), theirs.std(0), rtol=0.07, atol=0)


class Line(TensorEnv):
    observation_space = Box(-100, 100, (1,))
    action_space = Discrete(2)

    def initial_state(self, count):
        return torch.zeros(count, 1)

    def transition(self, state, action):
        state += 1
        return state, torch.ones(len(state)), state[:, 0] >= 3


def test_a_transition_in_place_does_not_rewrite_stored_steps():
    data = rollout(Line(), steps=4)
    assert data["observation"].flatten().tolist() == [0, 1, 2, 0]
    assert data["next", "observation"].flatten().tolist() == [1, 2, 3, 1]


def typed(dtype):
    """An env of 300 steps, whose reward of 1, flag and observation have this dtype."""

    class Typed(Line):
        observation_space = Dict(
            box=Box(0, 1, (1,)), bits=MultiBinary(1), pixel=Box(0, 1, (1,), np.uint8)
        )

        def transition(self, state, action):
            ends = state[:, 0] == 299
            return state + 1, torch.ones_like(ends, dtype=dtype), ends.to(dtype)

        def observe(self, state):
            return dict.fromkeys(self.observation_space, (state % 2).to(dtype))

    return Typed(2, seed=0)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float64])
def test_other_dtypes_give_the_same_data_and_the_same_training(dtype):
    check_env(typed(dtype), steps=3)
    assert evaluate(typed(dtype), episodes=1).tolist() == [300]
    scaled = TransformedEnv(typed(dtype), ScaleReward(300))
    assert rollout(scaled, steps=1)["next", "reward"].tolist() == [[300]] * 2
    plain = rollout(typed(torch.float32), steps=3).flatten_keys()
    torch.testing.assert_close(
        dict(rollout(typed(dtype), steps=3).flatten_keys()), dict(plain)
    )
    for train, head in [(train_ppo, "probabilistic"), (train_dqn, "q")]:
        envs = typed(dtype), typed(torch.float32)
        actors = [make_actor(env, head=head, seed=0) for env in envs]
        for env, actor in zip(envs, actors, strict=True):
            train(env, actor, 64, seed=0, progress=False)
        assert same_weights(*actors)


def test_a_transform_may_pay_and_end_in_other_dtypes():
    class Wins(Transform):
        def on_step(self, data, outcome):
            outcome["reward"] = outcome["reward"] > 0
            outcome["terminated"] = outcome["terminated"].byte()

    env = TransformedEnv(typed(torch.float32), Wins())
    assert evaluate(env, episodes=1).tolist() == [300]
    assert rollout(env, steps=1)["next", "terminated"].dtype == torch.bool


@pytest.mark.parametrize(
    ("space", "offset", "message"),
    [
        (Box(0, 255, (1,), np.uint8), 0.8, "fit uint8.*got 0.8"),
        (Box(0, np.inf, (1,), np.float64), 1.7e9, r"observation\[0\] is too large"),
    ],
)
def test_an_observation_that_a_cast_would_change_is_refused(space, offset, message):
    env = Line()
    env.observation_space, env.observe = space, lambda state: state.double() + offset
    with pytest.raises(ValueError, match=message):
        rollout(env, steps=2)


def test_terminating_on_the_limit_raises_both_flags():
    last = rollout(Line(max_steps=3), steps=3)["next"][0, 2]
    assert last["terminated"] and last["truncated"] and last["done"]


def test_the_limit_can_be_lifted():
    assert not rollout(Pendulum(max_steps=None), steps=201)["next", "done"].any()


def test_stepping_before_a_reset_is_refused():
    with pytest.raises(RuntimeError, match="reset"):
        Line().step(None)


@pytest.mark.parametrize(
    "make",
    [
        CartPole,
        Pendulum,
        GridWorld,
        Everything,
        Line,
        lambda count: GridWorld(count, pixels=True),
        lambda count: GymEnv("Blackjack-v1", count),
    ],
)
@pytest.mark.parametrize("count", [1, 4])
def test_sound_envs_pass_the_check(make, count):
    assert check_env(make(count), steps=60) is None


def faulty(change=lambda *result: result, **attributes):
    def transition(self, state, action):
        return change(*CartPole.transition(self, state, action))

    return type("Faulty", (CartPole,), {"transition": transition} | attributes)(4)


FAULTS = {
    r"reward to have shape \[4\].*\[4, 1\]": faulty(lambda s, r, t: (s, r[:, None], t)),
    "reward to be a tensor": faulty(lambda s, r, t: (s, 1.0, t)),
    "terminated to have shape": faulty(lambda s, r, t: (s, r, t.any())),
    "state from transition to be torch.float32": faulty(
        lambda s, r, t: (s.double(), r, t)
    ),
    "NaN": faulty(lambda s, r, t: (s, r * torch.nan, t)),
    "must return": faulty(lambda s, r, t: (s, r, t, t)),
    "depends on the others": faulty(lambda s, r, t: (s, r * s.norm(), t)),
    "outside Box": faulty(observation_space=Box(-0.1, 0.1, (4,))),
    r"observation after a reset to have shape \[4, 4\]": faulty(
        observe=lambda _, s: s[:, :2]
    ),
    "same seed": faulty(initial_state=lambda _, count: torch.rand(count, 4) / 20),
    "initial_state to have shape": faulty(
        initial_state=lambda _, count: torch.zeros(1, 4)
    ),
    "no legal choice": faulty(action_mask=lambda _, s: torch.zeros(4, 2)),
    "Drop start": faulty(action_space=Discrete(2, start=1)),
    "device=self.device": faulty(lambda s, r, t: (s, r.to("meta"), t)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_the_check_names_each_fault(message):
    with pytest.raises(ValueError, match=message):
        check_env(FAULTS[message])


def test_grid_values_by_hand():
    world = GridWorld(layout="XS.G", step_reward=0.0)
    assert world.values(gamma=0.5).tolist() == [0, 0.5, 1, 0]
    assert world.action_values(gamma=0.5)[1].tolist() == [0.25, 0.5, 0.25, -1]
    # V1 = -1/2 + V2/4 and V2 = 1/2 + V1/4.
    either_way = world.values(torch.tensor([0, 0.5, 0, 0.5]), gamma=0.5)
    assert either_way.tolist() == pytest.approx([0, -0.4, 0.4, 0])


def test_grid_values_match_what_is_played():
    world = GridWorld(4000, seed=0, max_steps=None, start_anywhere=True)
    data = rollout(world, steps=60)["next"]
    alive = (data["done"].cumsum(1) - data["done"].long()) == 0
    played = (data["reward"] * alive * 0.9 ** torch.arange(60)).sum(1).mean()
    exact = world.values(torch.full((4,), 0.25), gamma=0.9)[world.floor].mean()
    assert played.item() == pytest.approx(exact.item(), abs=0.03)


def test_the_best_policy_takes_eight_steps():
    world = GridWorld()
    best = world.action_values(gamma=0.99).argmax(-1)
    score = evaluate(world, lambda data: best[data["observation"]], episodes=1)
    assert score.item() == pytest.approx(1 - 7 * 0.05)


@pytest.mark.parametrize(
    "typed", ["S.\r\n#G\r\n", "\n  s .\n\n  # g  \n", "S\t.\n#\u00a0G"]
)
def test_layouts_as_people_type_them(typed):
    assert GridWorld(layout=typed).layout == ["S.", "#G"]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("S.\nG", "Row 2"),
        ("S?G", "'?'"),
        ("..G", "no start"),
        ("", "got 0"),
        ("S" * 9999, "2500"),
    ],
)
def test_bad_layouts_are_refused(layout, message):
    with pytest.raises(ValueError, match=message):
        GridWorld(layout=layout)


def test_every_cell_looks_different():
    world = GridWorld(pixels=True)
    assert len(world.observe(torch.arange(24)).flatten(1).unique(dim=0)) == 24
