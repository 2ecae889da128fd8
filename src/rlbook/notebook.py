"""What the chapters need in order to show code and to mark exercises."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

__all__ = ["exercise", "source"]


def source(*objects: Any) -> "Source":
    """Return the code of functions or classes, highlighted when it ends a cell."""
    return Source("\n\n".join(textwrap.dedent(inspect.getsource(x)) for x in objects))


class Source(str):
    """Python code that a notebook shows as a code block."""

    def _repr_markdown_(self) -> str:
        return f"````python\n{self}````"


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
