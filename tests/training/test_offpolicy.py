import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import DATA, NESTED, same_weights, strict
from tensordict import TensorDict
from training.own import learned

from rlbook import training
from rlbook.actors import make_actor
from rlbook.actors.distributions import EpsilonGreedy
from rlbook.collect import evaluate, rollout
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum, TensorEnv
from rlbook.export import export_policy, load_policy
from rlbook.replay import ReplayBuffer
from rlbook.training import CQL, IQL, load_actor

HEADS = {"dqn": "q", "ddpg": "deterministic", "td3": "deterministic"}
ONLINE = ["dqn", "ddpg", "td3", "sac", "redq"]
SMALL = {"warmup_steps": 128, "batch_size": 16, "steps_per_update": 32}


def trainer(name, env, steps, actor=None, **options):
    head = HEADS.get(name, "probabilistic")
    actor = actor or make_actor(env, head=head, seed=0, width=options.pop("width", 32))
    kind = getattr(training, name.upper())
    return kind(env, actor, steps, **{"seed": 0, "progress": False} | options)


def train(*arguments, **options):
    return trainer(*arguments, **options).train()


def task(name):
    return CartPole(8) if name == "dqn" else Pendulum(8)


class Aim(TensorEnv):
    """One step, which pays up to `pay` for an action near a point that it shows."""

    observation_space = Box(-1, 1, (1,))
    max_steps = 1

    def __init__(self, low=-1.0, high=1.0, pay=1.0, ends=True, discrete=False):
        super().__init__(32, seed=0)
        self.action_space = Discrete(2) if discrete else Box(low, high, (1,))
        self.low, self.high, self.pay, self.ends = low, high, pay, ends

    def initial_state(self, count):
        return self.uniform(-0.7, 0.7, (count, 1))

    def transition(self, state, action):
        if isinstance(self.action_space, Discrete):
            miss = (action != (state[:, 0] > 0)).float()
        else:
            miss = (2 * (action - self.low) / (self.high - self.low) - 1 - state)[
                :, 0
            ] ** 2
        ends = torch.full_like(miss, self.ends).bool()
        return self.initial_state(len(miss)), self.pay * (1 - miss), ends


@pytest.mark.parametrize("name", ONLINE)
@pytest.mark.parametrize(("ends", "worth"), [(True, 1), (False, 2)])
def test_it_bootstraps_through_truncation_and_stops_at_termination(name, ends, worth):
    env = Aim(ends=ends, discrete=name == "dqn")
    cold = {"alpha": 1e-3} if name in ("sac", "redq") else {}
    options = {
        "gamma": 0.5,
        "warmup_steps": 512,
        "steps_per_update": 4,
        "batch_size": 64,
        "learning_rate": 5e-3,
    }
    run = train(name, env, 2048, **options, **cold)
    data = rollout(env, run.actor, 4, greedy=True).reshape(-1)
    if name == "dqn":
        q = run.actor.distribution(data)["action"].values.amax(-1)
    else:
        q = run.critic(run.actor.inputs(data), data["action"])
    assert data["next", "reward"].mean() > 0.9
    assert q.mean().item() == pytest.approx(worth, abs=0.35)


@pytest.mark.parametrize("name", ONLINE[1:])
def test_the_units_of_actions_and_rewards_change_nothing(name):
    def curve(low, high, pay):
        run = train(name, Aim(low, high, pay), 1024, **SMALL)
        return np.array(run.curves["return"]) / pay

    for units in [(-0.01, 0.01, 1), (100, 300, 1000)]:
        np.testing.assert_allclose(curve(*units), curve(-1, 1, 1), atol=2e-3)


def rows(learner, steps):
    """Fold steps, each of which is a window by itself."""
    valid = torch.ones(len(steps), 1, dtype=torch.bool)
    return learner.fold(steps[:, None].set("valid", valid))


def fix(network, values):
    """Make a Q actor's body give these values everywhere."""
    layer = network.parts[0]
    layer.unit.fill_(1), layer.layer.weight.data.zero_()
    layer.layer.bias.data.copy_(torch.tensor(values))


def test_masked_dqn_ignores_the_best_action_where_it_is_illegal():
    run = (dqn := trainer("dqn", GridWorld(8), 128, gamma=0.5, **SMALL)).train()
    (
        fix(run.actor.network, [9.0, 5, 1, 0]),
        fix(dqn.target_actor.network, [100.0, 10, 20, 30]),
    )
    after = {
        "observation": [0, 0, 0],
        "reward": [1.0, 1.0, 1.0],
        "terminated": [False, False, True],
        "done": [False, False, True],
        "action_mask": torch.tensor([[1, 1, 1, 1], [0, 1, 1, 1], [0, 0, 0, 0]]).bool(),
    }
    batch = TensorDict(
        {"observation": [0, 0, 0], "action": [0, 1, 2], "next": after}, [3]
    )
    _, q, target = dqn.loss(rows(dqn, batch))
    assert q.tolist() == [9, 5, 1] and target.tolist() == [51, 6, 1]


