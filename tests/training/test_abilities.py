"""Each ability of the learners from replay, beside a control that lacks it."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import Everything, strict
from matplotlib import pyplot
from tensordict import TensorDict
from torch import nn
from training.tasks import Cue, Menu, Reach, Stock, Throw, logged

from rlbook.actors import Actor, Categorical, QCritic, make_actor
from rlbook.collect import evaluate, rollout
from rlbook.envs import CartPole, Pendulum, Spaces
from rlbook.export import export_policy, load_policy
from rlbook.replay import ReplayBuffer
from rlbook.training import BC, CQL, DQN, IQL, PPO, SAC, TD3

QUIET = {"seed": 0, "progress": False}
BRIEF = QUIET | {"steps_per_update": 6}
HEADS = {DQN: "q", TD3: "deterministic"}


def actor_for(kind, env, **options):
    options = {"head": HEADS.get(kind, "probabilistic"), "width": 32} | options
    return make_actor(env, seed=0, **options)


def score(env, actor):
    return evaluate(env, actor, 256, seed=1).mean().item()


@pytest.mark.parametrize(
    ("kind", "continuous", "memory"),
    [(DQN, False, "gru"), (SAC, True, "gru"), (SAC, False, "lstm"), (TD3, True, "gru")],
)
def test_memory_solves_a_task_that_needs_it_and_exports(
    kind, continuous, memory, tmp_path
):
    env = Cue(continuous)
    actors = [actor_for(kind, env, memory=x) for x in (None, memory)]
    for actor in actors:
        kind(env, actor, 2500, window=5, **BRIEF).train()
    assert score(env, actors[0]) < 0.2 and score(env, actors[1]) > 0.9
    if memory == "gru" and kind is not TD3:
        export_policy(actors[1], env, tmp_path / "policy.onnx")
        policy = load_policy(tmp_path / "policy.onnx")
        for sign in (-1, 1):
            said = [
                policy.act(np.float32([sign * (t == 0), t / 5]), t == 0)
                for t in range(5)
            ]
            assert (said[-1] > 0) == (sign > 0)


@pytest.mark.parametrize("kind", [BC, IQL, CQL])
def test_memory_is_learned_from_logged_episodes(kind):
    env = Cue()
    noise = 0 if kind is BC else 0.5

    def teacher(data):
        return ((env.state[:, 0] > 0) ^ (torch.rand(32) < noise)).long()

    torch.manual_seed(0)
    logs, head = logged(env, teacher, 50), "q" if kind is CQL else "probabilistic"
    for memory, (low, high) in {None: (-0.2, 0.2), "gru": (0.9, 1)}.items():
        actor = actor_for(kind, env, memory=memory, head=head)
        kind(logs, actor, 120, window=5, **QUIET).train()
        assert low <= score(env, actor) <= high


@pytest.mark.parametrize(
    ("env", "steps"), [(Menu(32), 3000), (Throw(32), 6000)], ids=str
)
def test_sac_learns_masked_and_mixed_actions(env, steps):
    assert (
        score(env, SAC(env, actor_for(SAC, env), steps, **BRIEF).train().actor) > 0.85
    )

    class Blind(SAC):
        """No gradient reaches the discrete choices."""

        def setup(self):
            super().setup()
            self._is_continuous = True

    assert (
        score(env, Blind(env, actor_for(SAC, env), steps // 2, **BRIEF).train().actor)
        < 0.7
    )


def test_discrete_sacs_gradient_is_that_of_the_exact_expectation():
    sac = SAC(env := Menu(8), actor_for(SAC, env), 64, alpha=0.3, **QUIET)
    steps, weight = sac.train().buffer[:], sac.actor.network.parts[0].layer.weight
    inputs, policy = sac.actor.inputs(steps), sac.actor.distribution(steps)["action"]
    q = torch.stack(
        [sac.critic(inputs, torch.full((64,), a)).amin(0) for a in range(4)], 1
    )
    exact = (policy.probs * (0.3 * policy.logits - q.detach())).sum(1).mean() / sac.unit
    gradients = [torch.autograd.grad(x, weight) for x in (sac.actor_loss(steps), exact)]
    torch.testing.assert_close(*gradients)
    assert sac.actor.distribution(steps).target_entropy() == pytest.approx(
        np.log(3) / 4
    )


def test_sac_takes_masks_memory_and_nesting_at_once_and_a_last_mask_of_nothing():
    class Stuck(SAC):
        def store(self, data):
            data["next", "action_mask", "pick"][data["next", "terminated"]] = False
            super().store(data)

    actor = actor_for(SAC, env := Everything(8), memory="gru")
    with torch.device("meta"):
        run = Stuck(
            env,
            actor,
            256,
            warmup_steps=128,
            steps_per_update=16,
            prioritized=True,
            **QUIET,
        ).train()
    assert run.updates == 16 and np.isfinite(run.curves["q"]).all()


def test_bc_clones_an_action_in_several_parts():
    env = Throw(64, seed=0)
    for policy, (low, high) in [
        (lambda x: env.best(x["observation"]), (0.9, 1)),
        (None, (-1, 0.5)),
    ]:
        run = BC(logged(env, policy, 16), actor_for(BC, env), 200, **QUIET).train()
        assert low < score(env, run.actor) <= high


class Unwinding(nn.Module):
    """Reads an angle that is wound up too many times for dense layers to learn."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(1, 32)

    def forward(self, observation):
        return self.layer(observation["angle"].sin()).relu()


