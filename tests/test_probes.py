"""The library passes its probes, and each probe names a bug that is planted in it."""

import sys

import pytest
import torch
from more_probes import Exploring, Scale

from rlbook import training
from rlbook.actors import JointDistribution, Memory, make_actor
from rlbook.actors.heads import Head
from rlbook.collect import rollout
from rlbook.probes import diagnose
from rlbook.probes.envs import PROBES
from rlbook.replay import ReplayBuffer
from rlbook.returns import gae
from rlbook.training import dqn, ppo
from rlbook.training.targets import ValueLearner

ALWAYS = ["value", "discount", "choice", "truncation", "exploring", "scale"]
ALL = [*ALWAYS, "mask", "composite", "memory"]
HEADS = {"dqn": "q", "cql": "q", "ddpg": "deterministic", "td3": "deterministic"}
BUDGETS = {"ppo": 20_000, "cql": 200, "iql": 200}


@pytest.fixture(autouse=True)
def more_probes(monkeypatch):
    probes = PROBES | {"exploring": Exploring, "scale": Scale}
    module = sys.modules[diagnose.__module__]
    monkeypatch.setattr(module, "PROBES", {name: probes[name] for name in ALL})


def trainer(name, **settings):
    def train(env, gamma):
        is_soft_cql = name == "cql" and env.action_space.shape
        head = "probabilistic" if is_soft_cql else HEADS.get(name, "probabilistic")
        actor = make_actor(env, head=head, memory="gru" if env.needs_memory else None)
        source = env
        if name in ("cql", "iql"):
            (source := ReplayBuffer(4096)).extend(rollout(env, steps=64))
        elif name != "ppo":
            settings.setdefault("steps_per_update", 16)
        function, budget = getattr(training, f"train_{name}"), BUDGETS.get(name, 4000)
        return function(source, actor, budget, gamma=gamma, progress=False, **settings)

    return train


@pytest.mark.parametrize(
    ("name", "continuous", "probes"),
    [
        ("ppo", False, ALL),
        ("ppo", True, [*ALWAYS, "memory"]),
        ("sac", False, ALL),
        ("dqn", False, [*ALWAYS, "mask", "memory"]),
        *((name, False, [*ALWAYS, "mask"]) for name in ("cql", "iql")),
        *((n, True, ALWAYS) for n in ("ddpg", "td3", "sac", "redq", "cql", "iql")),
    ],
)
def test_the_library_passes_all_that_apply(name, continuous, probes):
    skip = [] if name == "ppo" else {"composite", "memory"} - set(probes)
    report = diagnose(trainer(name), continuous=continuous, skip=skip)
    assert report.passed == probes and not report.faults, report
    assert repr(report).endswith("No probe found a fault.")


def wrong_gae(**changes):
    def estimate(reward, value, next_value, terminated, done, gamma, lmbda):
        given = {"next_value": next_value, "terminated": terminated, "gamma": gamma}
        given |= {"reward": reward, "value": value, "done": done, "lmbda": lmbda}
        return gae(**given | {key: change(given) for key, change in changes.items()})

    return ppo, "gae", estimate


BUGS = {
    "broadcast": (
        (ppo, "value_loss", lambda v, y: (v[:64, None] - y).square().mean()),
        ("ppo", "value", "broadcast"),
    ),
    "never stops": (
        wrong_gae(terminated=lambda x: torch.zeros_like(x["done"])),
        ("ppo", "value", "has terminated"),
    ),
    "no gamma": (wrong_gae(gamma=lambda x: 1), ("ppo", "discount", "too much")),
    "gamma twice": (
        wrong_gae(gamma=lambda x: x["gamma"] ** 2),
        ("ppo", "discount", "too little"),
    ),
    "sign": ((ppo, "standardize", torch.neg), ("ppo", "choice", "sign")),
    "no gradient": (
        (ppo, "standardize", torch.zeros_like),
        ("ppo", "choice", "does not follow"),
    ),
    "one flag": (
        wrong_gae(terminated=lambda x: x["done"]),
        ("ppo", "truncation", "time limit"),
    ),
    "next column": (
        wrong_gae(next_value=lambda x: x["value"].roll(-1, 1)),
        ("ppo", "truncation", "leaks"),
    ),
    "counts exploring": (
        (dqn.QLearning, "regret", lambda self, steps: 0 * steps["next", "reward"]),
        ("cql", "exploring", "whoever explored"),
    ),
    "first unit": (
        (ValueLearner, "_note_rewards", lambda self, *_, **k: self.unit.fill_(0.01)),
        ("dqn", "scale", "first rewards"),
    ),
    "unmasked actor": (
        (Head, "_masked", lambda self, parameters, mask: parameters["logits"]),
        ("ppo", "mask", "takes illegal"),
    ),
    "unmasked target": (
        (dqn, "double_q_value", lambda q, target_q, mask: target_q.amax(-1)),
        ("dqn", "mask", "next.action_mask"),
    ),
    "one head": (
        (JointDistribution, "log_prob", lambda s, x: s.log_probs(x)["action", "push"]),
        ("ppo", "composite", "'pick'"),
    ),
    "forgets": (
        (Memory, "step", lambda self, inputs, state, _: self.cell(inputs, 0 * state)),
        ("ppo", "memory", "forgets"),
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught_and_named(bug, monkeypatch):
    patch, (name, probe, words) = BUGS[bug]
    monkeypatch.setattr(*patch)
    settings = {"dqn": {"n_step": 1}, "cql": {"n_step": 4}}.get(name, {})
    report = diagnose(trainer(name, **settings), skip=set(ALL) - {probe})
    assert words in report.faults[probe] and not report.passed, report
    assert "FAILED" in repr(report) and "Look here first" in repr(report)


def test_a_policy_alone_is_marked_only_where_no_critic_is_needed():
    def knows_the_cards(env, gamma):
        return lambda data: data["observation"].argmax(-1) % 2

    report = diagnose(knows_the_cards, skip=["Mask", "composite ", "memory"])
    assert report.passed == ["choice"] and not report.faults
    assert repr(report).count("not run") == 5


def test_a_crash_is_a_finding_and_the_other_probes_go_on():
    report = diagnose(lambda env, gamma: None, skip="memory")
    assert list(report.faults) == ALL[:-1]
    assert "must return a Run" in report.faults["value"]
    assert isinstance(report.errors["value"], TypeError)


def test_a_wrong_call_is_refused():
    with pytest.raises(TypeError, match=r"train\(env, gamma\)"):
        diagnose(training.train_ppo)
    with pytest.raises(ValueError, match="Did you mean 'mask'"):
        diagnose(trainer("ppo"), skip="masks")