def test_dqn_never_takes_an_illegal_action():
    held = train("dqn", GymEnv("Taxi-v4", 8), 512, **SMALL).buffer[:]
    assert held["action_mask"].gather(1, held["action"][:, None]).all()


def test_epsilon_greedy_by_hand():
    policy = EpsilonGreedy(torch.tensor([-1e9, -7.0, -5.0]), torch.tensor(0.2))
    assert policy.probs.tolist() == pytest.approx([0, 0.1, 0.9]) and policy.mode == 2


def test_a_deterministic_actor_explores_by_noise_in_proportion_to_its_range():
    env = strict(None, Box(10, 30, (1,)), num_envs=50)
    actor = make_actor(env, head="deterministic", seed=0)
    assert rollout(env, actor, 20)["action"].std() == pytest.approx(1, abs=0.1)
    assert (rollout(env, actor, 2, greedy=True)["action"] - 20).abs().max() < 0.5


def opinions(critic, values):
    critic.unit.fill_(1), critic.weights[-1].data.zero_()
    critic.biases[-1].data.copy_(torch.tensor(values).view(-1, 1, 1))


@pytest.mark.parametrize(
    ("name", "values", "targets", "gain"),
    [
        ("ddpg", [4.0], {4}, 4),
        ("td3", [4.0, 2.0], {2}, 4),
        ("sac", [4.0, 2.0], {2}, 2),
        ("redq", [1.0, 2.0, 6.0], {1, 2}, 3),
    ],
)
def test_which_critics_each_method_listens_to(name, values, targets, gain):
    method = trainer(name, Pendulum(8), 128, critics=len(values), **SMALL)
    run = method.train()
    opinions(run.critic, values), opinions(method.target_critic, values)
    if name in ("sac", "redq"):
        method.log_alpha.data.fill_(-50)
    batch = run.buffer.sample(4)
    found = {method.next_value(batch["next"])[0].item() for _ in range(60)}
    assert found == targets
    # The temperature's loss does not depend on the critics, so a difference drops it.
    losses = []
    for said in ([0.0] * len(values), values):
        opinions(run.critic, said), torch.manual_seed(0)
        losses.append(method.actor_loss(batch).item())
    assert losses[1] - losses[0] == pytest.approx(-gain, abs=1e-4)


def test_sacs_target_pays_for_entropy():
    run = (sac := trainer("sac", Pendulum(8), 128, **SMALL)).train()
    opinions(sac.target_critic, [4.0, 2.0])
    sac.log_alpha.data.fill_(math.log(0.5))
    after = run.buffer.sample(20_000)["next"]
    wanted = 2 + 0.5 * run.actor.distribution(after).entropy().mean().item()
    assert sac.next_value(after).mean().item() == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize("name", ONLINE)
def test_a_resumed_run_equals_one_that_never_stopped(name, tmp_path):
    options = SMALL | {"capacity": 300, "prioritized": name in ("dqn", "sac")}
    whole = train(name, task(name), 768, **options)
    train(
        name, task(name), 768, pause_at=384, checkpoint=tmp_path / "run.pt", **options
    )
    rest = train(name, task(name), 768, resume=tmp_path / "run.pt")
    assert rest.updates == 24
    for found, wanted in [
        (learned(rest), learned(whole)),
        (rest.buffer[:].to_dict(), whole.buffer[:].to_dict()),
    ]:
        torch.testing.assert_close(found, wanted, atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["dqn", "td3", "sac"])
def test_the_stored_samples_of_version_1_load_and_resume(name):
    path = DATA / f"checkpoint-v1-{name}.pt"
    run = train(name, task(name), 256, resume=path, width=8)
    assert run.steps == len(run.buffer) == 256 and run.curves["steps"] == [128, 256]
    assert not same_weights(
        run.actor, load_actor(train(name, task(name), 8, width=8).actor, path)
    )


@pytest.mark.parametrize("name", ["dqn", "td3"])
def test_what_it_trains_exports(name, tmp_path):
    env = task(name)
    actor = train(name, env, 512, **SMALL).actor
    export_policy(actor, env, tmp_path / "policy.onnx")
    data = rollout(env, actor, 10, greedy=True).reshape(-1)
    found = load_policy(tmp_path / "policy.onnx")(data["observation"].numpy())
    np.testing.assert_allclose(found, data["action"].numpy(), atol=1e-5)


@pytest.mark.parametrize("name", ["dqn", "td3", "redq"])
def test_any_observation_and_no_tensor_on_the_default_device(name):
    space = Discrete(3) if name == "dqn" else Box(0, 1, (2, 2))
    for seen in (NESTED, Box(0, 255, (8, 8, 3), np.uint8)):
        with torch.device("meta"):
            run = train(name, strict(seen, space, 8), 256, prioritized=True, **SMALL)
        assert run.updates == 8 and np.isfinite(run.curves["q"]).all()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ONLINE)