class Wound(Cue):
    observation_space = Dict(angle=Box(-1000, 1000, (1,)))

    def initial_state(self, count):
        return {"angle": self.uniform(-1000, 1000, (count, 1))}

    def observe(self, state):
        return state

    def transition(self, state, action):
        said = action[:, 0] if action.is_floating_point() else 2 * action - 1
        return state, said * state["angle"][:, 0].sin().sign(), said < 2


@pytest.mark.parametrize("kind", [DQN, SAC, TD3, BC, IQL, CQL])
def test_every_learner_and_its_critics_use_an_own_encoder_of_a_dict(kind):
    def trained(copies=True, **options):
        torch.manual_seed(0)
        actor = actor_for(kind, env, encoder=Unwinding(), normalize=False)
        if not copies:
            options["critic"] = QCritic(actor, copy_encoder=False)
        if kind in (DQN, SAC, TD3):
            options |= {"steps_per_update": 4, "batch_size": 64}
            return kind(env, actor, 2000, **options, **QUIET).train().actor
        expert = (
            (lambda x: x["observation", "angle"].sin().sign()) if kind is BC else None
        )
        return (
            kind(logged(env, expert, 60), actor, 120, **options, **QUIET).train().actor
        )

    env = Wound(continuous=kind is not DQN)
    assert score(env, trained()) > 0.7
    if kind in (SAC, TD3):  # The actor learns only what its critics can see.
        assert score(env, trained(copies=False)) < 0.3


class Scorer(nn.Linear):
    def forward(self, observation):
        return {"action": {"logits": super().forward(observation["items"])[..., 0]}}


def test_an_item_is_the_same_input_in_any_slot_and_padding_is_not_counted():
    space = Dict(items=Box(0, 99, (3, 2)), age=Box(0, 99, (3,)), real=Box(0, 1, (3,)))
    actor = Actor(Spaces(space, Discrete(3)), Scorer(2, 1), {"action": Categorical})
    items = torch.tensor([[[1.0, 10], [3, 30], [0, 0]], [[3, 30], [1, 10], [0, 0]]])
    shown = {"items": items, "age": items[..., 0], "real": items[..., 0].sign()}
    actor.normalizer.update(
        TensorDict({k: x.repeat_interleave(2, 0) for k, x in shown.items()})
    )
    found = actor.normalizer(shown)
    assert found["items"][:, :2].tolist() == [[[-1, -1], [1, 1]], [[1, 1], [-1, -1]]]
    assert found["age"][:, :2].tolist() == [[-1, 1], [1, -1]]
    assert torch.equal(found["real"], shown["real"])


def test_the_attention_recipes_actor_ignores_order_and_padding(monkeypatch):
    monkeypatch.setattr(pyplot, "show", pyplot.close)
    made = runpy.run_path(Path(__file__).parents[2] / "book/recipes/attend_to_a_set.py")
    shown, order = made["Offers"](20).reset(), torch.randperm(20)
    shuffled = shown.apply(lambda x: x[:, order] if x.ndim > 1 else x)
    shuffled["observation", "x"][~shuffled["action_mask"]] = 7
    probs = [made["longer"].distribution(x)["action"].probs for x in (shown, shuffled)]
    torch.testing.assert_close(probs[0][:, order], probs[1])
    flat = make_actor(env := made["Offers"](6), seed=0)  # It reads them slot by slot.
    PPO(env, flat, 40_000, **QUIET).train()
    assert made["misses"]["6 slots"] < -0.7 * score(env, flat)


