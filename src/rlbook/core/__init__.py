"""What every other package stands on: the device, spaces, checks and files."""

from rlbook.core.device import get_device

__all__ = ["get_device"]
