"""The ``train_*`` functions."""

import inspect
from collections.abc import Callable
from typing import ParamSpec

from rlbook.runs.run import Run
from rlbook.training.trainer import Trainer

P = ParamSpec("P")


def as_function(kind: Callable[P, Trainer]) -> Callable[P, Run]:
    """Return the function that makes such a trainer and plays all of its rounds."""

    def train(*arguments: P.args, **keywords: P.kwargs) -> Run:
        return kind(*arguments, **keywords).train()

    train.__name__ = train.__qualname__ = f"train_{kind.__name__.lower()}"
    train.__module__ = kind.__module__
    train.__doc__ = f"Return ``{kind.__name__}(...).train()``, a :class:`Run`. "
    train.__doc__ += f"The arguments are those of :class:`{kind.__name__}`."
    signature = inspect.signature(kind).replace(return_annotation=Run)
    vars(train).update(__signature__=signature, trainer=kind)
    return train
