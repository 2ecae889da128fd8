"""Tiny envs with known answers, which find what is broken in a training function."""

from rlbook.probes.diagnose import Report, diagnose

__all__ = ["Report", "diagnose"]
