"""Losses.

The loss and backward pass for a batch of 256, as the median of 15 rounds of 10. Both
sides have two ReLU layers of 64 in each network and the same number of critics, and
compute the actor's loss at every call. The discrete rows use CartPole, and the others
Pendulum. Ours also normalise their inputs. Advantages are computed beforehand.
"""

import warnings

import torch
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl import modules, objectives
from torchrl.data import Bounded, Categorical

from benchmarks.timing import side_by_side, versus
from rlbook import losses
from rlbook.actors import Critic, make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, Pendulum
from rlbook.replay import ReplayBuffer
from rlbook.training import BC, CQL, DDPG, DQN, IQL, REDQ, SAC, TD3

PACKAGES = ["torchrl"]
TORQUE = Bounded(-2, 2, (1,))


def mlp(inputs, outputs):
    return modules.MLP(inputs, outputs, num_cells=[64, 64], activation_class=nn.ReLU)


class LocAndScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.log_scale = mlp(3, 1), nn.Parameter(torch.zeros(1))

    def forward(self, observation):
        loc = self.body(observation)
        return loc, self.log_scale.exp().expand_as(loc)


def soft_actor():
    return modules.ProbabilisticActor(
        TensorDictModule(LocAndScale(), ["observation"], ["loc", "scale"]),
        ["loc", "scale"],
        spec=TORQUE,
        distribution_class=modules.TanhNormal,
        distribution_kwargs={"low": -2.0, "high": 2.0},
        return_log_prob=True,
    )


def choosing_actor():
    network = TensorDictModule(mlp(4, 2), ["observation"], ["logits"])
    options = {"distribution_class": torch.distributions.Categorical}
    return modules.ProbabilisticActor(
        network, ["logits"], return_log_prob=True, **options
    )


def plain_actor():
    return modules.Actor(nn.Sequential(mlp(3, 1), nn.Tanh()), spec=TORQUE)


def q_actor():
    return modules.QValueActor(mlp(4, 2), spec=Categorical(2))


def q_critic():
    return modules.ValueOperator(mlp(4, 1), ["observation", "action"])


def peers():
    """Return TorchRL's loss modules, set to do the work that ours do."""
    squared, choice = {"loss_function": "l2"}, {"action_space": "categorical"}
    on_policy = {"loss_critic_type": "l2"}

    def pair():
        return choosing_actor(), modules.ValueOperator(mlp(4, 1))

    value = modules.ValueOperator(mlp(3, 1))
    return {
        "REINFORCE, with a baseline": objectives.ReinforceLoss(*pair(), **on_policy),
        "A2C": objectives.A2CLoss(*pair(), **on_policy),
        "PPO": objectives.ClipPPOLoss(*pair(), **on_policy),
        "DQN": objectives.DQNLoss(q_actor(), double_dqn=True, **choice),
        "DDPG": objectives.DDPGLoss(plain_actor(), q_critic(), delay_actor=True),
        "TD3": objectives.TD3Loss(plain_actor(), q_critic(), bounds=(-2, 2), **squared),
        "SAC": objectives.SACLoss(soft_actor(), q_critic(), **squared),
        "REDQ": objectives.REDQLoss(soft_actor(), q_critic(), **squared),
        "Cloning": objectives.BCLoss(soft_actor()),
        "CQL, discrete": objectives.DiscreteCQLLoss(q_actor(), **choice),
        "CQL": objectives.CQLLoss(soft_actor(), q_critic(), num_random=4, **squared),
        "IQL": objectives.IQLLoss(soft_actor(), q_critic(), value, **squared),
    }


def batch_of(env):
    data = rollout(env, make_actor(env), steps=8).reshape(-1)
    return data.update({"advantage": torch.randn(256), "target": torch.randn(256)})


def ours():
    """Return each algorithm's loss as a function, with its batch."""
    carts, arms = CartPole(32, seed=0), Pendulum(32, seed=0)
    discrete, box = batch_of(carts), batch_of(arms)
    critic = Critic(actor := make_actor(carts))

    def on_policy(name):
        policy, value = actor.distribution(discrete), critic(discrete)
        log_prob, advantage = policy.log_prob(discrete), discrete["advantage"]
        if name == "A2C":
            return (
                losses.a2c_loss(log_prob, value, discrete["target"])
                - 0.01 * policy.entropy().mean()
            )
        loss = losses.value_loss(value, discrete["target"])
        if name == "PPO":
            loss = loss + losses.ppo_loss(log_prob, discrete["log_prob"], advantage)
            return loss - 0.01 * policy.entropy().mean()
        return loss + losses.reinforce_loss(log_prob, advantage)

    def learner(kind, head="probabilistic", **settings):
        env, batch = (carts, discrete) if head == "q" else (arms, box)
        source = env
        if kind in (BC, CQL, IQL):
            (source := ReplayBuffer(256)).extend(batch)
        actor = make_actor(env, head=head, layer_norm=False)
        settings |= (
            {} if kind in (DQN, BC) else {"layer_norm": False, "critic_width": 64}
        )
        (trainer := kind(source, actor, 1, progress=False, **settings)).train()
        valid = torch.ones(256, 1, dtype=torch.bool)
        rows = trainer.fold(batch[:, None].set("valid", valid))
        if kind is BC:
            return (lambda: trainer.loss(rows)), batch
        if hasattr(trainer, "actor_loss") and head != "q":
            return (lambda: trainer.loss(rows)[0] + trainer.actor_loss(rows)), batch
        return (lambda: trainer.loss(rows)[0]), batch

    names = ["REINFORCE, with a baseline", "A2C", "PPO"]
    return {name: (lambda name=name: on_policy(name), discrete) for name in names} | {
        "DQN": learner(DQN, "q"),
        "DDPG": learner(DDPG, "deterministic"),
        "TD3": learner(TD3, "deterministic", actor_every=1),
        "SAC": learner(SAC, actor_every=1),
        "REDQ": learner(REDQ, actor_every=1),
        "Cloning": learner(BC),
        "CQL, discrete": learner(CQL, "q"),
        "CQL": learner(CQL),
        "IQL": learner(IQL),
    }


def in_torchrls_layout(batch):
    batch = batch.exclude("raw_action", "is_init").clone()
    batch.rename_key_("log_prob", "action_log_prob").rename_key_(
        "target", "value_target"
    )
    paid = [("next", key) for key in ("reward", "done", "terminated", "truncated")]
    return batch.update(
        {key: batch[key][:, None] for key in [*paid, "advantage", "value_target"]}
    )


def compare(name, loss, batch, peer):
    theirs = in_torchrls_layout(batch)

    def peer_step():
        parts = peer(theirs.copy())
        sum(x for key, x in parts.items() if key.startswith("loss")).backward()

    mine, other = side_by_side(lambda: loss().backward(), peer_step, calls=10)
    return versus(name, mine, "TorchRL", other, 1.5)


def run():
    # TorchRL warns at every call that no target updater is attached.
    warnings.filterwarnings("ignore", "No target network updater")
    others = peers()
    return [compare(name, *mine, others[name]) for name, mine in ours().items()]
