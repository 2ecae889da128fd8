"""What the chapters need in order to show code, time it and mark exercises."""

import functools
import inspect
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

__all__ = ["exercise", "source", "stopwatch"]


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

    An unsolved exercise thus never stops "Run all". The last verdict is kept in the
    function's ``passed``.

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
        vars(mark)["passed"] = verdict is None

    return mark
