import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import NESTED, Everything, counters, strict

from rlbook.collect import evaluate, rollout
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum, check_env
from rlbook.returns import td_lambda
from rlbook.transforms import (
    FrameStack,
    HideObservation,
    ScaleObservation,
    ScaleReward,
    SelectObservation,
    StepCounter,
    Transform,
    TransformedEnv,
)


def outcomes(env, *transforms, steps=6):
    return rollout(TransformedEnv(env, *transforms), steps=steps)["next"]


def test_counts_and_stacks_restart_row_by_row():
    data = rollout(
        TransformedEnv(counters(2, 3), StepCounter(), FrameStack(2)), steps=6
    )
    assert data["next", "step_count"].tolist() == [[1, 2] * 3, [1, 2, 3] * 2]
    assert data["observation"][..., 0].tolist() == [
        [[0, 0], [0, 1]] * 3,
        [[0, 0], [0, 1], [1, 2]] * 2,
    ]
    assert data["next", "observation"][0, :2, :, 0].tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("key", "targets"), [("truncated", [10, 10, 10]), ("terminated", [2.71, 1.9, 1])]
)
def test_a_limit_of_three(key, targets):
    data = outcomes(counters(99), StepCounter(3, truncated_key=key), steps=3)[0]
    tens = torch.full((3,), 10.0)
    found = td_lambda(data["reward"], tens, data["terminated"], data["done"], 0.9, 1)
    assert found.tolist() == pytest.approx(targets)
    assert data["truncated"].any() == (key == "truncated")


@pytest.mark.parametrize("key", ["truncated", "terminated"])
@pytest.mark.parametrize("terminates", [False, True])
def test_a_flag_is_never_cleared(key, terminates):
    data = outcomes(
        counters(2, terminates=terminates), StepCounter(5, truncated_key=key)
    )
    assert data["terminated" if terminates else "truncated"].tolist() == [[0, 1] * 3]


def test_terminating_on_the_limit_raises_both_flags():
    last = outcomes(counters(3, terminates=True), StepCounter(3))[0, 2]
    assert last["terminated"] and last["truncated"]


def test_a_limit_really_resets_the_env_beneath():
    assert (
        outcomes(counters(99), StepCounter(2))["observation"].flatten().tolist()
        == [1, 2] * 3
    )


def test_a_misspelt_flag_names_the_valid_ones():
    with pytest.raises(ValueError, match=r"\['truncated', 'terminated'\]"):
        StepCounter(3, truncated_key="terminate")


@pytest.mark.parametrize(
    ("make", "lift"),
    [
        (lambda **options: GymEnv("Pendulum-v1", **options), {"max_episode_steps": -1}),
        (Pendulum, {"max_steps": None}),
    ],
)
def test_an_inner_limit_is_named_and_the_advice_works(make, lift):
    ((name, value),) = lift.items()
    with pytest.warns(UserWarning, match=f"limit of 200.*{name}={value}"):
        TransformedEnv(make(), StepCounter(max_steps=300))
    done = outcomes(make(**lift), StepCounter(300), steps=300)["done"]
    assert done[0].nonzero().tolist() == [[299]]


def test_the_time_left():
    deadline = StepCounter(4, truncated_key="terminated", observe_time=True)
    data = rollout(TransformedEnv(counters(9), deadline), steps=5)
    assert data["observation", "time_left"].flatten().tolist() == [
        1,
        0.75,
        0.5,
        0.25,
        1,
    ]
    assert data["next", "observation", "time_left"][0, 3] == 0


def test_scaling_and_its_order():
    scaled = outcomes(
        counters(3), ScaleObservation(-2, shift=1), FrameStack(2), ScaleReward(0.5)
    )
    assert scaled["observation"][0, 2, :, 0].tolist() == [-2, -4]
    assert evaluate(TransformedEnv(counters(3), ScaleReward(0.5)), episodes=1) == 1.5
    space = TransformedEnv(
        Pendulum(), ScaleObservation([1, -2, 1 / 8])
    ).observation_space
    assert space.high.tolist() == [1, 2, 1]


def test_selecting_and_hiding():
    whole = outcomes(CartPole(2, seed=0))["observation"]
    for transform in (SelectObservation(0, -2), HideObservation(1, 3)):
        part = outcomes(CartPole(2, seed=0), transform)["observation"]
        assert torch.equal(part, whole[..., [0, 2]])
    assert list(
        outcomes(Everything(2), HideObservation("x"))["observation"].keys()
    ) == ["banned"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: TransformedEnv(
            strict(NESTED), FrameStack(3), SelectObservation("a", "z")
        ),
        lambda: TransformedEnv(
            GridWorld(3, pixels=True), ScaleObservation(1 / 255), FrameStack(2)
        ),
        lambda: TransformedEnv(Everything(3), ScaleObservation(0.1, 100, key="x")),
        lambda: TransformedEnv(
            GridWorld(3), StepCounter(5, observe_time=True), FrameStack(2)
        ),
        lambda: TransformedEnv(
            TransformedEnv(CartPole(3), StepCounter(9)), StepCounter(5)
        ),
        lambda: TransformedEnv(GymEnv("Blackjack-v1", 3), HideObservation(1)),
    ],
)
def test_the_spaces_describe_the_data(make):
    assert check_env(make(), steps=30) is None


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        (lambda: [SelectObservation(4)], r"\[0, 1, 2, 3\]"),
        (lambda: [HideObservation(0, 1, 2, 3)], "nothing to observe"),
        (lambda: [ScaleObservation([1, 2])], "does not fit"),
        (lambda: [ScaleObservation(0)], "not 0"),
        (lambda: [FrameStack(2), FrameStack(2)], "'frames'"),
        (lambda: [FrameStack], "Expected a transform"),
        (lambda: [StepCounter(observe_time=True)], "max_steps"),
    ],
)
def test_misuse_is_explained(transforms, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TransformedEnv(CartPole(), *transforms()).reset()


def test_a_transform_can_change_the_action():
    class Switch(Transform):
        def action_space(self, inner):
            assert isinstance(inner, Box)
            return Discrete(2)

        def act(self, action):
            return 4.0 * action[:, None] - 2

    env = TransformedEnv(Pendulum(seed=0), Switch())
    ours = rollout(env, lambda data: torch.ones(1, dtype=torch.long), steps=5)
    plain = rollout(Pendulum(seed=0), lambda data: torch.full((1, 1), 2.0), steps=5)
    assert torch.equal(ours["observation"], plain["observation"])
    assert ours["action"].tolist() == [[1] * 5]


def test_a_deadline_that_would_never_come_is_an_error():
    with pytest.raises(ValueError, match="never be reached"):
        TransformedEnv(CartPole(), StepCounter(900, truncated_key="terminated"))
