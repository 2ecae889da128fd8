"""A contract check that says what is wrong with an env."""

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.checks import as_count
from rlbook.core.random import seeded
from rlbook.core.spaces import Leaf, Nested, counts, dtype_of, flatten, leaves
from rlbook.envs.base import OUTCOME_DTYPES, Env, check_is_env
from rlbook.envs.random import RandomPolicy
from rlbook.envs.tensor import TensorEnv


def check_env(env: Env, *, steps: int = 200) -> None:
    """Play random actions in ``env``, and raise an error that names any fault.

    It checks shapes, dtypes, devices, bounds and finiteness; that a seed repeats the
    run; and that the rows of a tensor env do not affect each other, for which give
    it several. It reseeds and resets the env. ``steps`` can be ten million at most.

    Raises:
        ValueError: At the first fault, saying what to change.
    """
    check_is_env(env)
    steps = as_count("steps", steps, most=10**7)
    with seeded(0, env.device):
        if isinstance(base := env.unwrapped, TensorEnv):
            _check_functions(base)
        first = _play(env, steps)
        if not (first == _play(env, steps)).all():
            raise ValueError(
                "The same seed and actions gave two different runs. Draw randomness "
                "from self.uniform or with generator=self.generator (in a Gymnasium "
                "env: self.np_random, after super().reset(seed=seed)), and keep all "
                "that changes in the state."
            )


def _play(env: Env, steps: int) -> TensorDict:
    policy, record = RandomPolicy(env), []
    data = env.reset(seed=0)
    for step in range(steps):
        _check_observation(env, data["observation"], "after a reset")
        # Only the actions are seeded, so an env that uses the global generator shows.
        with seeded(step, env.device):
            outcome = env.step(policy(data))
        _check_observation(env, outcome["observation"], f"at step {step + 1}")
        for key in OUTCOME_DTYPES:
            _check_tensor(env, key, outcome[key])
        record.append(outcome.clone())
        data = env.reset_done(outcome)
    return torch.stack(record)


def _check_functions(env: TensorEnv) -> None:
    """Call the reader's methods directly, so that an error can name the method."""
    env.check_spaces()
    state = env.initial_state(env.num_envs)
    _check_state(env, "initial_state", state, like=state)
    _check_observation(env, env.observe(state), "after a reset", is_cast=False)
    data = RandomPolicy(env)(env.reset(seed=0))

    def move(state: TensorDict, action: Nested) -> TensorDict:
        env.generator.manual_seed(0)
        result = env.transition(state.clone()["state"], action)
        if not isinstance(result, tuple) or len(result) != 3:
            raise ValueError("transition must return (next_state, reward, terminated).")
        _check_state(env, "transition", result[0], like=state["state"])
        _check_tensor(env, "reward", result[1])
        _check_tensor(env, "terminated", result[2])
        return TensorDict(
            dict(zip(("state", "reward", "end"), result, strict=True)), [env.num_envs]
        )

    before = TensorDict({"state": env.state, "action": data["action"]}, [env.num_envs])
    with seeded(0, env.device):
        together = move(before, before["action"])
    # Keep the first row as it was, and make all the others copies of the last.
    rows = [0] + [env.num_envs - 1] * (env.num_envs - 1)
    with seeded(0, env.device):
        apart = move(before[rows], before[rows]["action"])
    for key, value in flatten(together[0]).items():
        if not torch.allclose(value, apart[0][key], atol=1e-5, equal_nan=True):
            raise ValueError(
                "What happens in one row depends on the others. Look in transition "
                "for a sum, mean, norm, any or all that lacks dim=-1."
            )


def _check_state(env: Env, method: str, state: Nested, like: Nested) -> None:
    found, expected = flatten(state, ("state",)), flatten(like, ("state",))
    if found.keys() != expected.keys():
        raise ValueError(f"{method} must keep the keys that initial_state gave.")
    for key, model in expected.items():
        name = f"the {'.'.join(key)} from {method}"
        if not isinstance(model, Tensor):
            raise ValueError(f"Expected {name} to be a tensor; got {type(model)}.")
        _check_tensor(env, name, found[key], model.shape[1:], model.dtype)


def _check_observation(
    env: Env, observation: Nested, when: str, is_cast: bool = True
) -> None:
    found = flatten(observation, ("observation",))
    expected = leaves(env.observation_space, ("observation",))
    if found.keys() != expected.keys():
        raise ValueError(
            f"The env showed {['.'.join(key) for key in found]}, but observation_space "
            f"has {['.'.join(key) for key in expected]}."
        )
    for key, leaf in expected.items():
        name = f"{'.'.join(key)} {when}"
        dtype = dtype_of(leaf) if is_cast else None
        _check_tensor(env, name, found[key], leaf.shape or (), dtype)
        check_bounds(name, found[key], leaf)


def check_bounds(name: str, tensor: Tensor, leaf: Leaf) -> None:
    """Refuse values outside a space, and name one as the env gave it."""
    array = tensor.numpy(force=True)
    if isinstance(leaf, Box):
        slack = 1e-5 * (1 + abs(array.astype(float)))
        outside = (array + slack < leaf.low) | (array - slack > leaf.high)
    else:
        outside = (array < 0) | (array >= counts(leaf))
        array = array + getattr(leaf, "start", 0)
    if outside.any():
        raise ValueError(
            f"The {name} holds {array[outside][0]:.4g}, outside {leaf}. Clamp it or "
            "widen the space, which must hold an episode's last observation too."
        )


def _check_tensor(
    env: Env,
    name: str,
    tensor: Tensor,
    shape: tuple[int, ...] = (),
    dtype: torch.dtype | None = None,
) -> None:
    shape = (env.num_envs, *shape)
    if not isinstance(tensor, Tensor):
        problem = f"to be a tensor of shape {list(shape)}; got {type(tensor).__name__}"
    elif tensor.shape != shape:
        problem = (
            f"to have shape {list(shape)}, one row for each env; got "
            f"{list(tensor.shape)}"
        )
    elif dtype not in (None, tensor.dtype):
        problem = f"to be {dtype}; got {tensor.dtype}. Convert it with .to({dtype})"
    elif tensor.device != env.device:
        problem = f"on {env.device}; got {tensor.device}. Pass device=self.device"
    elif not tensor.isfinite().all():
        problem = "to be finite; got NaN or infinity"
    else:
        return
    raise ValueError(f"Expected {name} {problem}.")
