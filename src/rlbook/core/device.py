"""The one place where the device is chosen."""

import os

import torch

Device = torch.device | str | None
CPU = torch.device("cpu")


def get_device(device: Device = None) -> torch.device:
    """Return ``device``, or else the one in ``RLBOOK_DEVICE``, or else the CPU.

    Envs call this, and everything else follows its env. A GPU is never chosen
    unasked, and one that is asked for is never swapped for the CPU. Under
    ``torchrun``, ``"cuda"`` gives each process a GPU of its own.

    Raises:
        RuntimeError: If the device is not on this machine.

    Example:
        >>> get_device("cpu")
        device(type='cpu')
    """
    name = device or os.environ.get("RLBOOK_DEVICE", "").strip().lower() or "cpu"
    if str(name) == "cuda" and (rank := os.environ.get("LOCAL_RANK")):
        name = f"cuda:{rank}" if torch.cuda.device_count() > 1 else name
    try:
        # Making a tensor proves that the device works, and turns "cuda" into "cuda:0".
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        source = "device=" if device else "RLBOOK_DEVICE="
        raise RuntimeError(
            f"{source}{str(name)!r} asks for a device that PyTorch cannot use here. "
            "Install a PyTorch build and driver for it, or ask for 'cpu'."
        ) from error
