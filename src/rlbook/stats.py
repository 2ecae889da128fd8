"""Summing up a method's seeds, and how sure the summary is (Agarwal et al., 2021)."""

import numpy as np
from numpy.typing import ArrayLike

from rlbook.core.arrays import to_array
from rlbook.core.checks import check_fraction

__all__ = ["interval", "iqm"]

RESAMPLES = 10_000
MAX_SEEDS = 1000


def iqm(scores: ArrayLike) -> float:
    """Return the interquartile mean: the mean of the middle half of the scores.

    It drops ``len(scores) // 4`` from each end, so one disaster cannot sway it.

    Example:
        >>> iqm([9, 480, 490, 500])
        485.0
    """
    return float(_middle_mean(_read(scores)))


def interval(
    scores: ArrayLike,
    baseline: ArrayLike | None = None,
    *,
    confidence: float = 0.95,
    seed: int = 0,
) -> tuple[float, float]:
    """Return a bootstrap interval for :func:`iqm`, or for its lead over a baseline's.

    The seeds are redrawn with replacement 10,000 times, and the interval holds the
    middle share of the results. With fewer than ten seeds or so, it is too narrow.

    Args:
        scores: One for each seed, from 2 to 1,000 of them.
        baseline: Those of another method, which are redrawn separately. If the
            interval then holds 0, the seeds do not show which method is better.
        confidence: The share of the results to hold.
        seed: Decides the redrawing.

    Example:
        >>> low, high = interval([5, 6, 7, 8, 9], baseline=[0, 1, 2, 3, 4])
        >>> 0 < low < 5 < high
        True
    """
    check_fraction(confidence=confidence)
    rng = np.random.default_rng(seed)

    def redrawn(given: ArrayLike) -> np.ndarray:
        if not 2 <= len(found := _read(given)) <= MAX_SEEDS:
            raise ValueError(
                f"An interval needs from 2 to {MAX_SEEDS} scores, one for each seed; "
                f"got {len(found)}."
            )
        return _middle_mean(rng.choice(found, (RESAMPLES, len(found))))

    results = redrawn(scores) - (0 if baseline is None else redrawn(baseline))
    low, high = np.quantile(results, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def _middle_mean(scores: np.ndarray) -> np.ndarray:
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def _read(scores: ArrayLike) -> np.ndarray:
    array = to_array(scores).astype(float)
    if array.ndim != 1 or not array.size:
        raise ValueError(
            f"Expected one score for each seed; got shape {list(array.shape)}. Average "
            "each seed's episodes first."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"A score is NaN or infinite, in {array}.")
    return array
