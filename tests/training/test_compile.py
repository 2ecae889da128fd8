"""A compiled gradient step is one graph, and learns what the eager one does."""

import pytest
import torch
from helpers import Everything
from torch._dynamo.utils import counters
from torch.testing import assert_close

from rlbook import training
from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, Pendulum
from rlbook.export import has_compiler
from rlbook.replay import ReplayBuffer
from rlbook.training import PPO, SAC

# The compiler imports parts of PyTorch that warn about each other.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore:The .grad attribute:UserWarning"
)
needs_compiler = pytest.mark.skipif(not has_compiler(), reason="needs a C++ compiler")
BRIEF = {"warmup_steps": 128, "steps_per_update": 32, "batch_size": 32}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    counters.clear()


def no_machine_code():
    return torch.compiler.set_stance(force_backend="eager")  # Which is quick.


def trainer(kind, make_env, budget, actor=(), **settings):
    source = env = make_env(64, seed=0)
    if kind.__name__ in ("BC", "CQL", "IQL"):
        (source := ReplayBuffer(512)).extend(rollout(env, steps=8))
    actor = make_actor(env, seed=0, **dict(actor))
    return kind(source, actor, budget, seed=0, progress=False, **settings)


def weights(*arguments, **settings):
    kept = trainer(*arguments, **settings).train().kept.items()
    return {k: x.state_dict() for k, x in kept if isinstance(x, torch.nn.Module)}


@pytest.mark.parametrize(
    ("name", "env", "budget", "actor", "graphs"),
    [
        ("PPO", Everything, 128, {"memory": "gru"}, 1),
        ("DQN", CartPole, 384, {"head": "q"}, 1),
        ("TD3", Pendulum, 384, {"head": "deterministic"}, 2),
        ("REDQ", Pendulum, 384, {}, 2),
        ("SAC", CartPole, 384, {}, 2),
        ("BC", CartPole, 4, {}, 1),
        ("CQL", Pendulum, 4, {}, 1),
        ("IQL", Pendulum, 4, {}, 1),
    ],
)
def test_a_whole_step_is_one_graph(name, env, budget, actor, graphs):
    """There is one more for the actor's turn, and none for a new learning rate."""
    task = getattr(training, name), env, budget, actor
    settings = BRIEF if budget == 384 else {}
    with no_machine_code():
        traced = weights(*task, compile=True, **settings)
    assert counters["stats"]["unique_graphs"] == graphs and not counters["graph_break"]
    assert_close(traced, weights(*task, **settings), atol=1e-4, rtol=0)


def test_each_of_many_trainers_gets_its_own_graph(monkeypatch):
    monkeypatch.setattr("rlbook.core.compiler.MOST_GRAPHS", 2)
    with no_machine_code():
        for _ in range(4):
            (learner := trainer(training.BC, CartPole, 2, compile=True)).train()
            assert learner.update.can_be_whole


def test_a_learner_from_replay_with_memory_compiles_all_but_the_unrolling():
    task = training.DQN, CartPole, 256, {"head": "q", "memory": "gru"}
    with no_machine_code():
        traced = weights(*task, compile=True, window=4, **BRIEF)
    assert_close(traced, weights(*task, window=4, **BRIEF), atol=1e-4, rtol=0)


def test_a_readers_branches_and_optimisers_still_count():
    class Changing(PPO):
        def setup(self):
            super().setup()
            self.optimizer = torch.optim.SGD(self.actor.parameters(), 0.1)

        def policy_loss(self, log_prob, batch):
            loss = super().policy_loss(log_prob, batch)
            return -loss if self.run.steps else loss

    task = Changing, CartPole, 1024
    with no_machine_code():
        traced = weights(*task, compile=True, batch_size=512)
    assert_close(traced, weights(*task, batch_size=512), atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", [PPO, SAC])
def test_a_loss_that_cuts_the_graph_in_two_still_trains_every_weight(kind):
    class Peeking(kind):
        def loss(self, batch):
            found = super().loss(batch)
            seen.append(batch["observation"].sum().tolist() > 0)
            return found

    task, seen = (Peeking, Pendulum, 384), []
    settings = BRIEF if kind is SAC else {"batch_size": 128}
    with no_machine_code():
        traced = weights(*task, compile=True, **settings)
    assert counters["graph_break"]
    assert_close(traced, weights(*task, **settings), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings(
    "ignore:The CUDA Graph is empty:UserWarning",  # PyTorch records one to hold memory.
    "ignore:TensorFloat32 tensor cores:UserWarning",  # Advice, on Ampere and later.
)
@needs_compiler
@pytest.mark.parametrize(
    "mode", [True, pytest.param("reduce-overhead", marks=pytest.mark.gpu(real=True))]
)
def test_machine_code_learns_the_same_and_resumes_exactly(mode, tmp_path):
    task, path = (SAC, Pendulum, 512), tmp_path / "run.pt"
    settings = BRIEF | {"actor_every": 1}
    whole = weights(*task, compile=mode, **settings)
    assert_close(whole, weights(*task, **settings), atol=1e-4, rtol=0)
    weights(*task, compile=mode, checkpoint=path, pause_at=256, **settings)
    assert_close(weights(*task, compile=mode, resume=path), whole, atol=0, rtol=0)
    assert not counters["skipped"] and not counters["inductor"]["cudagraph_skips"]


@pytest.mark.parametrize(("envs", "is_compiled"), [(8, False), (1024, True)])
def test_collecting_is_compiled_where_it_pays(envs, is_compiled):
    def play(compile):
        env = CartPole(envs, seed=0)
        return rollout(env, make_actor(env, seed=0), 24, compile=compile).to_dict()

    with no_machine_code():
        assert_close(play(True), play(False))
    assert bool(counters["stats"]["unique_graphs"]) == is_compiled
    assert not counters["graph_break"]


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'reduce-overhead'"):
        trainer(PPO, CartPole, 100, compile="reduce_overhead")
