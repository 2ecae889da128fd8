import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import DATA, NESTED, Everything, python, same_weights, shake, strict
from torch import nn

from rlbook.actors import Actor, Categorical, make_actor
from rlbook.collect import evaluate, rollout
from rlbook.envs import CartPole, GymEnv, Pendulum
from rlbook.training import load_actor, save_actor, train_ppo, train_td3
from rlbook.transforms import FrameStack, ScaleObservation, StepCounter, TransformedEnv

SMALL = {
    "seed": 0,
    "progress": False,
    "batch_size": np.int64(128),
    "gamma": np.float64(0.9),
}


def stacked():
    return TransformedEnv(Everything(8), StepCounter(5), FrameStack(2))


@pytest.mark.parametrize(
    ("make", "memory"),
    [(lambda: CartPole(8), None), (stacked, "lstm"), (stacked, None)],
)
@pytest.mark.parametrize("through_file", [False, True])
def test_a_resumed_run_equals_one_that_never_stopped(
    make, memory, through_file, tmp_path
):
    def actor(seed):
        return make_actor(make(), memory=memory, seed=seed)

    whole = train_ppo(make(), actor(0), 768, **SMALL)
    env, path = make(), tmp_path / "run.pt"
    half = train_ppo(env, actor(0), 768, pause_at=384, **SMALL)
    evaluate(env, half.actor, 3)
    half.save(path)
    rest = train_ppo(
        make(), actor(1), 768, resume=path if through_file else half, progress=False
    )
    assert half.steps == 384
    assert same_weights(whole.actor, rest.actor) and same_weights(
        whole.critic, rest.critic
    )
    np.testing.assert_equal(rest.curves["return"], whole.curves["return"])


def test_a_run_resumes_in_another_env():
    run = train_ppo(CartPole(8), make_actor(CartPole()), 256, **SMALL)
    for env, total in ((GymEnv("CartPole-v1", 4), 512), (CartPole(16), 768)):
        run = train_ppo(env, run.actor, total, resume=run, progress=False)
    assert run.curves["steps"] == list(range(128, 769, 128))


def test_statistics_travel_with_the_actor_and_only_training_moves_them(tmp_path):
    class Offset(CartPole):
        def observe(self, state):
            return torch.tensor([[90.0] * 4, [110.0] * 4])

    env = Offset(2)
    save_actor(
        train_ppo(env, make_actor(env), 256, **SMALL).actor, tmp_path / "actor.pt"
    )
    done = python(
        """
import sys, torch
from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import GymEnv, Pendulum
from rlbook.training import load_actor, train_td3
env = GymEnv("CartPole-v1")
actor = load_actor(make_actor(env), sys.argv[1])
for _ in range(2):
    print(f"{actor.normalizer(torch.full((1, 4), 120.0))[0, 0]:.4f}")
    rollout(env, actor, steps=1000, greedy=True)
""",
        tmp_path / "actor.pt",
    )
    assert done.stdout.split() == ["2.0000", "2.0000"], done.stderr


class Trap:
    def __reduce__(self):
        return (pytest.fail, ("Loading ran code from the file.",))


