"""At equal settings.

Each side trains in 32 copies of the same Gymnasium env, with our default widths, rates,
batches and numbers of updates. The peers have no coloured warm-up, and
Stable-Baselines3 cannot delay SAC's actor, so here nobody does either. Scaling of
inputs and rewards remains ours alone. Speed is the median over five seeds.
A seed fails if its greedy policy ends below the mark, over 100 episodes. SBX is
Stable-Baselines3 in JAX. The time that it spends compiling is shown apart, and left out
of its speed.

The marks are 475 for CartPole after 102,400 steps, and -200 for Pendulum after 20,480.
With the same env and the same updates, there is little left to save. Of our time, the
env and the updates take about three quarters for PPO, and over four fifths for SAC.
"""

from statistics import median
from time import perf_counter

import jax
import sbx
import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

from benchmarks import race
from benchmarks.store import stored
from rlbook import training
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv

PACKAGES = ["stable-baselines3", "sbx-rl", "jax", "gymnasium"]
ENVS, PEERS = 32, {"SB3": stable_baselines3, "SBX": sbx}
# The env, the mark, the steps, and the ratio to aim for.
TASKS = {
    "PPO": ("CartPole-v1", 475, 102_400, 2),
    "SAC": ("Pendulum-v1", -200, 20_480, 1.5),
}
PLAIN = {"actor_every": 1, "warmup_hold": 1, "layer_norm": False, "recency": 0}
SMALL = {"critic_width": 64, "steps_per_update": 16, "learning_rate": 5e-3, "tau": 0.05}
OURS = {"PPO": {}, "SAC": PLAIN | SMALL | {"n_step": 5}}
THEIRS = {
    "PPO": {
        "n_steps": 2048 // ENVS,
        "batch_size": 512,
        "n_epochs": 4,
        "learning_rate": lambda left: 3e-3 * left,
        "gamma": 0.995,
        "ent_coef": 0.01,
        "max_grad_norm": 1.0,
    },
    "SAC": {
        "learning_rate": lambda left: 5e-3 * min(1, 2 * left),
        "batch_size": 128,
        "buffer_size": 100_000,
        "learning_starts": 2048,
        "tau": 0.05,
        "n_steps": 5,
        "train_freq": 128 // ENVS,
        "gradient_steps": 8,
    },
}


def train(side, algorithm, name, steps, seed):
    if side == "rlbook":
        actor = make_actor(env := GymEnv(name, ENVS), seed=seed)
        options = OURS[algorithm] | {"seed": seed, "progress": False}
        return getattr(training, algorithm)(env, actor, steps, **options).train().actor
    relu = nn.ReLU if side == "SB3" else jax.nn.relu
    options = THEIRS[algorithm] | {"seed": seed}
    options["policy_kwargs"] = {"net_arch": [64, 64], "activation_fn": relu}
    kind, env = getattr(PEERS[side], algorithm), make_vec_env(name, ENVS, seed)
    return race.as_policy(kind("MlpPolicy", env, **options).learn(steps))


def covered(spans):
    """Return the time within any of the spans. JAX reports some inside others."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


@stored
def attempt(side, algorithm, seed):
    name, _, steps, _ = TASKS[algorithm]
    race.warm_up()
    spans = []

    def note(event, start, end, **_):
        if event.startswith("/jax/core/compile"):
            spans.append((start, end))

    jax.monitoring.register_event_time_span_listener(note)
    start = perf_counter()
    policy = train(side, algorithm, name, steps, seed)
    seconds, compiled = perf_counter() - start, covered(spans)
    jax.monitoring.unregister_event_time_span_listener(note)
    score = evaluate(GymEnv(name, 100, seed=1000), policy).mean().item()
    return {"speed": steps / (seconds - compiled), "compile": compiled, "score": score}


def rows(algorithm):
    name, mark, _, aim = TASKS[algorithm]
    found = {side: [] for side in ["rlbook", *PEERS]}
    for seed in race.SEEDS:  # They take turns, to share noise.
        for side, results in found.items():
            results.append(attempt(side, algorithm, seed))
    speeds = {side: median(x["speed"] for x in found[side]) for side in found}
    for side, results in found.items():
        ratio = speeds["rlbook"] / speeds[side]
        compiled = median(x["compile"] for x in results)
        yield {
            "Work": f"{algorithm}, {name}",
            "Library": side,
            "Steps a second": f"{round(speeds[side], -1):,.0f}",
            "Compiling": f"{compiled:.0f} s" * (side == "SBX"),
            "Failed seeds": str(sum(x["score"] < mark for x in results)),
            "Ratio": f"{ratio:.1f}×" * (side != "rlbook"),
            "Aim": (f"{aim}×" + ", missed" * (ratio < aim)) * (side == "SB3"),
        }


def run():
    return [row for algorithm in TASKS for row in rows(algorithm)]