def test_on_a_gpu(name):
    run = train(name, task(name), 512, prioritized=True, **SMALL)
    assert run.buffer[:]["action"].is_cuda and np.isfinite(run.curves["q"]).all()


@pytest.mark.parametrize(
    ("message", "name", "env", "options"),
    [
        ("head='q'", "dqn", CartPole, {}),
        ("head='deterministic'", "td3", Pendulum, {}),
        ("head='probabilistic'", "sac", Pendulum, {"head": "deterministic"}),
        ("head='probabilistic'", "ppo", CartPole, {"head": "q"}),
        ("must be bounded", "sac", lambda: strict(None, Box(0, np.inf)), {}),
        ("one Discrete", "dqn", Pendulum, {"head": "q"}),
        ("one bounded Box", "ddpg", CartPole, {"head": "deterministic"}),
    ],
)
def test_the_wrong_kind_of_actor_is_refused(message, name, env, options):
    with pytest.raises(ValueError, match=message):
        train(name, env(), 100, make_actor(env(), **options))


def test_one_algorithm_does_not_resume_another():
    with pytest.raises(ValueError, match="run of SAC"):
        train("redq", Pendulum(8), 256, resume=DATA / "checkpoint-v1-sac.pt")


def mostly_wrong(env):
    """A dataset in which one action in four is right."""

    def policy(data):
        point = data["observation"]
        sign = torch.where(torch.rand_like(point) < 0.25, 1, -1)
        if isinstance(env.action_space, Discrete):
            return (sign * point > 0)[:, 0].long()
        return (sign * point + 0.1 * torch.randn_like(point)).clamp(-1, 1)

    buffer = ReplayBuffer(4000)
    buffer.extend(rollout(env, policy, 125))
    return buffer


@pytest.mark.parametrize("discrete", [True, False])
def test_cql_and_iql_beat_cloning_on_mixed_data(discrete):
    env = Aim(discrete=discrete)
    buffer, scores = mostly_wrong(env), {}
    for name in ("bc", "cql", "iql"):
        actor = make_actor(
            env, head="q" if discrete and name == "cql" else "probabilistic", seed=0
        )
        getattr(training, f"train_{name}")(
            buffer, actor, 300, seed=0, progress=False, batch_size=64
        )
        scores[name] = evaluate(env, actor, 320).mean()
    assert scores["bc"] < 0.7 and min(scores["cql"], scores["iql"]) > 0.9


def test_iql_by_hand():
    env = Aim(discrete=True, ends=False)
    options = {"gamma": 0.5, "expectile": 0.8, "sharpness": 0.5, "learning_rate": 0}
    iql = IQL(
        buffer := mostly_wrong(env), make_actor(env), 1, progress=False, **options
    )
    run = iql.train()
    opinions(run.critic, [1.0, 5.0]), opinions(iql.target_critic, [4.0, 6.0])
    iql.value.scale.mean.fill_(2), iql.value.scale.std.zero_()
    batch = buffer[:1].set(("next", "reward"), torch.ones(1))
    copying = -math.e * run.actor.log_prob(batch).item()
    assert iql.loss(rows(iql, batch))[0].item() == pytest.approx(
        3.2 + (1 + 9) / 2 + copying
    )


@pytest.mark.parametrize("name", ["bc", "cql", "iql"])
def test_offline_runs_resume_exactly(name, tmp_path):
    env, trainer = Aim(), getattr(training, f"train_{name}")
    buffer, options = mostly_wrong(env), {"seed": 0, "progress": False, "batch_size": 8}
    with torch.device("meta"):
        whole = trainer(buffer, make_actor(env, seed=0), 60, **options)
    trainer(buffer, make_actor(env, seed=0), 60, pause_at=50, **options).save(
        tmp_path / "r.pt"
    )
    rest = trainer(
        buffer, make_actor(env), 60, resume=tmp_path / "r.pt", progress=False
    )
    assert same_weights(whole.actor, rest.actor)


def test_discrete_cql_by_hand_leaves_illegal_actions_out():
    (buffer := ReplayBuffer(8)).extend(rollout(world := GridWorld(8), steps=1))
    actor = make_actor(world, head="q")
    (cql := CQL(buffer, actor, 1, conservatism=100, progress=False)).train()
    fix(actor.network, [0.1 * math.log(3), 0.0, 50.0, 50.0])
    batch = buffer[:1].update(
        {"action": [1], "action_mask": [[True, True, False, False]]}
    )
    batch = rows(cql, batch)
    total, cql.conservatism = cql.loss(batch)[0], 0
    penalty = total - cql.loss(batch)[0]
    assert penalty.item() == pytest.approx(math.log(4), abs=1e-3)


@pytest.mark.parametrize(("budget", "updates"), [(512, 4), (4096, 8), (5120, 16)])
def test_only_the_end_of_a_long_warm_up_earns_updates(budget, updates):
    settings = {"warmup_steps": 4096, "steps_per_update": 128}
    assert train("sac", Pendulum(64), budget, **settings).updates == updates
