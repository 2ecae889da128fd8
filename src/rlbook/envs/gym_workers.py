"""Worker processes that outlast a Ctrl-C, are named when they fail, and always end."""

import pickle
import signal
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, partialmethod
from multiprocessing.connection import wait
from threading import Timer
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

AGAIN = "The workers have been stopped, so make the env again."
CLOSE_SECONDS = 10
FAILURE = "worker failure"  # The key in the info under which a worker reports one.


@dataclass
class _Failure:
    kind: type[Exception]
    trace: str


class Workers(AsyncVectorEnv):
    """A process for each copy. An exchange that is left half done stops them all."""

    fault = ""

    def __init__(self, makers: list[Callable[[], gymnasium.Env]]) -> None:
        remote: Any = [partial(_Remote, make) for make in makers]
        try:
            super().__init__(remote, copy=False, autoreset_mode=AutoresetMode.DISABLED)
        except (EOFError, ConnectionError):
            raise RuntimeError(
                "A worker died while making its env, and may have printed why. In a "
                'script, make the env under `if __name__ == "__main__":`.'
            ) from None
        self.call("ignore_interrupts")

    def _exchange(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if self.fault:
            raise RuntimeError(f"{self.fault} {AGAIN}")
        if method == "call":
            pickle.dumps((args, kwargs))  # Failing here leaves the workers running.
        try:
            result = getattr(super(), method)(*args, **kwargs)
        except BaseException as error:
            self.fault = f"{type(error).__name__} cut short a call to the workers."
            sentinels: list[Any] = [process.sentinel for process in self.processes]
            is_lost = isinstance(error, EOFError | ConnectionError)
            dead = wait(sentinels, timeout=1) if is_lost else []
            self.close(terminate=True)
            if not dead:
                raise
            code = self.processes[index := sentinels.index(dead[0])].exitcode
            self.fault = f"Worker {index} died, with exit code {code}."
            raise RuntimeError(f"{self.fault} {AGAIN}") from error
        answers = result if method == "call" else result[-1].get(FAILURE, ())
        for index, answer in enumerate(answers):
            if isinstance(answer, _Failure):
                self.fault = f"Worker {index} raised an error."
                self.close()
                raise answer.kind(f"{self.fault} {AGAIN}\n\n{answer.trace}")
        return result

    reset: Any = partialmethod(_exchange, "reset")
    step: Any = partialmethod(_exchange, "step")
    call: Any = partialmethod(_exchange, "call")

    def close_extras(self, timeout: Any = None, terminate: bool = False) -> None:
        """Let each worker close its env if all can answer, and kill any left over."""
        deadline = Timer(CLOSE_SECONDS, self._kill)
        try:
            if not terminate and all(p.is_alive() for p in self.processes):
                deadline.start()
                super().close_extras()
        finally:
            deadline.cancel()
            self._kill()
            for process in self.processes:
                process.join()

    def _kill(self) -> None:
        for process in self.processes:
            process.kill()


class _Remote(gymnasium.Wrapper):
    """Returns its errors as text. Gymnasium hangs on one that cannot be pickled."""

    def __init__(self, make: Callable[[], gymnasium.Env]) -> None:
        super().__init__(make())

    def _relay(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(self.env, method)(*args, **kwargs)
        except Exception as error:
            # Only such an error can be remade from a message alone.
            is_plain = type(error).__module__ == "builtins" and len(error.args) == 1
            kind = type(error) if is_plain else RuntimeError
            failure = _Failure(kind, traceback.format_exc())
        if method not in ("reset", "step"):
            return failure
        rest = (0.0, False, False) if method == "step" else ()
        return self.observation_space.sample(), *rest, {FAILURE: failure}

    reset: Any = partialmethod(_relay, "reset")
    step: Any = partialmethod(_relay, "step")
    render: Any = partialmethod(_relay, "render")
    call_env = partialmethod(_relay, "call_env")

    def ignore_interrupts(self) -> None:
        """A terminal sends Ctrl-C to every process, and it is for the main one."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
