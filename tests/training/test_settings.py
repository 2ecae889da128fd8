"""Every setting takes effect, and shows where a reader looks for it."""

import functools
import inspect
import subprocess
import sys

import pytest
import torch

from rlbook import training
from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, Pendulum
from rlbook.replay import ReplayBuffer
from rlbook.training import Trainer

KINDS = ["PPO", "DQN", "DDPG", "TD3", "SAC", "REDQ", "BC", "CQL", "IQL"]
OFFLINE = ("BC", "CQL", "IQL")
HEADS = {"DQN": "q", "DDPG": "deterministic", "TD3": "deterministic"}
SMALL = {"batch_size": 64, "minibatch_size": 32, "warmup_steps": 128}
SMALL |= {"steps_per_update": 32, "explore_share": 0.5, "layer_norm": True}
OTHER = {
    "actor_every": 3,
    "alpha": 5.0,
    "batch_size": 128,
    "capacity": 64,
    "clip": 1e-3,
    "conservatism": 2.0,
    "critic_width": 16,
    "critics": 3,
    "entropy_weight": 0.5,
    "epochs": 1,
    "expectile": 0.6,
    "explore_share": 1.0,
    "final_epsilon": 0.9,
    "gamma": 0.5,
    "layer_norm": False,
    "learning_rate": 1e-2,
    "lmbda": 0.5,
    "max_grad_norm": 1e-4,
    "minibatch_size": 16,
    "n_step": 2,
    "noise": 0.5,
    "prioritized": True,
    "recency": 5.0,
    "sharpness": 1.0,
    "steps_per_update": 64,
    "target_entropy": 0.67,
    "target_kl": 1e-9,
    "target_noise": 0.5,
    "tau": 0.9,
    "value_weight": 10.0,
    "warmup_hold": 2,
    "warmup_steps": 256,
}
FIXED = {"capacity", "warmup_steps", "prioritized", "critics"}
FIXED |= {"warmup_hold", "critic_width", "layer_norm"}


def settings(name):
    options = inspect.signature(Trainer).parameters
    found = inspect.signature(getattr(training, name)).parameters.values()
    return [x for x in found if x.default is not x.empty and x.name not in options]


def make(name, **options):
    source = env = (CartPole if name == "DQN" else Pendulum)(8, seed=0)
    if name in OFFLINE:
        (source := ReplayBuffer(128)).extend(rollout(env, steps=16))
    actor = make_actor(env, head=HEADS.get(name, "probabilistic"), width=8, seed=0)
    if "resume" not in options:
        small = {x.name: SMALL[x.name] for x in settings(name) if x.name in SMALL}
        options = small | {"seed": 0} | options
    budget = 56 if name in OFFLINE else 512
    if name in OFFLINE and "resume" not in options and "pause_at" not in options:
        budget = 6
    return getattr(training, name)(source, actor, budget, progress=False, **options)


def outcome(name, **options):
    """Return the weights that the actor learned, which no setting is merely put in."""
    actor = make(name, **options).train().actor
    return torch.cat([weight.flatten() for weight in actor.encoder.parameters()])


@functools.cache
def usual(name, resumed):
    return outcome(name, resume=paused(name)) if resumed else outcome(name)


@functools.cache
def paused(name):
    return make(name, pause_at=50 if name in OFFLINE else 256).train()


# These need more than a number, or an actor of another kind. See test_abilities.py and
# test_critics.py.
ELSEWHERE = {"critic", "dataset", "window"}
every_setting = pytest.mark.parametrize(
    ("name", "setting"),
    [
        (name, x.name)
        for name in KINDS
        for x in settings(name)
        if x.name not in ELSEWHERE
    ],
)


@pytest.mark.parametrize("name", KINDS)
def test_with_no_change_the_outcome_is_the_same(name):
    assert torch.equal(outcome(name), usual(name, False))
    assert torch.equal(outcome(name, resume=paused(name)), usual(name, True))


