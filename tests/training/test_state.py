"""What a reader's trainer keeps comes back exactly, or is refused by name."""

from __future__ import annotations

import gc
import pickle
import weakref
from collections import Counter, defaultdict, deque
from copy import deepcopy
from dataclasses import KW_ONLY, asdict, dataclass, field, fields

import numpy as np
import pytest
import torch
from helpers import same_weights
from tensordict import TensorDict
from torch import nn
from torch.testing import assert_close

from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, Pendulum
from rlbook.replay import ReplayBuffer
from rlbook.training import BC, PPO, SAC, Trainer

QUIET = {"seed": 0, "progress": False}


def check_resumes(make, tmp_path):
    """Stop after three rounds of six, and return the measure that each way ends on."""
    whole = make(**QUIET).train()
    half = make(pause_at=3, checkpoint=tmp_path / "run.pt", **QUIET).train()
    for source in (tmp_path / "run.pt", half, half):
        assert (
            make(resume=source, progress=False).train().curves["x"] == whole.curves["x"]
        )
    return whole.curves["x"][-1]


def scripted(setup, round):
    """Return a trainer whose two methods are these lines of code."""
    body = f"def setup(self): {setup}\ndef round(self): {round}; return 1, {{'x': x}}"
    exec(body, globals(), methods := {})
    return type("Own", (Trainer,), methods | {"__annotations__": {"total_steps": int}})


NETWORK = "self.net = nn.Linear(1, 1); self.net.bias.data.zero_()"
KEPT = [
    ("pass", "x = self.n = getattr(self, 'n', 0) + 1", 6),
    ("self.x = torch.tensor(0)", "x = self.x = self.x + 0.3", 1.8),
    ("q = self.q = np.zeros(2); self.f = lambda: q[0]", "self.q += 1; x = self.f()", 6),
    ("q = self.q = [0]; self.f = lambda: q[0]", "self.q[0] += 1; x = self.f()", 6),
    (
        "self.all = torch.zeros(2); self.a = self.all[0]",
        "self.a += 1; x = self.all.sum()",
        6,
    ),
    ("self.x = np.float32(2**24)", "self.x += 1; x = float(self.x) - 2**24", 0),
    (
        "self.x = torch.tensor([torch.inf, torch.nan, 0])",
        "self.x += 1; x = self.x[2]",
        6,
    ),
    (
        "self.d = defaultdict(lambda: np.zeros(1))",
        "self.d[np.int64(self.run.steps % 2), 'a'] += 1; x = sum(self.d.values())[0]",
        6,
    ),
    (
        "self.c, self.s = Counter(), set()",
        "self.c['a'] += 1; self.s.add(self.c['a']); x = sum(self.s)",
        21,
    ),
    ("self.d = deque(maxlen=4)", "self.d.append(self.run.steps); x = sum(self.d)", 14),
    (
        "self.t = None",
        "x = self.run.steps + (0 if self.t is None else self.t[0]['a']); "
        "self.t = TensorDict(a=[int(x)], batch_size=[1])",
        15,
    ),
    (
        f"{NETWORK}; self.old = deepcopy(self.net)",
        "x = self.old.bias; self.net.bias.data += 1; self.old = deepcopy(self.net)",
        5,
    ),
    (
        f"{NETWORK}; self.old = deepcopy(self.net)",
        "self.net.bias.data += self.run.steps; x = self.net.bias; "
        "self.net, self.old = self.old, self.net",
        9,
    ),
]
USED = Counter, defaultdict, deque, deepcopy, TensorDict, nn  # By those lines.


@pytest.mark.parametrize(("setup", "round", "wanted"), KEPT)
def test_a_kept_value_comes_back_exactly(setup, round, wanted, tmp_path):
    kind = scripted(setup, round)
    assert check_resumes(lambda **x: kind(6, **x), tmp_path) == pytest.approx(wanted)


@pytest.mark.gpu
def test_each_tensor_comes_back_on_its_device(tmp_path):
    kind = scripted(
        "pass",
        "x = 0; self.t = [torch.ones(1, device=d) for d in ('cpu', self.device)]",
    )
    kind(1, checkpoint=tmp_path / "run.pt", **QUIET).train()
    assert [x.is_cuda for x in kind(2, resume=tmp_path / "run.pt").t] == [False, True]


