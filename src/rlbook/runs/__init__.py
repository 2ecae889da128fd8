"""A run's settings, state and checkpoint. Import them from ``rlbook.training``."""

__all__: list[str] = []
