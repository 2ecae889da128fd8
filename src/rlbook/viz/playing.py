"""An agent that plays in the page."""

import base64
import copy
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from PIL import Image
from tensordict import TensorDict

from rlbook.actors import Actor
from rlbook.collect import Policy
from rlbook.core.checks import as_count
from rlbook.core.files import PathLike
from rlbook.core.layout import to_plain
from rlbook.core.spaces import counts, dotted, from_gym, leaves, to_gym
from rlbook.envs import Env, TensorEnv
from rlbook.envs.base import check_is_env
from rlbook.export import ExportedPolicy, forms
from rlbook.export.save import serialize
from rlbook.export.simulator import export_simulator
from rlbook.export.step import CannotExport
from rlbook.viz.animation import episode
from rlbook.viz.live import Live, png_url

STARTS = 32  # How many starting states the page draws from.
MAX_RECORDED, MAX_SIDE, MAX_CONTROLS = 10_000, 400, 24
PUSHES = {"left": (-1, 0), "right": (1, 0), "up": (0, 1), "down": (0, -1)}


def play(
    env: Env,
    actor: Policy | PathLike | None = None,
    *,
    steps: int = 200,
    fps: float = 25,
    alt: str = "An agent plays, and you can interfere.",
) -> Live:
    """Reset ``env``, and return a figure in which the greedy actor plays it.

    It opens on a recording, and goes live when the reader uses a control. The page then
    runs the exported policy and the env's own exported methods. That takes an
    :class:`~rlbook.envs.TensorEnv` with a ``sketch``, and the ``export`` extra. All
    else that can be drawn stays a recording, and says why.

    Args:
        env: Where to play, with the transforms that the actor needs.
        actor: An actor, or the path of an ``.onnx`` file from ``export_policy``. Any
            other policy of :func:`~rlbook.collect.rollout` is recorded.
        steps: The most steps to record: 10,000 at most.
        fps: Steps played each second.
        alt: The figure's alternative text.
    """
    check_is_env(env)
    steps = as_count("steps", steps, most=MAX_RECORDED)
    if not 0 < fps <= 1000:
        raise ValueError(f"fps must be above 0 and at most 1,000; got {fps}.")
    base: Any = env.unwrapped
    policy: Any = actor
    contents = None
    if isinstance(actor, str | os.PathLike):  # The file holds the transforms.
        contents = Path(actor).expanduser().read_bytes()
        env, policy = base, _as_policy(base, contents, Path(actor))
    has_sketch = isinstance(base, TensorEnv) and all(
        getattr(type(base), x) is getattr(TensorEnv, x) for x in ("draw", "render")
    )
    frames: list[Any] = []
    returns = []
    for earned in episode(env, policy, steps, greedy=True):
        picture, frame = _sketch(base) if has_sketch else (None, _photo(env))
        if not frames:
            still, first = _photo(env) if has_sketch else frame, picture
        if picture != first:
            raise ValueError(
                f"The sketch of {base} must draw the same shapes and colours for every "
                "state, and keep what moves as tensors: x.sin(), not math.sin(x)."
            )
        returns.append(earned)
        frames.append(frame)
    config = {"fps": float(fps), "frames": frames, "returns": returns}
    try:
        if not has_sketch:
            raise CannotExport("Only a tensor env with a sketch can run in a page")
        config |= _live_config(env, contents or actor)
    except CannotExport as error:
        config["reason"] = f"{error.reason}."
    return Live(alt, "play", config | {"picture": picture}, still)


def _photo(env: Env) -> str:
    image = Image.fromarray(env.render())
    image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.NEAREST)
    return png_url(image)


def _sketch(env: TensorEnv) -> tuple[dict[str, Any], Any]:
    """Return the env's shapes, with ``None`` for each number that moves, and those."""
    canvas = env.sketched(env.state)
    shapes = [
        [kind, colour, [None if torch.is_tensor(x) else float(x) for x in numbers]]
        for kind, colour, numbers in canvas.shapes
    ]
    moving = [round(float(x), 4) for x in canvas.moving()]
    return {"size": env.canvas_size, "shapes": shapes}, moving


