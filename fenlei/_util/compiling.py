"""Compile a Numba function once for each machine, and survive a cache that cannot be used."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

_log = logging.getLogger(__name__)


class _Announcer(event.Listener):
    """Explains the wait when there is no cached copy."""

    said = False

    def on_start(self, event: object) -> None:
        if not _Announcer.said:
            _log.warning("Compiling for this CPU. It takes a few seconds, once.")
        _Announcer.said = True

    def on_end(self, event: object) -> None:
        pass


class _QuickCache(FunctionCache):
    """Numba's own first imports all that compiling needs, which is a third of our start-up."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def compile_for(function: Callable[..., Any], *arguments: object) -> Callable[..., Any]:
    """`function` as machine code that runs without the GIL, for arguments of just these types.

    It must leave making arrays to a function that it calls: counting references to its arguments
    would cost a fifth of a short call.
    """
    return _compile(function, tuple(map(numba.typeof, arguments)))


@cache
def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    dispatcher: Any = numba.njit(function, **options)
    with event.install_listener("numba:compile", _Announcer()):
        try:
            dispatcher._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
            try:
                dispatcher.compile(signature)
            except Exception:  # a damaged cache file can make unpickling raise anything
                dispatcher.recompile()  # empties the cache
                dispatcher.compile(signature)
        except (RuntimeError, OSError):  # nowhere to write the cache
            dispatcher = numba.njit(function, **options)
        # The entry point skips Numba's search for a signature, which costs more than a short text.
        entry_point: Callable[..., Any] = dispatcher.compile(signature)
    return entry_point
