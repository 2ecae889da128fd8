"""Every entry point, on a small input and on one ten times as large.

Each is called as a user would, with default settings, once to warm up and then once at
each size, in the CPU's time. Growth is the second time over the first, so 10× is
linear, and less shows a fixed cost. Search grows by more, because its trees deepen: a
simulation of the larger one walks half as far again. `generate` attends to a longer
text, and the larger input of `from_arrays` no longer fits in the CPU's cache.
"""

import tempfile
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from matplotlib import pyplot

from benchmarks.timing import duration
from rlbook import stats, training, viz
from rlbook.actors import make_actor
from rlbook.collect import compare, evaluate, rollout
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum, Spaces, TensorEnv
from rlbook.export import export_policy, load_policy
from rlbook.games import ConnectFour, TicTacToe
from rlbook.language import Transformer, generate
from rlbook.replay import ReplayBuffer
from rlbook.search import arena, draw_tree, make_network, search

PACKAGES = ["gymnasium", "numba", "matplotlib", "onnxruntime"]
FOLDER = Path(tempfile.gettempdir(), "rlbook-growth")
HEADS = {"DQN": "q", "TD3": "deterministic", "DDPG": "deterministic"}
QUIET = {"seed": 0, "progress": False}


class Noise(TensorEnv):
    """Shows noise, so that only the learner takes time."""

    max_steps = 50

    def __init__(self, shown, options=4, masked=False):
        super().__init__(16, seed=0)
        self.observation_space, self.action_space = shown, Discrete(options)
        self.masked = masked

    def initial_state(self, count):
        space = self.observation_space
        if isinstance(space, Dict):
            return {k: self.uniform(0, 1, (count, *x.shape)) for k, x in space.items()}
        return self.uniform(0, 1, (count, *space.shape))

    def transition(self, state, action):
        return self.initial_state(len(action)), action % 2, action < 0

    def action_mask(self, state):
        return state[:, :4] >= state[:, :1] if self.masked else None


VECTOR = Box(0, 1, (8,))
ENVS = {
    "": lambda: Pendulum(16, seed=0),
    "memory": lambda: Noise(VECTOR),
    "masks": lambda: Noise(VECTOR, masked=True),
    "a Dict": lambda: Noise(Dict(dict.fromkeys("abcd", VECTOR))),
    "images": lambda: Noise(Box(0, 1, (3, 32, 32))),
}


def online(name, kind, steps):
    env = CartPole(16, seed=0) if name == "DQN" and not kind else ENVS[kind]()
    memory = "gru" if kind == "memory" else None
    actor = make_actor(env, head=HEADS.get(name, "probabilistic"), memory=memory)
    return lambda: getattr(training, name)(env, actor, steps, **QUIET).train()


