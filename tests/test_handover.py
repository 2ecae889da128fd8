"""Whoever has only an agent's file learns where it came from, and gets its score."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from helpers import DATA, Everything, python

from rlbook.actors import make_actor
from rlbook.collect import Card, evaluate, record_score, remake_env
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum
from rlbook.export import export_policy, load_policy
from rlbook.training import PPO, load_actor, save_actor
from rlbook.transforms import (
    FrameStack,
    HideObservation,
    ScaleObservation,
    ScaleReward,
    StepCounter,
    TransformedEnv,
)


def on_the_moon():
    return TransformedEnv(
        GymEnv("Pendulum-v1", 3, g=1.6),
        ScaleObservation([1, 1, 0.1], 0.3),
        HideObservation(2),
        FrameStack(2),
        StepCounter(12),
    )


def trained(env, **options):
    actor = make_actor(env, width=8, seed=0, **options)
    settings = {"batch_size": 48, "minibatch_size": 48, "gamma": 0.9, "progress": False}
    return PPO(env, actor, 48, seed=5, **settings).train()


def test_a_file_says_how_its_actor_was_trained_and_no_more(tmp_path):
    trained(on_the_moon()).save(path := tmp_path / "run.pt")
    card = load_actor(path).card
    assert (card.algorithm, card.steps, card.score) == ("PPO", 48, None)
    assert (card.settings["gamma"], card.settings["seed"]) == (0.9, 5)
    assert card.transforms[1:3] == ["HideObservation(2)", "FrameStack(2)"]
    # An env's options may be private, so only record_score writes them down.
    assert card.env == "GymEnv('Pendulum-v1', num_envs=3)"
    with pytest.raises(ValueError, match="Call record_score"):
        remake_env(card)


def test_another_process_gets_the_score_from_either_file(tmp_path):
    actor = trained(env := on_the_moon(), memory="gru").actor
    wanted = evaluate(on_the_moon(), actor, 7, seed=3).mean().item()
    assert record_score(env, actor, 7, seed=3).score == wanted
    save_actor(actor, tmp_path / "actor.pt")
    export_policy(actor, env, tmp_path / "policy.onnx")
    done = python(
        """
import json, sys
from rlbook.collect import evaluate, remake_env
from rlbook.export import load_policy
from rlbook.training import load_actor
found = []
for agent in load_actor(sys.argv[1]), load_policy(sys.argv[2]):
    returns = evaluate(remake_env(agent.card), agent, agent.card.episodes)
    found += [agent.card.score, returns.mean().item()]
print(json.dumps(found))
""",
        tmp_path / "actor.pt",
        tmp_path / "policy.onnx",
    )
    assert json.loads(done.stdout) == pytest.approx([wanted] * 4, rel=1e-5)
    text = str(load_policy(tmp_path / "policy.onnx").card)
    assert all(x in text for x in ("g=1.6", "FrameStack(2)", "gamma=0.9", "7 episodes"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: CartPole(5, max_steps=9),
        lambda: GridWorld(4, layout="S.G\n...", step_reward=-0.3, start_anywhere=True),
        lambda: TransformedEnv(Pendulum(2, max_steps=5), ScaleReward(0.1)),
        lambda: GymEnv("FrozenLake-v1", 2, desc=np.array([["S", "F"], ["F", "G"]])),
    ],
)
def test_the_librarys_envs_are_made_again(make):
    actor = make_actor(env := make(), width=8, seed=0)
    card = record_score(env, actor, 6, seed=2)
    returns = evaluate(remake_env(card), actor, 6)
    assert returns.tolist() == evaluate(make(), actor, 6, seed=2).tolist()


def changed_gravity():
    env = GymEnv("Pendulum-v1", 2, max_episode_steps=5)
    env.call("set_wrapper_attr", "g", 1.6)
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda: Everything(2),
        lambda: GymEnv(lambda: gymnasium.make("CartPole-v1"), 2),
        changed_gravity,
    ],
)
def test_an_env_that_a_card_cannot_make_is_refused_with_what_to_do(make):
    actor = make_actor(env := make(), width=8, seed=0)
    card = record_score(env, actor, 4, seed=1)
    with pytest.raises(ValueError, match=r"evaluate\(env, agent, 4, seed=1\)"):
        remake_env(card)
    assert evaluate(make(), actor, 4, seed=1).mean() == card.score


def test_a_score_goes_when_the_weights_change(tmp_path):
    actor = make_actor(env := CartPole(4), width=8, seed=0)
    record_score(env, actor, 4)
    with torch.no_grad():
        next(actor.parameters()).add_(0.1)
    save_actor(actor, path := tmp_path / "actor.pt")
    assert actor.card.score is None and load_actor(path).card.score is None


def test_a_finished_run_keeps_its_card_when_resumed(tmp_path):
    run = trained(env := on_the_moon())
    card = record_score(env, run.actor, 3)
    run.save(path := tmp_path / "run.pt")
    again = PPO(env, make_actor(env, width=8), 48, resume=path, progress=False).train()
    assert again.actor.card == card


def test_a_card_runs_no_code(tmp_path, monkeypatch):
    mark = tmp_path / "ran"
    (tmp_path / "theirs.py").write_text(f"open({str(mark)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    card = Card(env="CartPole(2)", score=1.0, can_remake=True)
    for text in (
        f"open({str(mark)!r}, 'w')",
        f"CartPole(open({str(mark)!r}, 'w'))",
        "GymEnv(env='theirs:CartPole-v1')",
        "GymEnv('theirs:CartPole-v1')",
    ):
        for spoiled in replace(card, env=text), replace(card, transforms=[text]):
            with pytest.raises(ValueError, match=r"cannot make|trusted=True"):
                remake_env(spoiled)
    assert not mark.exists()
    remake_env(replace(card, env=text), trusted=True)
    assert mark.exists()


@pytest.mark.parametrize(
    "make", [lambda: Everything(3), lambda: GymEnv("Taxi-v4", 3, max_episode_steps=9)]
)
def test_an_exported_policy_plays_nested_and_masked_envs_as_its_actor(make, tmp_path):
    actor = make_actor(env := make(), width=8, seed=0)
    export_policy(actor, env, path := tmp_path / "policy.pt2")
    policy = load_policy(path, trusted=True)
    returns = [evaluate(env, agent, 6, seed=0) for agent in (actor, policy)]
    torch.testing.assert_close(*returns)


def test_an_exported_policy_refuses_to_be_transformed_twice():
    env = TransformedEnv(Pendulum(), ScaleObservation(2.0))
    for unfit in env, CartPole():
        with pytest.raises(ValueError, match="transforms inside it"):
            evaluate(unfit, load_policy(DATA / "policy-v1.onnx"))


def test_the_stored_samples_give_their_scores():
    actor = load_actor(DATA / "actor-v6.pt")
    for agent in actor, load_policy(DATA / "policy-v2.onnx"):
        returns = evaluate(remake_env(agent.card), agent, agent.card.episodes)
        assert returns.mean().item() == pytest.approx(actor.card.score, rel=1e-4)


def test_earlier_files_say_what_they_know():
    card = load_actor(DATA / "released/format-3/sac.pt").card
    assert (card.algorithm, card.settings["seed"], card.score) == ("SAC", 0, None)
    assert load_policy(DATA / "policy-v1.onnx").card == Card()
