"""At equal settings.

Each side trains in 32 copies of the same Gymnasium env, with our default widths, rates,
batches and numbers of updates. The peers have no coloured warm-up or normalised
critics, and Stable-Baselines3 cannot delay SAC's actor, so here nobody does. Scaling of
inputs and rewards remains ours alone. SBX is Stable-Baselines3 in JAX. Speed is the
median over three seeds, and leaves out compiling. That is shown apart: for us, in a
new process with an empty cache and then with a full one. A seed fails if its greedy
policy ends below the mark over 100 episodes: 475 for CartPole after 102,400 steps, and
-200 for Pendulum after 8,192.

The env takes two fifths of our compiled PPO's time, and acting in it a quarter. Matrix
products take most of our compiled SAC's.
"""

import os
import sys
from statistics import median
from subprocess import check_output
from tempfile import TemporaryDirectory
from time import perf_counter

import jax
import numpy as np
import sbx
import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

from benchmarks import race
from benchmarks.timing import study, three_figures
from rlbook import training
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv

PACKAGES = ["stable-baselines3", "sbx-rl", "jax", "gymnasium"]
ENVS, SEEDS, PEERS = 32, range(3), {"SB3": stable_baselines3, "SBX": sbx}
# The env, the mark and the steps.
TASKS = {"PPO": ("CartPole-v1", 475, 102_400), "SAC": ("Pendulum-v1", -200, 8192)}
AIMS = {"PPO": {"compiled": 2}, "SAC": {"eager": 1.8, "compiled": 3.5}}
PLAIN = {"actor_every": 1, "warmup_hold": 1, "layer_norm": False, "recency": 0}
OURS = {"PPO": {}, "SAC": PLAIN | {"warmup_steps": 128}}
WIDTHS = {"PPO": [64, 64], "SAC": {"pi": [64, 64], "qf": [128, 128]}}
FIRST_ROUNDS = """
import torch
from rlbook.actors import make_actor
from rlbook.envs import GymEnv
from rlbook.training import {0}
torch.set_num_threads(1)
env = GymEnv("{1}", 32)
rounds = iter({0}(env, make_actor(env), 10**6, compile=True, progress=False, **{2}))
first, both = (next(rounds).curves["seconds"][-1] for _ in range(2))
print(first - (both - first))
"""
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
        "learning_rate": lambda left: 2e-3 * left,
        "batch_size": 256,
        "buffer_size": 100_000,
        "learning_starts": 127,
        "tau": 0.1,
        "train_freq": 128 // ENVS,
        "gradient_steps": 64,
    },
}


def train(side, algorithm, seed):
    """Return a greedy policy, and how long ours took to compile."""
    name, _, steps = TASKS[algorithm]
    if side not in PEERS:
        actor = make_actor(env := GymEnv(name, ENVS), seed=seed)
        options = {"seed": seed, "progress": False, "compile": side == "compiled"}
        kind = getattr(training, algorithm)
        run = kind(env, actor, steps, **options, **OURS[algorithm]).train()
        first, *others = np.diff([0, *run.curves["seconds"]])
        return actor, first - median(others) if side == "compiled" else 0
    relu = nn.ReLU if side == "SB3" else jax.nn.relu
    options = THEIRS[algorithm] | {"seed": seed}
    options["policy_kwargs"] = {"net_arch": WIDTHS[algorithm], "activation_fn": relu}
    kind, env = getattr(PEERS[side], algorithm), make_vec_env(name, ENVS, seed)
    return race.as_policy(kind("MlpPolicy", env, **options).learn(steps)), 0


def cold_and_cached(algorithm):
    program = FIRST_ROUNDS.format(algorithm, TASKS[algorithm][0], OURS[algorithm])
    with TemporaryDirectory() as cache:
        variables = os.environ | {"TMPDIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        command = [sys.executable, "-c", program]
        return [float(check_output(command, env=variables)) for _ in range(2)]


def covered(spans):
    """Return the time within any of the spans. JAX reports some inside others."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def attempt(side, algorithm, seed):
    name, _, steps = TASKS[algorithm]
    race.warm_up()
    spans = []

    def note(event, start, end, **_):
        if event.startswith("/jax/core/compile"):
            spans.append((start, end))

    jax.monitoring.register_event_time_span_listener(note)
    start = perf_counter()
    policy, compiled = train(side, algorithm, seed)
    seconds, compiled = perf_counter() - start, compiled + covered(spans)
    jax.monitoring.unregister_event_time_span_listener(note)
    score = evaluate(GymEnv(name, 100, seed=1000), policy).mean().item()
    return {"speed": steps / (seconds - compiled), "compile": compiled, "score": score}


def rows(algorithm):
    name, mark, _ = TASKS[algorithm]
    sides = ["eager", "compiled", *PEERS]  # They take turns, to share noise.
    settings = {f"{algorithm} {x}": {"side": x, "algorithm": algorithm} for x in sides}
    results = study(attempt, settings, SEEDS).results.values()
    found = {x: list(runs.values()) for x, runs in zip(sides, results, strict=True)}
    speeds = {side: median(x["speed"] for x in found[side]) for side in found}
    compiling = {
        "compiled": "{:.0f} s cold, {:.0f} s cached".format(
            *cold_and_cached(algorithm)
        ),
        "SBX": f"{median(x['compile'] for x in found['SBX']):.0f} s",
    }
    for side, results in found.items():
        ratio, aim = speeds[side] / speeds["SB3"], AIMS[algorithm].get(side)
        yield {
            "Work": f"{algorithm}, {name}",
            "Library": side if side in PEERS else f"rlbook, {side}",
            "Steps a second": f"{three_figures(speeds[side]):,.0f}",
            "Times SB3's": f"{ratio:.2f}×",
            "Aim": f"{aim}×" + ", missed" * (ratio < aim) if aim else "",
            "Compiling": compiling.get(side, ""),
            "Failed seeds": str(sum(x["score"] < mark for x in results)),
        }


def run():
    return [row for algorithm in TASKS for row in rows(algorithm)]
