"""Summaries of scores, and their confidence intervals (Agarwal et al., 2021)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rlbook.core.arrays import to_array

__all__ = ["interval", "iqm", "mean_interval"]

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
    """Return a confidence interval for :func:`iqm`, or for its lead over a baseline's.

    It is the expanded percentile bootstrap (Hesterberg, 2015): the middle of the
    resampled IQMs, with more of the tails for fewer seeds, by Student's *t*. So its
    ends are scores that can occur. Use five seeds or more: the truth lies beyond the
    whole range of three seeds in one study of four, and of five in one of sixteen.

    Args:
        scores: One for each seed, from 2 to 1,000 of them.
        baseline: Those of another method, which are resampled separately. If the
            interval then holds 0, the seeds do not show which method is better.
        confidence: The probability that the interval holds the true value.
        seed: Decides the 10,000 resamples.

    Example:
        >>> low, high = interval([5, 6, 7, 8, 9], baseline=[0, 1, 2, 3, 4])
        >>> 0 < low < 5 < high
        True
    """
    rng = np.random.default_rng(seed)
    sides = [_read(scores)] if baseline is None else [_read(scores), -_read(baseline)]
    sizes = np.array([len(side) for side in sides])
    if sizes.min() < 2 or sizes.max() > MAX_SEEDS:
        raise ValueError(
            f"An interval needs from 2 to {MAX_SEEDS} scores, one for each seed; got "
            f"{' and '.join(map(str, sizes))}."
        )
    resampled = [_middle_mean(rng.choice(x, (RESAMPLES, len(x)))) for x in sides]
    count = sizes.min()
    tail = special.ndtr(
        -np.sqrt(count / (count - 1)) * _student_t(confidence, count - 1)
    )
    low, high = np.quantile(sum(resampled), [tail, 1 - tail])
    return float(low), float(high)


def mean_interval(
    values: ArrayLike, *, confidence: float = 0.95
) -> tuple[float, float]:
    """Return Student's confidence interval for the mean of independent values.

    Use it for one policy's episodes, or for two policies' differences on the same
    episodes. If all values are equal, it has no width. It is too narrow when the mean
    depends on an outcome that came up only a few times, such as a rare failure.

    Example:
        >>> [round(end, 2) for end in mean_interval([1, 2, 3])]
        [-0.48, 4.48]
    """
    array = _read(values)
    if len(array) < 2:
        raise ValueError("An interval needs 2 values or more; got 1.")
    error = array.std(ddof=1) / np.sqrt(len(array))
    margin = _student_t(confidence, len(array) - 1) * error
    return float(array.mean() - margin), float(array.mean() + margin)


def _student_t(confidence: float, degrees: float) -> float:
    """Return the t such that Student's T is within ±t with this probability."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be above 0 and below 1; got {confidence!r}.")
    return special.stdtrit(degrees, (1 + confidence) / 2)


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