@pytest.mark.parametrize("n_step", [1, 5])
@pytest.mark.parametrize("memory", [None, "gru"])
def test_the_target_is_that_of_the_rewards_that_sample_gives(n_step, memory):
    class Relabelled(SAC):
        def sample(self):
            batch = super().sample()
            batch["next", "reward"] = batch["next", "paid"]
            return batch

        def collect(self):
            data = super().collect()
            return data.set(("next", "paid"), torch.ones(data.shape))

        def next_value(self, after):
            return torch.full(after.shape, 2.0)

        def regret(self, steps):
            return torch.zeros(steps.shape)

    actor = actor_for(SAC, env := Pendulum(8), memory=memory)
    (sac := Relabelled(env, actor, 64, n_step=n_step, gamma=0.5, **QUIET)).train()
    assert set(sac.target(sac.fold(sac.sample())).tolist()) == {2}  # 1 + 1/2 + … + 2/2ⁿ


class Hindsight(SAC):
    def sample(self):
        batch = super().sample()
        half, after = len(batch) // 2, batch["next"]
        for side in (batch, after):
            side["observation", "goal"][:half] = after["observation", "at"][:half, -1:]
        after["terminated"] = Reach.is_near(after["observation"])
        after["reward"] = after["terminated"].float() - 1
        return batch


@pytest.mark.parametrize(
    ("kind", "n_step", "low", "high"),
    [(Hindsight, 1, 0.9, 1), (Hindsight, 5, 0.9, 1), (SAC, 5, 0, 0.2)],
)
def test_hindsight_learns_a_sparse_task_at_any_n_step(kind, n_step, low, high):
    actor = make_actor(env := Reach(32), seed=0)
    options = BRIEF | {"n_step": n_step, "batch_size": 128}
    kind(env, actor, 14_000, **options).train()
    assert low <= (evaluate(env, actor, 256, seed=1) > -10).float().mean() <= high


def test_every_round_has_the_same_keys_from_the_warm_up_on():
    class Watched(SAC):
        def store(self, data):
            keys.append(set(data.keys(True, True)))
            super().store(data)

    actor, keys = actor_for(SAC, env := Pendulum(8), memory="gru"), []
    trainer = Watched(env, actor, 256, warmup_steps=8, steps_per_update=200, **QUIET)
    curves = [set(run.curves) for run in trainer]
    assert keys[0] == keys[-1] == set(trainer.buffer[:].keys(True, True))
    assert curves[0] == curves[-1] and trainer.run.updates == 1


def test_alpha_can_be_held():
    for alpha in (0.2, None):
        run = SAC(
            env := Pendulum(8),
            make_actor(env),
            256,
            alpha=alpha,
            warmup_steps=128,
            **QUIET,
        ).train()
        assert (run.curves["temperature"] == pytest.approx([0.2] * 2)) == bool(alpha)


def test_ppos_policy_loss_can_change_alone():
    class Contrary(PPO):
        def policy_loss(self, log_prob, batch):
            return super().policy_loss(
                log_prob, batch.copy().set("advantage", -batch["advantage"])
            )

    env = CartPole(32)
    runs = [
        kind(env, make_actor(env, seed=0), 10_000, **QUIET).train()
        for kind in (PPO, Contrary)
    ]
    assert score(env, runs[0].actor) > 60 and score(env, runs[1].actor) < 12
    assert runs[1].curves["explained_variance"][-1] > 0.2  # The critic still learns.


@pytest.fixture(scope="module")
def from_logs():
    """An IQL run that has seen only the spaces and some arrays."""
    torch.manual_seed(0)
    data = rollout(Stock(80, seed=0), Stock.clerk, 50)
    shown = torch.cat([data["observation"], data["next", "observation"][:, -1:]], 1)
    outcome = [
        data["next", key].numpy() for key in ("reward", "terminated", "truncated")
    ]
    spaces = Spaces(Stock.observation_space, Stock.action_space)
    logs = ReplayBuffer.from_arrays(
        spaces, shown.numpy(), data["action"].numpy(), *outcome
    )
    return logs, IQL(logs, make_actor(spaces, seed=0), 400, **QUIET).train()


