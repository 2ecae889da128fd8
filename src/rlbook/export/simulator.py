"""A tensor env as one ONNX graph, so that a page can step it.

The inputs are ``state``, ``action``, ``point``, ``push`` and two flags, each of one
row. The graph applies the action if ``acts``, drags to the point if ``drags``, and else
applies the push. It outputs the new state as ``next.state``, what an exported policy is
shown of it, ``reward``, ``terminated``, and the picture's moving numbers, as ``drawn``.
"""

import copy
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rlbook.collect import Collector
from rlbook.core.device import CPU
from rlbook.core.masks import as_mask
from rlbook.core.spaces import Nested, dotted, dtype_of, leaves, zeros
from rlbook.envs import TensorEnv
from rlbook.envs.base import where_rows
from rlbook.export import forms
from rlbook.export.step import CannotExport, to_raw

CHECKED_STEPS = 30


class _Exportable(TorchFunctionMode):
    """Rewrites what the exporter lacks. Draws become the graph's own, unseeded."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = {k: x for k, x in (kwargs or {}).items() if k != "generator"}
        if func is Tensor.uniform_ and len(args) == 3:
            numbers, low, high = args
            return low + (high - low) * torch.rand_like(numbers)
        if func is Tensor.__rsub__:  # It fails on a float less a tensor of integers.
            return -args[0] + args[1]
        if func in (torch.stack, torch.cat) and args:  # It does not promote types.
            kind = reduce(torch.promote_types, [x.dtype for x in args[0]])
            args = ([x.to(kind) for x in args[0]], *args[1:])
        return func(*args, **kwargs)


class Simulator(nn.Module):
    """The graph's function, on a copy of the env that lives on the CPU."""

    def __init__(self, env: TensorEnv) -> None:
        super().__init__()
        self.env = copy.copy(env)
        self.env.device = CPU
        # Only as buffers are a grid's tables traced along with the inputs.
        self.tables = nn.Module()
        for name, x in vars(env).items():
            if torch.is_tensor(x):
                self.tables.register_buffer(name, x.to(CPU, copy=True))
        self.layouts = {"state": env.state, "action": zeros(env.action_space, 1, CPU)}

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        vars(self.env).update(self.tables.named_buffers())
        with _Exportable():
            return self._step(inputs)

    def _step(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        env, push = self.env, inputs["push"]

        def given(name: str) -> Nested:
            return _gather(inputs, name, self.layouts[name])

        kinds = leaves(env.action_space, ("action",)).items()
        inputs = inputs | {
            ".".join(key): inputs[".".join(key)].to(dtype_of(x)) for key, x in kinds
        }
        moved, reward, terminated = env.transition(given("state"), given("action"))
        pushed = env.disturb(given("state"), push)
        resting = where_rows((push != 0).any(-1), pushed, given("state"))
        dragged = env.drag(given("state"), inputs["point"])
        resting = where_rows(inputs["drags"], dragged, resting)
        state = where_rows(inputs["acts"], moved, resting)

        outputs = to_raw(env.observation_space, env.observe(state), "observation")
        if (mask := env.action_mask(state)) is not None:
            outputs |= dotted(as_mask(env.action_space, mask), "action_mask")
        drawn = [x.float().reshape(1) for x in env.sketched(state).moving()]
        outputs |= {"reward": reward.float(), "terminated": terminated}
        outputs |= {"drawn": torch.cat([*drawn, torch.zeros(1)])}  # Never empty.
        return {
            k: x.clone() for k, x in (outputs | dotted(state, "next.state")).items()
        }


def export_simulator(env: TensorEnv) -> tuple[bytes, dict[str, Any]]:
    """Return the graph and the layout of its inputs. The env is played for a moment.

    Raises:
        CannotExport: If the env cannot be traced, or its graph acts differently.
    """
    collector, data, steps = Collector(env), env.reset(), []
    flags = {name: torch.zeros(1, 2, device=CPU) for name in ("push", "point")}
    flags["acts"], flags["drags"] = (
        torch.tensor([x], device=CPU) for x in (True, False)
    )
    for _ in range(CHECKED_STEPS):
        before = _first(dotted(env.state, "state"))
        data = collector.step(data)
        action = _first(to_raw(env.action_space, data["action"].cpu(), "action"))
        steps.append((before | action | flags, _first(dotted(env.state, "next.state"))))
        data = env.reset_done(data["next"])
    example = steps[0][0]
    try:
        with forms.quiet(), torch.no_grad(), CPU:
            program = torch.export.export(Simulator(env), (example,))
            outputs = list(program.call_spec.out_spec.context)
            model = forms.to_onnx(program, list(example), outputs).SerializeToString()
        session = forms.start_onnx(model)
    except Exception as error:
        raise CannotExport(
            f"{env} cannot be exported",
            f"Use only tensor operations, with no `if` on a tensor's values. {error}",
        ) from error
    is_stochastic = any(
        torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        for node in program.graph.nodes
    )
    for inputs, wanted in [] if is_stochastic else steps:
        found = session.run(list(wanted), {k: x.numpy() for k, x in inputs.items()})
        pairs = zip(found, wanted.values(), strict=True)
        if not all(np.allclose(*pair, 1e-4, 1e-4) for pair in pairs):
            raise CannotExport(
                f"{env} cannot be exported: its transition depends on something that "
                "is not in its state"
            )
    return model, forms.layout_of(example)


def _first(named: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return a copy of each tensor's first row, on the CPU."""
    return {name: x[:1].to(CPU, copy=True).contiguous() for name, x in named.items()}


def _gather(inputs: dict[str, Tensor], name: str, like: Nested) -> Nested:
    """Undo ``dotted``. Each leaf is a copy, since a transition may work in place."""
    if isinstance(like, Mapping):
        return {key: _gather(inputs, f"{name}.{key}", x) for key, x in like.items()}
    return inputs[name].clone()
