"""Simulators that step in threads of C++: EnvPool's envs, and ale_py's vector env."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlbook.core.spaces import map_nested


def is_pool(vector: Any) -> bool:
    """Say whether a vector env has the interface that those two share."""
    return hasattr(vector, "send") and hasattr(vector, "recv")


class Pool(VectorEnv):
    """Seeds a pool as Gymnasium would, and answers a partial reset with every row.

    A row that is reset as soon as it ends never gets to the pool's own autoreset.
    """

    def __init__(self, pool: Any) -> None:
        self.pool, self.num_envs = pool, pool.num_envs
        self.config: dict[str, Any] = getattr(
            pool, "config", {}
        )  # Only EnvPool has one.
        size = self.config.get("batch_size") or pool.batch_size
        if size != self.num_envs or self.config.get("max_num_players", 1) > 1:
            raise ValueError(
                f"Each step must answer for all {self.num_envs} envs, with one player "
                "in each. Make the pool without batch_size or max_num_players."
            )
        self.single_observation_space = pool.single_observation_space
        self.single_action_space = pool.single_action_space
        self.max_episode_steps = self.config.get("max_episode_steps")
        self.autoreset_mode = getattr(pool, "autoreset_mode", AutoresetMode.NEXT_STEP)
        self.render_mode = pool.render_mode

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:
            seed %= 2**31 - self.num_envs  # They take a signed 32-bit number.
        if seed is not None and self.config:  # EnvPool is seeded only as it is made.
            old, kind = self.pool, type(self.pool.spec)
            config: Any = self.config | {"seed": seed, "env_seed": []}
            self.pool, seed = type(old)(kind(kind.gen_config(**config))), None
            vars(self.pool).update(vars(old) | vars(self.pool))  # How it is drawn.
        observation, info = self.pool.reset(seed=seed, options=options)
        if len(rows := info["env_id"]) == self.num_envs:
            return observation, info

        def spread(value: np.ndarray) -> np.ndarray:
            return value[np.searchsorted(rows, range(self.num_envs)) % len(rows)]

        return map_nested(spread, observation), map_nested(spread, info)

    def step(self, actions: Any) -> Any:
        return self.pool.step(actions)

    def render(self) -> Any:
        return self.pool.render()

    def close_extras(self, **_: Any) -> None:
        self.pool.close()
