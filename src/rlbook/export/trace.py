"""Tracing a step, with only the inputs that its actions depend on."""

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from rlbook.export.step import OUTCOME_INPUTS, CannotExport, Step, has_hooks, state_name

TRACED_BATCH = 5  # At 1, the size would be frozen into the graph.


def trace(step: Step, example: dict[str, Tensor]) -> ExportedProgram:
    """Return the step as a program, given one row of the env's observation and mask."""
    state = {state_name(key): blank for key, blank in step.blank.items()}
    state["is_init"] = torch.ones(1, dtype=torch.bool)
    # Each transform gets its own reward and flags, to show which one uses them.
    outcomes = {
        f"{name} {index}": torch.zeros(1, dtype=dtype)
        for index, transform in enumerate(step.transforms)
        for name, dtype in OUTCOME_INPUTS.items()
        if has_hooks(transform)
    }
    needed = {"memory", "is_init"} if "memory" in state else set()
    if outcomes:
        needed = _needed(step, example | state | outcomes)
    for name in outcomes:
        if name in needed:
            what, index = name.split()
            raise CannotExport(
                f"{step.transforms[int(index)]} cannot be exported: it shows the actor "
                f"the step's {what!r}, and a policy is given only observations",
                "Make that a part of the env's own observation.",
            )
    inputs = example | {name: state[name] for name in sorted(needed & state.keys())}
    step.carried = needed
    return _export(step, inputs)


def _export(step: Step, row: dict[str, Tensor]) -> ExportedProgram:
    # Zeros, because a .pt2 keeps its example inputs.
    inputs = {name: x.new_zeros(TRACED_BATCH, *x.shape[1:]) for name, x in row.items()}
    batch = Dim("batch", min=1)
    try:
        program = torch.export.export(
            step, (inputs,), dynamic_shapes=({name: {0: batch} for name in inputs},)
        )
    except CannotExport:
        raise
    except Exception as error:
        raise CannotExport(
            f"One of {[step.actor.encoder, step.actor.network, *step.transforms]} "
            "cannot be exported",
            "Use only tensor operations, with no `if` on a tensor's values, and "
            f"x.shape[0] in place of len(x). {error}",
        ) from error
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds the paths of the author's files.
    return program


def _needed(step: Step, inputs: dict[str, Tensor]) -> set[str]:
    """Follow the graph back from the actions, and on through the state they read."""
    # Without in-place operations, every dependency is an edge.
    program = _export(step, inputs).run_decompositions({})
    nodes, signature = {n.name: n for n in program.graph.nodes}, program.graph_signature
    names = dict(zip(signature.user_inputs, inputs, strict=True))
    outputs = program.call_spec.out_spec.unflatten(signature.user_outputs)
    waiting = [node for name, node in outputs.items() if not name.startswith("next.")]
    visited = set()
    while waiting:
        if (node := waiting.pop()) not in visited:
            visited.add(node)
            if nodes[node].target is not torch.ops.aten.sym_size.int:
                waiting += [source.name for source in nodes[node].all_input_nodes]
            waiting += filter(None, [outputs.get(f"next.{names.get(node)}")])
    return {names[node] for node in visited & names.keys()}