@pytest.mark.parametrize(
    ("setup", "round", "name"),
    [
        ("self.nets = []", "self.nets.append(nn.Linear(1, 1))", "nets.0, a Linear"),
        ("self.best = None", "self.best = nn.Linear(1, 1)", "best, a Linear"),
        (
            f"{NETWORK}; self.old = self.net",
            "self.old = deepcopy(self.net)",
            "net and old",
        ),
        (
            "self.d = defaultdict(lambda: defaultdict(int))",
            "self.d[1][2] += 1",
            "d.1, a defaultdict",
        ),
        ("self.a = self.b = torch.zeros(())", "self.a = self.a + 1", "a and b"),
        ("self.dice = np.random.default_rng()", "pass", "dice, a Generator"),
        ("self.f = abs", "self.f = lambda: 0", "f, a function"),
        ("self.names = np.array(['a'])", "pass", "names, a ndarray"),
    ],
)
def test_any_other_is_refused_by_name_at_the_first_save(setup, round, name, tmp_path):
    trainer = scripted(setup, f"{round}; x = 0")(6, checkpoint=tmp_path / "a", **QUIET)
    with pytest.raises(TypeError, match=f"cannot hold {name}"):
        trainer.train()
    assert trainer.run.steps == 1 and not list(tmp_path.iterdir())


class Sum(Trainer):
    total_steps: int
    weights: dict = field(default_factory=lambda: {"a": 1.0})
    algorithm = "Sum"

    def round(self):
        self.x = (
            getattr(self, "x", 0)
            + self.weights["a" if type(self.weights) is dict else 0]
        )
        return 1, {"x": self.x}


@pytest.mark.parametrize("given", [{"a": 10.0}, np.array([10.0]), (np.float32(10),)])
def test_a_setting_of_any_kept_kind_is_remembered(given, tmp_path):
    def make(**options):
        return Sum(6, **options, **({} if "resume" in options else {"weights": given}))

    assert check_resumes(make, tmp_path) == 60


def test_an_argument_that_training_changes_is_kept_and_any_other_must_match(tmp_path):
    class Table(Trainer):
        table: torch.Tensor
        step: torch.Tensor
        total_steps: int

        def round(self):
            self.table += self.step
            return 1, {"x": self.table}

    assert (
        check_resumes(
            lambda **x: Table(torch.zeros(()), torch.ones(()), 6, **x), tmp_path
        )
        == 6
    )
    with pytest.raises(ValueError, match="another step"):
        Table(torch.zeros(()), torch.zeros(()), 6, resume=tmp_path / "run.pt")


@pytest.mark.parametrize("decorate", [dataclass, dataclass(kw_only=True), lambda x: x])
def test_a_trainer_is_a_real_dataclass(decorate, tmp_path):
    @decorate
    class Notes(Trainer):
        total_steps: int
        rate: float = 1.0
        notes: list[float] = field(default_factory=list)
        total: float = field(default=0.0, init=False)

        def setup(self):
            self._double = 2 * self.rate

        def round(self):
            self.notes.append(self._double)
            self.total += sum(self.notes)
            return 1, {"x": self.total}

    def make(**options):
        return Notes(6, **options, **({} if "resume" in options else {"rate": 5.0}))

    assert check_resumes(make, tmp_path) == 210
    assert asdict(Notes(1).run.settings) == {"rate": 1.0, "notes": [], "total": 0}
    assert {"seed", "rate", "total"} < {x.name for x in fields(Notes)}


def test_a_subclass_can_change_a_default_or_add_an_argument():
    class Short(PPO):
        extra: int
        _: KW_ONLY
        gamma: float = 0.5

    trainer = Short(env := CartPole(), make_actor(env), 64, 3, clip=0.1)
    assert (trainer.extra, trainer.gamma, trainer.clip) == (3, 0.5, 0.1)


@pytest.mark.parametrize(
    ("body", "message"),
    [({"gamma": 0.5}, "needs its type"), ({"__init__": print}, "check or setup")],
)
def test_what_a_dataclass_would_ignore_is_refused(body, message):
    with pytest.raises(TypeError, match=message):
        type("Mine", (PPO,), body)


def test_a_default_that_training_changes_is_kept(tmp_path):
    class Recent(Trainer):
        total_steps: int
        last: deque = field(default_factory=lambda: deque(maxlen=4))

        def round(self):
            self.last.append(self.run.steps)
            return 1, {"x": sum(self.last)}

    assert check_resumes(lambda **x: Recent(6, **x), tmp_path) == 2 + 3 + 4 + 5