def _as_policy(env: Env, contents: bytes, path: Path) -> Policy:
    """Return a policy for ``env`` that runs an exported file."""
    if contents.startswith(forms.ZIP_SIGNATURE):
        raise ValueError(
            f"A page can run only an .onnx file; {path} is a .pt2 archive."
        )
    policy = ExportedPolicy(*forms.read(contents, path, trusted=False))
    for name in ("observation_space", "action_space"):
        if policy.description[name] != to_plain(getattr(env, name)):
            raise ValueError(f"{path} was exported for another {name} than {env}'s.")

    def act(data: TensorDict) -> Any:
        observation, mask = to_gym(env.observation_space, data["observation"]), None
        if "action_mask" in data and not env.mask_is_observed:
            mask = data.select("action_mask").cpu().numpy()["action_mask"]
        action = policy(observation, data["is_init"].cpu().numpy(), mask)
        return from_gym(env.action_space, action, env.device)

    return act


def _live_config(env: Env, actor: Any) -> dict[str, Any]:
    """Return what the page needs to play an actor, or a file's contents, live."""
    if not isinstance(actor, Actor | bytes):
        raise CannotExport("Only an Actor or an exported file can run in a page")
    if not forms.has_onnx():
        raise CannotExport("Playing live needs rlbook's export extra")
    base: Any = env.unwrapped
    simulator, layout = export_simulator(base)
    policy: Any = actor
    if isinstance(actor, Actor):
        policy = serialize(actor, env, "onnx", with_scores=True)
    description, _ = forms.read(policy, Path("policy"), trusted=False)
    states = base.initial_state(STARTS)
    parts = {k: x.cpu().double() for k, x in dotted(states, "state").items()}
    models = {"policy": policy, "env": simulator}
    return {
        "models": {name: base64.b64encode(x).decode() for name, x in models.items()},
        "inputs": {"policy": description["inputs"], "env": layout},
        "carried": description["state"],
        "starts": [
            {k: x[i].flatten().tolist() for k, x in parts.items()}
            for i in range(STARTS)
        ],
        "limit": base.max_steps,
        "pushes": {k: x for k, x in PUSHES.items() if _moves(base, states, x)},
        "controls": _controls(base),
        "scoresAreValues": getattr(actor, "head", None) == "q",
    }


def _moves(env: TensorEnv, state: Any, direction: tuple[int, int]) -> bool:
    """Say whether a push does anything, from a start or after its opposite."""
    push = torch.tensor([direction] * STARTS, dtype=torch.float32, device=env.device)
    before = dotted(state, "state")
    tries = [env.disturb(copy.deepcopy(state), sign * push) for sign in (1, -1)]
    after = [dotted(x, "state") for x in tries]
    return any(not torch.equal(x[k], before[k]) for x in after for k in before)


def _controls(env: TensorEnv) -> list[dict[str, Any]]:
    """Describe buttons for each Discrete part of the action, and else sliders."""
    found: list[dict[str, Any]] = []
    for key, leaf in leaves(env.action_space, ("action",)).items():
        control = {"part": ".".join(key), "index": 0, "label": key[-1]}
        if isinstance(leaf, Discrete) and leaf.n <= MAX_CONTROLS:
            names = (
                env.action_names if len(env.action_names) == leaf.n else range(leaf.n)
            )
            found.append(control | {"options": list(map(str, names))})
            continue
        is_box = isinstance(leaf, Box)
        ends = (leaf.low, leaf.high) if isinstance(leaf, Box) else (0, counts(leaf) - 1)
        lows, highs = np.nan_to_num(np.broadcast_arrays(*ends), posinf=9, neginf=-9)
        for index, (low, high) in enumerate(zip(lows.flat, highs.flat, strict=True)):
            label = f"{key[-1]} {index}" if lows.size > 1 else key[-1]
            step = float(high - low) / 40 if is_box else 1
            span = {"low": float(low), "high": float(high), "step": step}
            found.append(control | span | {"index": index, "label": label})
    return found[:MAX_CONTROLS]
