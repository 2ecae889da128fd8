"""Many runs at once: settings by seeds, kept in a folder as they finish."""

from rlbook.study.results import Study, load_study
from rlbook.study.running import run_study

__all__ = ["Study", "load_study", "run_study"]
