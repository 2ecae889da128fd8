"""What is learned depends on the task, and not on who played it or on its units."""

import math

import pytest
import torch
from gymnasium.spaces import Discrete
from tensordict import TensorDict
from torch import nn
from torch.nn.utils import parametrizations
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from training.tasks import Cue, Menu, Throw, logged

from rlbook.actors import QCritic, make_actor
from rlbook.collect import evaluate
from rlbook.envs import CartPole, GridWorld, Pendulum, TensorEnv
from rlbook.training import BC, CQL, DQN, IQL, PPO, SAC, TD3, load_actor, save_actor

QUIET = {"seed": 0, "progress": False}


class Door(TensorEnv):
    """Leave for a reward of 2, or enter five unpaid two-way choices."""

    observation_space, action_space = Discrete(7), Discrete(2)

    def initial_state(self, count):
        return torch.zeros(count, dtype=torch.long)

    def transition(self, state, action):
        leaves = (state == 0) & (action == 0)
        return state + 1, 2.0 * leaves, leaves | (state == 5)


@pytest.mark.parametrize("n_step", [1, 3, 8])
def test_sac_learns_the_soft_value_at_any_n_step(n_step):
    actor = make_actor(env := Door(16), seed=0)
    options = {"n_step": n_step, "steps_per_update": 4, "critic_width": 32}
    SAC(env, actor, 4000, alpha=1, gamma=1, **options, **QUIET).train()
    enters = actor.distribution(env.reset())["action"].probs[0, 1].item()
    assert enters == pytest.approx(2**5 / (2**5 + math.e**2), abs=0.03)  # 0.812


@pytest.mark.parametrize("source", ["exploring", "logs"])
def test_dqn_learns_the_best_values_whoever_played(source):
    env, world = GridWorld(16, start_anywhere=True), GridWorld()
    options = {"final_epsilon": 0.5}
    if source == "logs":
        options = {
            "dataset": logged(GridWorld(16, seed=0, start_anywhere=True), None, 400)
        }
    actor = make_actor(env, head="q", seed=0)
    DQN(env, actor, 10_000, gamma=0.9, **options, **QUIET).train()
    start = world.reset()
    exact = world.values(gamma=0.9)[start["observation"]].item()
    assert actor.action_values(start).max().item() == pytest.approx(exact, abs=0.03)


class Growing(CartPole):
    """Pays a thousandth as much for the first 64 steps of each env."""

    taken = 0

    def transition(self, state, action):
        state, reward, terminated = super().transition(state, action)
        self.taken += 1
        return state, reward * (1 if self.taken > 64 else 0.001), terminated


def test_the_unit_follows_rewards_that_grow():
    actor = make_actor(env := Growing(16), head="q", seed=0)
    (dqn := DQN(env, actor, 10_000, **QUIET)).train()
    assert dqn.unit.item() == pytest.approx(10, abs=0.1)
    assert evaluate(CartPole(16), actor, 16, seed=0).mean() > 150  # Random play has 22.


def test_a_critic_from_logs_keeps_its_values_as_rewards_grow_online():
    actor = make_actor(env := Growing(16, seed=0), seed=0)
    critic = IQL(logs := logged(env, None, 64), actor, 20, **QUIET).train().critic
    before = critic(actor.inputs(logs[:]), logs[:]["action"])
    SAC(env, actor, 128, critic=critic, learning_rate=0, **QUIET).train()
    assert critic.unit.item() == pytest.approx(10)
    after = critic(actor.inputs(logs[:]), logs[:]["action"])
    assert_close(after, before, atol=1e-5, rtol=1e-3)


def test_being_trained_is_recorded_and_never_guessed(tmp_path):
    actor = make_actor(env := Pendulum(8))
    nn.init.constant_(actor.last_layer.layer.bias, 0.01)
    assert not (sac := SAC(env, actor, 16, **QUIET)).is_fine_tuning
    save_actor(sac.train().actor, tmp_path / "actor.pt")
    (twin := make_actor(env)).load_state_dict(actor.state_dict())
    for trained in (actor, twin, load_actor(tmp_path / "actor.pt")):
        assert SAC(env, trained, 16).is_fine_tuning


def test_fine_tuning_tells_apart_the_values_of_an_entry_that_was_constant():
    normalizer = make_actor(Pendulum(), seed=0).normalizer
    seen = torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
    normalizer.update(seen * torch.tensor([1, 1, 0]))
    before = normalizer(seen)[:, :2]
    seen[:, 2] = torch.tensor([0.001, 0.5, 1]).repeat(100)
    normalizer.update(seen, gently=True)
    assert normalizer(seen)[:3, 2].tolist() == pytest.approx([0.001, 0.5, 1])
    assert torch.equal(normalizer(seen)[:, :2], before)


