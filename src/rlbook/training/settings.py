"""What the settings of every trainer have in common."""

from dataclasses import dataclass, fields

from rlbook.core.checks import as_count, check_fraction

FRACTIONS = ("gamma", "lmbda", "tau", "expectile", "final_epsilon", "explore_share")


@dataclass(frozen=True)
class Settings:
    """Checks its fields, and makes them plain: a checkpoint cannot hold NumPy's."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int:
                value = as_count(field.name, value)
            elif not (value := float(value)) >= 0:
                raise ValueError(f"{field.name} must be 0 or more; got {value}.")
            if field.name in FRACTIONS:
                check_fraction(**{field.name: value})
            object.__setattr__(
                self, field.name, bool(value) if field.type is bool else value
            )
