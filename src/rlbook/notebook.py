"""What the chapters need to show code, time it, check claims and mark exercises."""

import copy
import functools
import inspect
import logging
import operator
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
from numpy.typing import NDArray

__all__ = ["exercise", "expect", "source", "stopwatch", "verify"]

CLAIMS = logging.getLogger("rlbook.claims")


def source(*objects: Any) -> "Source":
    """Return the code of functions or classes, highlighted when it ends a cell."""
    return Source("\n\n".join(textwrap.dedent(inspect.getsource(x)) for x in objects))


class Source(str):
    """Python code that a notebook shows as a code block."""

    def _repr_markdown_(self) -> str:
        return f"````python\n{self}````"


@contextmanager
def stopwatch(owner: Any, *names: str) -> Iterator[dict[str, float]]:
    """Add up the seconds spent in some functions of a module, class or object.

    Unlike ``cProfile`` from Python 3.12 on, a notebook's other threads cannot upset it.

    Example:
        >>> import time
        >>> with stopwatch(time, "sleep") as spent:
        ...     time.sleep(0.01)
        ...     time.sleep(0.01)
        >>> spent["sleep"] >= 0.02
        True
    """
    spent = dict.fromkeys(names, 0.0)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            spent[name] += time.perf_counter() - start
            return result

        return call

    with ExitStack() as stack:
        for name in names:
            wrapped = timed(name, getattr(owner, name))
            stack.enter_context(mock.patch.object(owner, name, wrapped))
        yield spent


def exercise(check: Callable[..., None]) -> Callable[..., None]:
    """Make a function of assertions print its verdict instead of raising it.

    An unsolved exercise thus never stops "Run all". The function keeps the last verdict
    as ``verdict``, and whether it was a pass as ``passed``.

    Example:
        >>> @exercise
        ... def check_double(double):
        ...     assert double(3) == 6, "Is it a square?"
        >>> check_double(lambda x: x * x)
        Not yet. Is it a square?
        >>> check_double(lambda x: x + x)
        Correct!
    """

    @functools.wraps(check)
    def mark(*answer: Any) -> None:
        verdict = None
        try:
            check(*answer)
        except AssertionError as error:
            verdict = f"Not yet. {error}"
        except Exception as error:
            verdict = f"Not yet. {type(error).__name__}: {error}"
        print(verdict or "Correct!")
        vars(mark).update(passed=verdict is None, verdict=verdict or "Correct!")

    return mark


def expect(
    claim: str,
    value: Any,
    *,
    above: Any = None,
    below: Any = None,
    near: Any = None,
    within: float = 1e-4,
) -> None:
    """Assert a claim about a result, and give its words and numbers if it fails.

    Every number in ``value`` must be ``above`` one mark, ``below`` another, or no
    further than ``within`` from ``near``. A mark is one number, or one for each. The
    number that came closest to failing goes to the logger ``rlbook.claims``.

    Example:
        >>> expect("Every seed learns", [480, 500], above=475)
        >>> expect("Every seed learns", [480, 312], above=475)
        Traceback (most recent call last):
        AssertionError: Every seed learns: expected above 475, but found 312.
    """
    if above is None and below is None and near is None:
        raise TypeError(f"{claim!r} needs a mark: pass above=, below= or near=.")
    found = _numbers(value)
    if not found.size:
        raise AssertionError(f"{claim}: there are no numbers to check.")
    if above is not None:
        _hold(claim, found, "above", above)
    if below is not None:
        _hold(claim, found, "below", below)
    if near is not None:
        _hold(claim, abs(found - _marks(near, found)), "a gap of at most", within)


def _hold(claim: str, found: NDArray[np.float64], relation: str, mark: Any) -> None:
    """Check the number that has the least room, or is NaN."""
    marks = _marks(mark, found)
    room = found - marks if relation == "above" else marks - found
    worst = room.argmin()
    value, mark = float(found.flat[worst]), float(marks.flat[worst])
    facts = {"relation": relation, "value": value, "mark": mark}
    CLAIMS.debug(claim, extra={"facts": facts})
    holds = {"above": operator.gt, "below": operator.lt}.get(relation, operator.le)
    if not holds(value, mark):
        raise AssertionError(
            f"{claim}: expected {relation} {mark:.4g}, but found {value:.4g}."
        )


def _marks(mark: Any, found: NDArray[np.float64]) -> NDArray[np.float64]:
    marks = _numbers(mark)
    if marks.ndim > found.ndim:
        raise ValueError(f"Marks of shape {marks.shape} do not fit {found.shape}.")
    return np.broadcast_to(marks, found.shape)


def verify(
    function: Callable[..., Any],
    *,
    given: Mapping[str, Any],
    gives: Any,
    mistakes: Mapping[str, Any] | None = None,
    within: float = 1e-3,
) -> None:
    """Assert that a reader's function gives the right answer for one input.

    The values of ``given`` are copied, and passed in order. ``mistakes`` has a hint for
    each wrong answer that is known, and only the hint that fits is shown.

    Example:
        >>> hints = {"That is the square.": 9, "That adds 2.": 5}
        >>> verify(lambda x: x * x, given={"x": 3}, gives=6, mistakes=hints)
        Traceback (most recent call last):
        AssertionError: That is the square.
        Given x = 3
        it gave 9
        and should give 6
    """
    answer = function(*copy.deepcopy(list(given.values())))
    if _agree(answer, gives, within):
        return
    hints = [hint for hint, x in (mistakes or {}).items() if _agree(answer, x, within)]
    inputs = ", ".join(f"{name} = {_shown(x)}" for name, x in given.items())
    lines = [*hints[:1], f"Given {inputs}", f"it gave {_shown(answer)}"]
    raise AssertionError("\n".join([*lines, f"and should give {_shown(gives)}"]))


def _plain(value: Any) -> Any:
    """Turn tensors, arrays and tuples into lists, at any depth."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(x) for x in value]
    return value


def _numbers(value: Any) -> NDArray[np.float64]:
    return np.asarray(_plain(value), dtype=np.float64)


def _agree(first: Any, second: Any, within: float) -> bool:
    first, second = _plain(first), _plain(second)
    if isinstance(first, list) and isinstance(second, list):
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(_agree(*x, within) for x in pairs)
    if isinstance(first, int | float) and isinstance(second, int | float):
        return first == second or abs(first - second) <= within
    return bool(first == second)


def _shown(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, float):
        return str(round(value, 4))
    return getattr(value, "__name__", None) or repr(value)