@every_setting
def test_a_setting_changes_a_fresh_run(name, setting):
    changed = outcome(name, **{setting: OTHER[setting]})
    assert not torch.equal(changed, usual(name, False))


@every_setting
def test_a_setting_changes_a_resumed_run_or_is_refused(name, setting):
    options = {"resume": paused(name), setting: OTHER[setting]}
    if setting in FIXED:
        with pytest.raises(ValueError, match=f"started with {setting}="):
            make(name, **options)
    else:
        assert not torch.equal(outcome(name, **options), usual(name, True))


@every_setting
def test_a_resumed_run_remembers_a_setting(name, setting, tmp_path):
    make(name, pause_at=0, **{setting: OTHER[setting]}).run.save(tmp_path / "run.pt")
    assert getattr(make(name, resume=tmp_path / "run.pt"), setting) == OTHER[setting]


def test_the_target_network_moves_by_tau():
    trainer = make("DQN", tau=0.25, steps_per_update=128, pause_at=1)
    before = trainer.actor.last_layer.layer.weight.clone()
    after = trainer.train().actor.last_layer.layer.weight
    target = trainer.target_actor.network.parts[0].layer.weight
    assert trainer.run.updates == 1
    torch.testing.assert_close(target, 0.75 * before + 0.25 * after)


def test_epsilon_falls_in_a_line_once_the_warm_up_is_over():
    trainer = make("DQN", explore_share=0.5, final_epsilon=0.1)
    found = [run.actor.last_layer.epsilon.item() for run in trainer]
    assert found == pytest.approx([1, 1, 0.55, 0.1])


def test_the_gradients_norm_is_capped():
    def note(optimizer, *_):
        grads = [x.grad.flatten() for x in optimizer.param_groups[0]["params"]]
        norms.append(torch.cat(grads).norm().item())

    trainer, norms = make("PPO", max_grad_norm=0.003), []
    trainer.optimizer.register_step_pre_hook(note)
    updates = trainer.train().updates
    assert norms == pytest.approx([0.003] * updates, rel=1e-3)


@pytest.mark.parametrize("name", KINDS)
def test_each_setting_is_described_in_the_class_or_a_base(name):
    kind, function = getattr(training, name), getattr(training, f"train_{name.lower()}")
    text = "".join(base.__doc__ for base in kind.__mro__)
    assert [x.name for x in settings(name) if f"    {x.name}: " not in text] == []
    assert inspect.signature(function).parameters == inspect.signature(kind).parameters


def test_sac_has_at_most_30_arguments():
    assert len(inspect.signature(training.SAC).parameters) <= 30


def test_a_type_checker_catches_a_misspelt_setting(tmp_path):
    lines = [
        "from rlbook.actors import make_actor",
        "from rlbook.envs import CartPole",
        "from rlbook.training import PPO, train_sac",
        "actor = make_actor(env := CartPole())",
        "PPO(env, actor, 100, seed=0, gamma=0.9).train().curves",
        "PPO(env, actor, 100, gama=0.9)",
        "train_sac(env, actor, 100, tau=0.1, checkpoint='run.pt').steps",
        "train_sac(env, actor, 100, tau='fast')",
    ]
    (program := tmp_path / "program.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", program]
    found = subprocess.run(command, capture_output=True, text=True).stdout
    errors = [line.split("py:")[1] for line in found.splitlines() if ": error" in line]
    assert [error[0] for error in errors] == ["6", "8"] and "gamma" in errors[0], found


@pytest.mark.parametrize(
    ("name", "theirs", "ours"),
    [
        ("PPO", "lr", "learning_rate"),
        ("PPO", "ent_coef", "entropy_weight"),
        ("PPO", "n_steps", "batch_size"),
        ("SAC", "ent_coef", "alpha"),
        ("DQN", "buffer_size", "capacity"),
    ],
)
def test_another_librarys_name_suggests_ours(name, theirs, ours):
    with pytest.raises(ValueError, match=f"Did you mean '{ours}'"):
        make(name, **{theirs: 1})