class LongCue(Cue):
    """Shows a cue at the first of 30 steps, in four episodes of five."""

    def initial_state(self, count):
        cue = (self.uniform(0, 1, (count,)) < 0.8).float()
        return torch.stack([cue, 0 * cue], 1)

    def observe(self, state):
        return state * torch.stack([state[:, 1] == 0, state[:, 1] < 0], 1)

    def transition(self, state, action):
        state[:, 1] += 1
        return state, (action == state[:, 0]) / 30, state[:, 1] == 30


def test_a_window_from_mid_episode_remembers_the_steps_before_it():
    env = LongCue()
    logs = logged(env, lambda _: env.state[:, 0].long(), 120)
    actor = make_actor(env, memory="gru", width=16, seed=0)
    BC(logs, actor, 200, window=10, **QUIET).train()
    assert evaluate(env, actor, 128, greedy=False, seed=0).mean() > 0.98


def test_an_optimiser_of_a_subclass_is_stepped():
    class Mine(SAC):
        def setup(self):
            super().setup()
            self.extra = torch.ones((), requires_grad=True)
            self.extra_optimizer = torch.optim.SGD([self.extra], 0.25)

        def loss(self, batch):
            loss, q, target = super().loss(batch)
            return loss + self.extra**2, q, target

    run = Mine(env := Pendulum(8), make_actor(env), 8, **QUIET).train()
    assert run.kept["extra"].item() == 0.5**run.updates < 1


def test_a_nan_gradient_is_an_error_and_leaves_the_actor_whole():
    class Spoilt(SAC):
        def actor_loss(self, steps):
            return (0 * super().actor_loss(steps)).sqrt()

    actor = make_actor(env := Pendulum(8))
    with pytest.raises(FloatingPointError, match="NaN or infinite"):
        Spoilt(env, actor, 8, **QUIET).train()
    assert all(weight.isfinite().all() for weight in actor.parameters())


@pytest.mark.parametrize("kind", [PPO, SAC])
@pytest.mark.parametrize("name", ["batch", "spectral"])
def test_a_layer_that_would_never_run_is_refused_by_name(kind, name):
    spectral = parametrizations.spectral_norm(nn.Linear(3, 3))
    layer = nn.BatchNorm1d(3) if name == "batch" else spectral
    actor = make_actor(env := Pendulum(8), encoder=layer)
    with pytest.raises(ValueError, match=f"actor.encoder.* has {name} normalisation"):
        kind(env, actor, 8, **QUIET).train()


def test_batch_normalisation_is_refused_in_a_critic_unless_it_is_pretrained():
    class Normed(nn.BatchNorm1d):
        def forward(self, observation, action):
            return super().forward(action)

    actor = make_actor(env := Pendulum(8))
    critic = QCritic(actor, make_network=lambda: Normed(1))
    with pytest.raises(ValueError, match="critic.own.0 has batch"):
        SAC(env, actor, 8, critic=critic, **QUIET).train()
    for network in critic.own:
        network.running_mean += 0.1
    assert SAC(env, actor, 8, critic=critic, **QUIET).train().updates == 4


class Watch(TorchDispatchMode):
    """Lists each operation with the shape of its result."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.calls.append((str(function), getattr(result, "shape", None)))
        return result


@pytest.mark.parametrize(
    ("kind", "env", "options"),
    [
        (SAC, Pendulum, {}),
        (SAC, Menu, {"memory": "gru"}),
        (SAC, Throw, {}),
        (TD3, Pendulum, {"head": "deterministic"}),
        (DQN, Menu, {"head": "q"}),
        (DQN, GridWorld, {"head": "q"}),
        (CQL, Pendulum, {}),
        (IQL, Menu, {}),
        (BC, Pendulum, {}),
    ],
)
def test_a_gradient_step_has_fixed_shapes_and_reads_nothing_back(kind, env, options):
    actor = make_actor(env := env(8), **options)
    source = logged(env, None, 8) if kind in (CQL, IQL, BC) else env
    (learner := kind(source, actor, 16, window=4, **QUIET)).train()
    records = []
    for _ in range(2):
        batch: TensorDict = learner.fold(actor.unroll(learner.sample()))
        learner.run.updates = 0
        with Watch() as watch:
            learner.update(batch)
        records.append(watch.calls)
    assert records[0] == records[1]
    reads = "_local_scalar_dense", "nonzero", "masked_select", "is_nonzero"
    assert not [name for name, _ in records[0] if any(x in name for x in reads)]
