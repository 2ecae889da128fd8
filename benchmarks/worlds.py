"""Thousands of parallel envs.

A rollout of 4,096 CartPoles for 128 steps, with random actions and resets, as the
median of 15 rounds. Both sides keep each step's observation, action, next observation,
reward and end. The peer is gymnax under `jit`, `vmap` and `scan`. Compiling is off the
clock on both sides. Writing our steps into `[envs, steps]` takes about a third of
our time, and gymnax's `[steps, envs]` does not need it. A transposed view would only
move that cost to the first `reshape`. The rest is mostly calls from Python, where
gymnax's whole loop is compiled.
"""

from functools import partial

import gymnax
import jax

from benchmarks.timing import side_by_side, versus
from rlbook.collect import rollout
from rlbook.envs import CartPole

PACKAGES = ["gymnax", "jax"]
ENVS, STEPS = 4096, 128


def gymnax_rollout():
    env, _ = gymnax.make("CartPole-v1")

    def step(carry, key):
        seen, state = carry
        choosing, moving = jax.random.split(key)
        action = jax.random.randint(choosing, (ENVS,), 0, 2)
        keys = jax.random.split(moving, ENVS)
        after, state, *paid, _ = jax.vmap(env.step)(keys, state, action)
        return (after, state), (seen, action, after, *paid)

    @jax.jit
    def play(key):
        first = jax.vmap(env.reset)(jax.random.split(key, ENVS))
        return jax.lax.scan(step, first, jax.random.split(key, STEPS))[1]

    return lambda: jax.block_until_ready(play(jax.random.key(0)))


def run():
    play = partial(rollout, CartPole(ENVS, seed=0), steps=STEPS)
    *ours, theirs = side_by_side(
        play,
        partial(play, compile=True),
        gymnax_rollout(),
    )
    return [
        versus(name, mine, "gymnax", theirs, 1)
        | {"Our steps a second": f"{ENVS * STEPS / mine / 1e6:.1f} million"}
        for name, mine in zip(["Eager", "`compile=True`"], ours, strict=True)
    ]