def logs(steps):
    (buffer := ReplayBuffer(steps)).extend(rollout(Pendulum(100), steps=steps // 100))
    return buffer


def offline(name, updates):
    data, actor = logs(10_000), make_actor(Pendulum())
    return lambda: getattr(training, name)(data, actor, updates, **QUIET).train()


def many_options(options):
    actor = make_actor(env := Noise(VECTOR, options))
    return lambda: training.SAC(env, actor, 32, **QUIET).train()


def self_play(games):
    network = make_network(game := TicTacToe())
    return lambda: training.AlphaZero(game, network, 1, games=games, **QUIET).train()


def scoring(function, make_env, episodes):
    actor = make_actor(env := make_env(), seed=0)
    policies = [actor, None] if function is compare else [actor]
    return partial(function, env, *policies, episodes)


def acting(steps):
    actor, shown = make_actor(Pendulum()), np.zeros(3, np.float32)
    return lambda: [actor.act(shown) for _ in range(steps)]


def exporting(suffix, width):
    actor = make_actor(env := Pendulum(4), width=width)
    return partial(export_policy, actor, env, FOLDER / f"policy.{suffix}")


def loading_policy(width):
    exporting("onnx", width)()
    return partial(load_policy, FOLDER / "policy.onnx")


def loading_actor(width):
    training.save_actor(make_actor(Pendulum(), width=width), FOLDER / "actor.pt")
    return partial(training.load_actor, FOLDER / "actor.pt")


def buffer_file(steps):
    buffer, path = logs(steps), FOLDER / "buffer.pt"
    return lambda: (buffer.save(path), ReplayBuffer.load(path))


def from_arrays(steps):
    shown, ends = np.zeros((steps, 8), np.float32), np.arange(steps) % 100 == 99
    arrays = shown, np.zeros(steps, int), np.ones(steps), ends, ~np.ones_like(ends)
    return partial(ReplayBuffer.from_arrays, Spaces(VECTOR, Discrete(2)), *arrays)


def searching(simulations):
    game = ConnectFour()
    return partial(search, game, game.start(100), simulations, prove=False)


def match(games):
    game = ConnectFour()

    def player(state):
        return search(game, state, 50).action

    return partial(arena, game, player, player, games)


def writing(tokens):
    model, prompts = Transformer(50, 1000), torch.ones(32, 4, dtype=torch.long)
    return partial(generate, model, prompts, tokens, end=-1)


def drawn(function, *arguments, **options):
    """Return a call that makes a figure, and then its pixels."""

    def draw():
        function(*arguments, **options)
        pyplot.gcf().canvas.draw()
        pyplot.close("all")

    return draw


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape)


def curves(rounds):
    run = training.PPO(env := Pendulum(), make_actor(env), 8, **QUIET).train()
    run.curves = {"steps": list(range(rounds)), "return": numbers(rounds).tolist()}
    return drawn(viz.plot_curves, {"PPO": [run] * 5}, smooth=10)


def grid(cells):
    side = round(cells**0.5)
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return GridWorld(layout="\n".join(rows))


def value_map(cells):
    world = grid(cells)
    return drawn(viz.plot_values, world, torch.rand(int(world.observation_space.n)))


def tree(simulations):
    game = ConnectFour()
    return drawn(draw_tree, search(game, game.start(), simulations).tree[0])


def trainers():
    for kind in ENVS:
        for name, steps in {"PPO": 4096, "DQN": 256, "SAC": 64}.items():
            work = f"`{name}`" + f", with {kind}" * bool(kind)
            yield work, "steps", steps, partial(online, name, kind)
    for name in ("TD3", "DDPG", "REDQ"):
        yield f"`{name}`", "steps", 64, partial(online, name, "")
    for name in ("BC", "CQL", "IQL"):
        yield f"`{name}`", "updates", 30, partial(offline, name)


def lander():
    return GymEnv("LunarLander-v3", 10)


def groups(count):
    return dict(zip("abcd", numbers(4, count), strict=True))


# The work, what it counts, the small size, and a function from a size to the call.
CASES = [
    *trainers(),
    ("`SAC`, for 32 steps", "options", 300, many_options),
    ("`AlphaZero`", "games", 200, self_play),
    ("`evaluate`", "episodes", 100, partial(scoring, evaluate, partial(Pendulum, 64))),
    ("`evaluate`, in Gymnasium", "episodes", 20, partial(scoring, evaluate, lander)),
    ("`compare`", "episodes", 64, partial(scoring, compare, partial(Pendulum, 64))),
    ("`compare`, in Gymnasium", "episodes", 10, partial(scoring, compare, lander)),
    ("`actor.act`", "steps", 200, acting),
    ("`export_policy`, as ONNX", "units wide", 64, partial(exporting, "onnx")),
    ("`export_policy`, as `.pt2`", "units wide", 64, partial(exporting, "pt2")),
    ("`load_policy`", "units wide", 64, loading_policy),
    ("`load_actor`", "units wide", 64, loading_actor),
    ("Saving and loading a buffer", "steps", 100_000, buffer_file),
    ("`from_arrays`", "steps", 100_000, from_arrays),
    ("`search`, in 100 trees", "simulations", 400, searching),
    ("`arena`", "games", 50, match),
    ("`generate`, in 32 rows", "tokens", 50, writing),
    ("`stats.interval`", "seeds", 10, lambda n: partial(stats.interval, numbers(n))),
    ("`plot_curves`", "rounds", 1000, curves),
    (
        "`plot_lines`",
        "points",
        1000,
        lambda n: drawn(viz.plot_lines, range(n), groups(n)),
    ),
    ("`plot_bars`", "seeds", 10, lambda n: drawn(viz.plot_bars, groups(n))),
    ("`plot_intervals`", "seeds", 10, lambda n: drawn(viz.plot_intervals, groups(n))),
    (
        "`plot_rollout`",
        "steps",
        100,
        lambda n: drawn(viz.plot_rollout, rollout(CartPole(8), steps=n)),
    ),
    ("`plot_values`", "cells", 100, value_map),
    ("`draw_tree`", "simulations", 1000, tree),
    ("`animate`", "steps", 20, lambda n: partial(viz.animate, Pendulum(), steps=n)),
    (
        "`play`",
        "steps",
        20,
        lambda n: partial(viz.play, Pendulum(), make_actor(Pendulum()), steps=n),
    ),
]


def seconds(call):
    start = process_time()
    call()
    return process_time() - start


def row(work, unit, size, make):
    _, small, large = (seconds(make(n)) for n in (size, size, 10 * size))
    return {
        "Work": work,
        "Small input": f"{size:,} {unit}",
        "Time": duration(small),
        "Ten times as much": duration(large),
        "Growth": f"{large / small:.1f}×",
    }


def run():
    FOLDER.mkdir(exist_ok=True)
    return [row(*case) for case in CASES]