@pytest.mark.parametrize("given", ["actor", "all", "control"])
def test_going_online_does_not_collapse(given, from_logs):
    logs, offline = from_logs
    actor, critic = copy.deepcopy((offline.actor, offline.critic))
    more = {"critic": critic, "dataset": logs} if given == "all" else {}
    if given == "control":
        actor.is_trained = False
    test_env, scores = Stock(64), []
    start = evaluate(test_env, actor, 64, seed=1).mean()
    for index, run in enumerate(SAC(Stock(16), actor, 6000, **more, **BRIEF)):
        if index % 4 == 0:
            scores.append(evaluate(test_env, run.actor, 64, seed=1).mean())
    assert (min(scores) > 1.05 * start) == (given != "control")
    assert (np.nanmin(run.curves["return"]) > 1.25 * start) == (given != "control")
    assert (run.critic is critic) == (given == "all") and len(logs) == 4000


def test_half_of_each_batch_is_logged_and_such_a_run_resumes_exactly(tmp_path):
    def make(**options):
        actor = actor_for(DQN, env := CartPole(8), memory="gru")
        return DQN(env, actor, 384, warmup_steps=128, window=4, **QUIET | options)

    logs = logged(env := CartPole(8, seed=0), make_actor(env, memory="lstm"), 8)
    logs._storage.columns["next", "reward"].fill_(3)
    whole = (trainer := make(dataset=logs)).train()
    assert trainer.sample()["next", "reward"].mean() == 2
    make(dataset=logs, pause_at=256, checkpoint=(path := tmp_path / "run.pt")).train()
    rest = make(dataset=logs, resume=path).train()
    torch.testing.assert_close(rest.actor.state_dict(), whole.actor.state_dict())
    with pytest.raises(ValueError, match="another dataset"):
        make(resume=path)


def steps_of(observation, action, **after):
    outcome = {
        "observation": observation,
        "reward": torch.ones(len(action)),
        "terminated": torch.arange(len(action)) % 3 == 2,
    }
    entries = {"observation": observation, "action": action, "next": outcome | after}
    (buffer := ReplayBuffer(len(action))).extend(TensorDict(entries, [len(action)]))
    return buffer


@pytest.mark.parametrize("kind", [BC, CQL, IQL])
def test_actions_outside_the_space_are_refused_with_their_range(kind):
    logs = steps_of(torch.zeros(3, 2), torch.tensor([[-3.0], [0.3], [3]]))
    with pytest.raises(ValueError, match=r"from -3 to 3, .* Box\(-1.0, 1.0"):
        kind(logs, make_actor(strict(None, Box(-1, 1, (1,)))), 1)


@pytest.mark.parametrize("kind", [CQL, IQL])
@pytest.mark.parametrize("dtype", [torch.int32, torch.uint8, torch.float64])
def test_a_datasets_dtypes_change_nothing(kind, dtype):
    def loss(action, **after):
        actor = actor_for(kind, strict(), head="q" if kind is CQL else "probabilistic")
        return (
            kind(
                steps_of(torch.zeros(9, 2), action, **after),
                actor,
                3,
                n_step=3,
                **QUIET,
            )
            .train()
            .curves["loss"]
        )

    action, ends = torch.arange(9) % 2, torch.arange(9) % 3 == 2
    odd = {"reward": torch.ones(9, dtype=dtype), "terminated": ends.to(dtype)}
    assert loss(action.to(dtype), **odd) == loss(action)


def test_a_clone_plays_in_the_envs_own_terms():
    env = Spaces(Discrete(2, start=5), Discrete(3, start=1))
    logs = ReplayBuffer.from_arrays(env, [5, 6], [1, 2], [0, 0], [1, 1], [0, 0])
    actor = BC(logs, make_actor(env, seed=0), 50, **QUIET).train().actor
    assert [actor.act(5), actor.act(6)] == [1, 2]


def test_actions_on_a_bound_do_not_spoil_the_cloning_of_the_others():
    x = torch.linspace(-1, 1, 2000)[:, None]
    spaces = Spaces(Box(-1, 1, (1,)), Box(-1, 1, (1,)))
    actor = (
        BC(steps_of(x, (2 * x).clamp(-1, 1)), make_actor(spaces, seed=0), 1500, **QUIET)
        .train()
        .actor
    )
    inner = TensorDict({"observation": x[x.abs() < 0.5][:, None]}, [1000])
    for greedy, most in [(True, 0.01), (False, 0.1)]:
        played = actor(inner.clone(), greedy=greedy)["action"]
        assert (played - 2 * inner["observation"]).abs().mean() < most


def test_too_many_options_for_one_hot_rows_are_named():
    actor = make_actor(Spaces(Discrete(10**6), Discrete(2)), width=1)
    with pytest.raises(MemoryError, match="one_hot=False"):
        actor(TensorDict({"observation": torch.zeros(2048).long()}, [2048]))