def test_a_group_that_an_optimiser_gained_in_a_round_is_named():
    setup = f"{NETWORK}; self.opt = torch.optim.SGD([self.net.bias])"
    kind = scripted(setup, "x = 0; self.opt.add_param_group({'params': []})")
    with pytest.raises(ValueError, match=r"groups of \[1\] weights.* \[1, 0\]"):
        kind(2, resume=kind(1, **QUIET).train())


def test_an_offline_learner_can_hold_an_env_and_draws_what_it_adds_to_its_data():
    class Dagger(BC):
        env: CartPole

        def round(self):
            self.buffer.extend(rollout(self.env, steps=8))
            return super().round()

    (logs := ReplayBuffer(128)).extend(rollout(env := CartPole(8), steps=8))
    trainer = Dagger(logs, make_actor(env), 1, env, **QUIET)
    trainer.train()
    drawn = trainer.sample()["observation"][:, 0]
    assert torch.isin(drawn, logs[64:]["observation"]).all(1).any()


def test_a_base_class_does_not_resume_and_overwrite_a_subclasss_state(tmp_path):
    class Counting(Sum):
        def round(self):
            self.count = self.run.steps
            return super().round()

    Counting(2, checkpoint=(path := tmp_path / "a"), **QUIET).train()
    with pytest.raises(ValueError, match=r"has \[.*'count'"):
        Sum(4, checkpoint=path, resume=path)


@pytest.mark.parametrize("kind", [PPO, SAC])
def test_a_run_whose_actor_was_trained_on_is_not_resumed_again(kind):
    def make(actor, **options):
        more = {"warmup_steps": 128} if kind is SAC else {}
        return kind(Pendulum(8), actor, 384, batch_size=128, **more | QUIET | options)

    whole = make(make_actor(Pendulum(), seed=0)).train()
    half = make(make_actor(Pendulum(), seed=0), pause_at=128).train()
    assert same_weights(make(half.actor, resume=half).train().actor, whole.actor)
    with pytest.raises(RuntimeError, match="went on into a run that resumed it"):
        make(half.actor, resume=half)


def test_half_a_round_is_never_continued_or_saved(tmp_path):
    trainer = scripted("pass", "x = 1 / (2 - self.run.steps)")(6, **QUIET)
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    for attempt in (trainer.train, lambda: trainer.run.save(tmp_path / "a")):
        with pytest.raises(RuntimeError, match="after step 2 was cut short"):
            attempt()


def test_an_offline_run_is_resumed_only_on_its_own_data():
    def make(seed, updates, **options):
        (logs := ReplayBuffer(64)).extend(
            rollout(env := CartPole(8, seed=seed), steps=8)
        )
        return BC(logs, make_actor(env), updates, **QUIET | options)

    half = make(0, 2).train()
    assert make(0, 4, resume=half).train().steps == 4
    with pytest.raises(ValueError, match="another buffer"):
        make(1, 4, resume=half)


def test_an_optimiser_and_its_scheduler_come_back(tmp_path):
    setup = f"{NETWORK}; self.opt = torch.optim.Adam(self.net.parameters(), 0.1); "
    setup += "self.decay = torch.optim.lr_scheduler.MultiStepLR(self.opt, [2, 4])"
    round = "x = self.net(torch.randn(1)).square().sum(); self.descend(x, self.opt); "
    kind = scripted(setup, f"{round}self.decay.step()")
    check_resumes(lambda **x: kind(6, **x), tmp_path)


def test_a_run_goes_to_another_process_and_is_freed_without_the_collector():
    gc.disable()
    try:
        run = SAC(env := Pendulum(8), make_actor(env), 128, **QUIET).train()
        twin, buffer = pickle.loads(pickle.dumps(run)), weakref.ref(run.buffer)
        ends = [
            SAC(env, make_actor(env), 256, resume=x, **QUIET).train()
            for x in (run, twin)
        ]
        del run
        assert buffer() is None
    finally:
        gc.enable()
    assert_close(*(x.actor.state_dict() for x in ends), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("result", "message"),
    [(None, "must return its steps and a dict"), ((1, {"steps": 5}), "own axis")],
)
def test_a_wrong_result_of_a_round_is_named(result, message):
    with pytest.raises((TypeError, ValueError), match=message):
        type("Own", (Sum,), {"round": lambda _: result})(2, **QUIET).train()