def flip_bits(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 0xFF
    path.write_bytes(contents)


SPOILERS = [
    ("truncated", lambda path: path.write_bytes(path.read_bytes()[:-100])),
    ("truncated", lambda path: path.write_bytes(b"")),
    ("damaged", flip_bits),
    (
        "newer format 7",
        lambda path: torch.save(torch.load(path) | {"version": 7}, path),
    ),
    ("not an rlbook", lambda path: torch.save({"weight": torch.ones(1)}, path)),
    ("Python objects", lambda path: torch.save(Trap(), path)),
    ("another network", lambda path: save_actor(make_actor(Pendulum(), width=8), path)),
    (
        "another network",
        lambda path: save_actor(make_actor(Pendulum(), memory="gru"), path),
    ),
    (
        "another network",
        lambda path: save_actor(make_actor(strict(Box(0, 1, (3,)), Box(0, 1))), path),
    ),
]


@pytest.mark.parametrize(("message", "spoil"), SPOILERS)
def test_a_bad_file_is_named_and_changes_nothing(message, spoil, tmp_path):
    path, actor = tmp_path / "actor.pt", make_actor(Pendulum(), seed=0)
    save_actor(make_actor(Pendulum(), seed=1), path)
    spoil(path)
    with pytest.raises(ValueError, match=message):
        load_actor(actor, path)
    assert same_weights(actor, make_actor(Pendulum(), seed=0))


def test_an_actor_alone_cannot_be_resumed(tmp_path):
    save_actor(actor := make_actor(CartPole()), tmp_path / "actor.pt")
    with pytest.raises(ValueError, match="only an actor"):
        train_ppo(CartPole(), actor, 100, resume=tmp_path / "actor.pt")


@pytest.mark.parametrize("memory", [None, "lstm"])
def test_the_stored_samples_of_version_1_act_as_they_did_and_resume(memory):
    path, env = DATA / f"checkpoint-v1-{memory or 'plain'}.pt", stacked()
    actor = load_actor(make_actor(env, memory=memory, width=8), path)
    played = torch.load(path.with_suffix(".played.pt"))
    data = rollout(env, actor, steps=4).update(played)
    torch.testing.assert_close(
        actor.log_prob(data), played["log_prob"], atol=1e-4, rtol=0
    )
    run = train_ppo(env, actor, 512, resume=path, progress=False)
    assert run.curves["steps"] == [128, 256, 384, 512]
    assert run.settings.gamma == 0.9


def test_one_call_starts_a_run_or_resumes_it(tmp_path):
    files = {"checkpoint": tmp_path / "a.pt", "resume": f"{tmp_path}/./a.pt"}
    env = Pendulum(16)
    for steps in (1024, 1152):
        actor = make_actor(env, head="deterministic")
        run = train_td3(env, actor, steps, progress=False, **files)
    assert run.curves["steps"] == [1024, 1152] and run.settings.actor_every == 2
    with pytest.raises(FileNotFoundError):
        train_td3(env, actor, 2000, **files | {"resume": tmp_path / "typo.pt"})


@pytest.mark.parametrize("option", ["checkpoint", "resume"])
@pytest.mark.parametrize("given", [True, ".", "", "new/"])
def test_what_is_no_file_is_refused_before_training(option, given):
    with pytest.raises(ValueError, match=f"{option} must name a file"):
        train_ppo(CartPole(), make_actor(CartPole()), 64, **{option: given})


@pytest.mark.parametrize(
    ("seen", "done", "options"),
    [
        (NESTED, NESTED, {"memory": "lstm", "width": 8}),
        (Box(-1, 1, (3,), np.float64), Discrete(3, start=1), {"head": "q"}),
        (Box(0, 255, (8, 8, 8), np.uint8), Discrete(2), {"channels": "first"}),
        (Discrete(4), Box(2, 8, (2,)), {"head": "deterministic", "normalize": False}),
    ],
)
def test_a_file_makes_its_own_actor(seen, done, options, tmp_path):
    actor = shake(make_actor(env := strict(seen, done), **options))
    actor.normalizer.update(rollout(env, steps=5)["observation"])
    save_actor(actor, tmp_path / "actor.pt")
    loaded, data = load_actor(tmp_path / "actor.pt"), rollout(env, actor, 5)
    assert (loaded.observation_space, loaded.action_space) == (seen, done)
    assert torch.equal(loaded.log_prob(data), actor.log_prob(data))


class Logits(nn.Linear):
    def forward(self, observation):
        return {"action": {"logits": super().forward(observation)}}


def with_tanh():
    actor = make_actor(CartPole())
    for name, layer in list(actor.encoder.named_modules()):
        if isinstance(layer, nn.ReLU):
            actor.encoder.set_submodule(name, nn.Tanh())
    return actor


@pytest.mark.parametrize(
    ("make", "needs"),
    [
        (lambda: make_actor(CartPole(), encoder=nn.Linear(4, 7)), "encoder: Linear"),
        (lambda: Actor(CartPole(), Logits(4, 2), {"action": Categorical}), "Logits"),
        (with_tanh, "Tanh"),
    ],
)
def test_an_actor_with_modules_of_its_own_says_what_it_needs(make, needs, tmp_path):
    save_actor(actor := make(), tmp_path / "actor.pt")
    with pytest.raises(ValueError, match=rf"(?s)load_actor\(actor, path\).*{needs}"):
        load_actor(tmp_path / "actor.pt")
    assert same_weights(load_actor(make(), tmp_path / "actor.pt"), actor)


@pytest.mark.parametrize("side", ["observation_space", "action_space"])
def test_entries_in_another_order_are_never_swapped(side, tmp_path):
    entries, path = [("a", Box(-1, 1, (2,))), ("b", Box(-1, 1, (2,)))], tmp_path / "a"
    env, other = (strict(**{side: Dict(x)}) for x in (entries, entries[::-1]))
    actor = train_ppo(env, make_actor(env), 96, checkpoint=path, **SMALL).actor
    with pytest.raises(ValueError, match="same order"):
        load_actor(make_actor(other), path)
    with pytest.raises(ValueError, match="same order"):
        train_ppo(other, make_actor(other), 200, resume=path)
    data = rollout(other, load_actor(path), 3)  # Its own order goes with it.
    torch.testing.assert_close(actor.log_prob(data), data["log_prob"])


def test_a_saved_actor_refuses_an_env_without_its_transforms(tmp_path):
    def scaled(factor):
        return TransformedEnv(CartPole(8), ScaleObservation(factor))

    run = train_ppo(env := scaled(3), make_actor(env), 64, progress=False)
    save_actor(run.actor, tmp_path / "actor.pt")
    (actor := load_actor(tmp_path / "actor.pt")).check_fits(scaled(3))
    for other in (CartPole(8), scaled(4)):
        with pytest.raises(ValueError, match="trained under ScaleObservation"):
            rollout(other, actor)


def test_an_actor_that_learned_with_masks_does_not_act_without_one(tmp_path):
    run = train_ppo(env := GymEnv("Taxi-v4", 8), make_actor(env), 64, progress=False)
    save_actor(run.actor, tmp_path / "actor.pt")
    for actor in (run.actor, load_actor(tmp_path / "actor.pt")):
        with pytest.raises(ValueError, match="action_mask="):
            actor.act(0)
        assert actor.act(0, action_mask=[0, 0, 0, 1, 0, 0]) == 3
