"""Timing two things side by side."""

import gc
import math
from pathlib import Path
from statistics import median
from time import perf_counter

from rlbook.study import run_study

STUDIES = Path(__file__).parents[1] / ".cache" / "benchmarks"


def side_by_side(*functions, rounds=15, calls=1):
    """Return each function's median seconds a call. They take turns, to share noise."""
    times = [[] for _ in functions]
    gc.collect()
    gc.freeze()  # Or whichever side sets off a collection pays for all that is loaded.
    for _ in range(rounds + 1):
        for function, record in zip(functions, times, strict=True):
            start = perf_counter()
            for _ in range(calls):
                function()
            record.append((perf_counter() - start) / calls)
    gc.unfreeze()
    return [median(record[1:]) for record in times]  # The first round warms up.


def three_figures(number):
    """Round to three significant figures. Unlike the format `.3g`, 1010 stays 1010."""
    return float(f"{number:.3g}")


def duration(seconds):
    if math.isinf(seconds):
        return "not reached"
    unit, size = next(
        (unit, size)
        for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 0.0)]
        if seconds >= size
    )
    return f"{three_figures(seconds / (size or 1e-6)):,g}\N{NO-BREAK SPACE}{unit}"


def versus(work, ours, peer, theirs, aim):
    """Return a row that compares two times."""
    ratio = theirs / ours
    verdict = f"{aim}×" + ("" if ratio >= aim else ", missed") if aim else ""
    digits = 2 if aim and ratio < aim <= round(ratio, 1) else 1  # Keep a miss in sight.
    return {
        "Work": work,
        "rlbook": duration(ours),
        "Peer": f"{peer}, {duration(theirs)}",
        "Ratio": f"{ratio:.{digits}f}×" if math.isfinite(ratio) else "",
        "Aim": verdict,
    }


def study(function, settings, seeds):
    """Run a study that a stopped benchmark can go on with. Its runs are timed alone."""
    folder = STUDIES / function.__module__ / function.__name__
    return run_study(function, settings, seeds, folder, workers=1)


def by_seed(function, seeds, **settings):
    """Return what each seed's run gives, for one set of settings."""
    label = " ".join(map(str, settings.values()))
    return list(study(function, {label: settings}, seeds).results[label].values())
