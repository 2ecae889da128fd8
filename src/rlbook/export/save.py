"""Export: trace, serialise, check, and only then write the file."""

from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

from torch import nn

from rlbook.actors import Actor
from rlbook.actors.actor import check_is_actor
from rlbook.collect.handover import scored
from rlbook.core.device import CPU
from rlbook.core.files import PathLike, atomic_write
from rlbook.core.layout import to_plain
from rlbook.core.random import seeded
from rlbook.envs.base import Env, check_is_env
from rlbook.export import forms
from rlbook.export.check import find_difference, record
from rlbook.export.load import ExportedPolicy
from rlbook.export.step import CannotExport, Step
from rlbook.export.trace import trace
from rlbook.transforms import StepCounter, TransformedEnv

USAGE = (
    "One step for a batch of any size. Start each input listed in 'state' at zeros, "
    "then feed it the output that it maps to. If there is an is_init, set it in the "
    "rows that start an episode, as all do at first."
)


def export_policy(
    actor: Actor,
    env: Env,
    path: PathLike,
    *,
    greedy: bool = True,
    compiled: bool = False,
    tolerance: float = 1e-5,
) -> None:
    """Write ``actor`` and the transforms of ``env`` as one file, which runs on a CPU.

    The file is first run beside the actor for 200 steps with resets, in batches of 1
    and of 7. If they differ, any file already at ``path`` is left as it was. The file
    holds the weights and the normaliser's statistics, and no observation.

    It also has the actor's :class:`~rlbook.collect.Card`. If that has a score, a greedy
    file earns its own: it plays as many episodes, from the same seed, in ``env`` with
    its time limit and no other transform.

    Args:
        actor: What to export.
        env: An env with the transforms that the actor needs. It is reset and played
            at random for a moment, to get real observations for the check. The file
            ends no episodes: time limits are the business of whoever runs it.
        path: Ends in ``.onnx``, which needs the ``export`` extra, or in ``.pt2`` for
            ``torch.export``.
        greedy: Whether the file takes the best action, or samples.
        compiled: Make the ``.pt2`` machine code, with AOTInductor. That needs a C++
            compiler, and the file suits only this kind of CPU and this PyTorch.
        tolerance: The error allowed in an output, relative to its largest value or 1,
            on top of what float32's rounding can do to this actor in one step.

    Raises:
        ValueError: If a transform or network cannot be exported, or the check fails.
            Transforms must be tensor operations that use no randomness or rewards.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.envs import Pendulum
        >>> from rlbook.export import load_policy
        >>> env = Pendulum(num_envs=8)
        >>> export_policy(make_actor(env), env, "policy.onnx")
        >>> load_policy("policy.onnx")([[1.0, 0.0, 0.5]]).shape
        (1, 1)
    """
    check_is_actor(actor)
    check_is_env(env)
    form = _choose_form(Path(path), compiled)
    contents = serialize(
        actor, env, form, greedy=greedy, tolerance=tolerance, with_score=True
    )
    with atomic_write(path) as scratch:
        scratch.write_bytes(contents)


def serialize(
    actor: Actor,
    env: Env,
    form: str,
    *,
    greedy: bool = True,
    tolerance: float = 1e-5,
    extras: nn.Module | None = None,
    with_score: bool = False,
) -> bytes:
    """Return the checked contents of a file. For ``extras``, see :class:`Step`."""
    actor.check_fits(env)
    card = replace(
        actor.card,
        env=repr(env.unwrapped),
        transforms=[],
        folded=[repr(x) for x in getattr(env, "transforms", [])],
        score=None,
        can_remake=False,
    )
    actor, extras = deepcopy((actor, extras))  # Together, as a critic reads its actor.
    for module in (actor, extras or nn.Identity()):
        module.to(CPU).requires_grad_(False)
    base = env.unwrapped
    transforms = [deepcopy(t).to(CPU) for t in getattr(env, "transforms", [])]

    with forms.quiet(), seeded(0, CPU), CPU:
        records = record(base, transforms, actor)
        example = {name: x[:, 0] for name, x in records[0].inputs.items()}
        step = Step(base, transforms, actor, records[0].data[:, 0], greedy, extras)
        step(example)  # Once for real, which shows up random transforms.
        program = trace(step, example)
        inputs = forms.layout_of(program.example_inputs[0][0])
        outputs = list(program.call_spec.out_spec.context)
        description = {
            "form": form,
            "usage": USAGE,
            "inputs": inputs,
            "outputs": outputs,
            "state": {n: f"next.{n}" for n in inputs if f"next.{n}" in outputs},
            "observation_space": to_plain(base.observation_space),
            "action_space": to_plain(base.action_space),
        }
        contents = forms.write(program, description | {"card": asdict(card)})
        _, run = forms.read(contents, Path("policy"), trusted=True)
        for played in records:
            blank = forms.zeros(inputs, count := played.env.num_envs)
            if fault := find_difference(run, blank, actor, played, tolerance):
                raise CannotExport(
                    f"In a batch of {count}, the file differs from the actor: {fault}",
                    "Nothing was written. Look for hidden state or randomness in the "
                    f"network or in the transforms {transforms}. If it is only "
                    "rounding, raise tolerance=.",
                )
    if not (card.episodes and greedy and with_score):
        return contents
    policy = ExportedPolicy(description | {"card": {}}, run)
    is_limited = env.max_steps != base.max_steps
    bare = TransformedEnv(base, StepCounter(env.max_steps)) if is_limited else base
    description["card"] = asdict(scored(card, bare, policy))
    with forms.quiet(), CPU:
        return forms.write(program, description)


def _choose_form(path: Path, compiled: bool) -> str:
    if path.suffix.lower() not in (".onnx", ".pt2"):
        raise ValueError(f"The file must end in .onnx or .pt2; got {path.name!r}.")
    if path.suffix.lower() == ".onnx":
        if compiled:
            raise ValueError(f"compiled=True makes a .pt2 file; got {path.name!r}.")
        if not forms.has_onnx():
            raise ImportError("ONNX needs rlbook's extra: pip install '.[export]'.")
        return "onnx"
    if compiled and not forms.has_compiler():
        raise RuntimeError(
            "AOTInductor needs a C++ compiler, and found none. Install g++ or name "
            "one in CXX, or export without compiled=True."
        )
    return "AOTInductor" if compiled else "torch.export"
