"""Writing and opening the three forms of file, each with its description inside."""

import hashlib
import io
import json
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.export import ExportedProgram

from rlbook.core.migrations import upgrade
from rlbook.core.stored import check_version

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]

FORMAT = "rlbook policy"
VERSION = 2
MEMBER = "rlbook.json"
UNSEALED = b"rlbook-sha256:" + b"0" * 64
ZIP_SIGNATURE = b"PK"


def has_onnx() -> bool:
    """Say whether the ``export`` extra is installed."""
    return bool(find_spec("onnxscript") and find_spec("onnxruntime"))


def has_compiler() -> bool:
    """Say whether AOTInductor can find a C++ compiler."""
    from torch._inductor.cpp_builder import get_cpp_compiler

    try:
        get_cpp_compiler()
    except RuntimeError:
        return False
    return True


@contextmanager
def quiet() -> Iterator[None]:
    """Silence what PyTorch's exporters say about their own insides."""
    levels = {x: x.level for x in map(logging.getLogger, ["torch.onnx", "onnx_ir"])}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def write(program: ExportedProgram, description: dict[str, Any]) -> bytes:
    """Return the contents of a file, in the form that the description names."""
    text = json.dumps({"format": FORMAT, "version": VERSION} | description)
    if description["form"] == "onnx":
        model = to_onnx(program, list(description["inputs"]), description["outputs"])
        model.metadata_props.add(key="rlbook", value=text)
        # ONNX has no checksum, so a flipped bit would be a slightly different policy.
        model.metadata_props.add(key="checksum", value=UNSEALED)
        return _seal(model.SerializeToString())
    file = io.BytesIO()
    if description["form"] == "torch.export":
        torch.export.save(program, file, extra_files={MEMBER: text})
    else:
        from torch._inductor import aoti_compile_and_package

        aoti_compile_and_package(program, package_path=file)
        with zipfile.ZipFile(file, "a") as archive:
            root = archive.namelist()[0].split("/")[0]
            archive.writestr(f"{root}/extra/{MEMBER}", text)
    return file.getvalue()


def to_onnx(program: ExportedProgram, inputs: list[str], outputs: list[str]) -> Any:
    """Return a program as ONNX's ``ModelProto``, with these input and output names."""
    from onnx_ir.passes.common import CommonSubexpressionEliminationPass

    exported: Any = torch.onnx.export(
        program, input_names=inputs, output_names=outputs, verbose=False, optimize=False
    )
    # The optimiser writes a broken graph when one value is clamped twice alike.
    CommonSubexpressionEliminationPass()(exported.model)
    exported.optimize()
    if program.range_constraints:  # Only the batch axis is ever left open.
        exported.rename_axes({exported.model.graph.inputs[0].shape[0]: "batch"})
    model = exported.model_proto
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info]:
        del part.metadata_props[:]  # The exporter's notes are most of a small file.
    return model


def layout_of(inputs: dict[str, Tensor]) -> dict[str, Any]:
    """Return each input's dtype, and its shape without the batch axis."""
    return {
        name: {"dtype": x.numpy().dtype.name, "shape": list(x.shape[1:])}
        for name, x in inputs.items()
    }


def zeros(layout: dict[str, Any], count: int) -> Arrays:
    """Return a batch of zeros for each input that :func:`layout_of` described."""
    return {k: np.zeros((count, *x["shape"]), x["dtype"]) for k, x in layout.items()}


def read(contents: bytes, path: Path, trusted: bool) -> tuple[dict[str, Any], Runner]:
    """Return a file's description, and a function that runs one step of it.

    The contents decide the form. ``path`` serves only to name the file in errors.
    """
    if not contents.startswith(ZIP_SIGNATURE):
        return _open_onnx(contents, path)
    if not trusted:
        raise ValueError(
            f"{path} is a PyTorch archive (.pt2), and opening one can run any code. If "
            "you trust whoever made it, call load_policy(path, trusted=True). If not, "
            "ask for an ONNX file, which holds no code."
        )
    return _open_pt2(contents, path)


def start_onnx(contents: bytes) -> Any:
    """Return an ONNX Runtime session on the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Waking more costs more than a small step does.
    return onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])


def _seal(contents: bytes) -> bytes:
    """Write the file's hash over the zeros that hold its place."""
    digest = hashlib.sha256(contents).hexdigest().encode()
    return contents.replace(UNSEALED, UNSEALED[:-64] + digest)


def _open_onnx(contents: bytes, path: Path) -> tuple[dict[str, Any], Runner]:
    unsealed, seals = re.subn(UNSEALED[:-64] + b"[0-9a-f]{64}", UNSEALED, contents)
    if not seals or _seal(unsealed) != contents:
        raise _damaged(path)
    session = start_onnx(contents)
    description = _parse(session.get_modelmeta().custom_metadata_map["rlbook"], path)
    names = description["outputs"]
    return description, lambda x: dict(zip(names, session.run(names, x), strict=True))


def _open_pt2(contents: bytes, path: Path) -> tuple[dict[str, Any], Runner]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(contents))
        # Reading a member checks its CRC.
        members = {x.partition("/")[2]: archive.read(x) for x in archive.namelist()}
        text = members[f"extra/{MEMBER}"]
    except Exception as error:  # Damage surfaces as any of half a dozen kinds.
        raise _damaged(path) from error
    description, file = _parse(text, path), io.BytesIO(contents)
    with quiet():
        if description["form"] == "torch.export":
            module: Any = torch.export.load(file).module(check_guards=False)
        else:
            from torch._inductor import aoti_load_package

            module = aoti_load_package(file)

    @torch.no_grad()
    def run(inputs: Arrays) -> Arrays:
        names = description["inputs"]
        outputs = module({n: torch.from_numpy(inputs[n].copy()) for n in names})
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    return description, run


def _parse(text: str | bytes, path: Path) -> dict[str, Any]:
    description = json.loads(text)
    check_version(path, description["version"], VERSION)
    return upgrade(description)


def _damaged(path: Path) -> ValueError:
    return ValueError(
        f"{path} is truncated, damaged or edited, or export_policy did not write it. "
        "Copy or export it again."
    )
