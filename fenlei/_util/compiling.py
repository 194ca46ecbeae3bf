"""Compile a Numba function once for each machine, and survive a cache that cannot be used.

`_QuickCache` and `_nrt` rest on Numba's private names, which is why pyproject.toml bounds its
version. Before raising that bound, run tests/core/test_classifier.py on the new release.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

_log = logging.getLogger(__name__)


class _CompileNotice(event.Listener):
    """Explains the wait when there is no cached copy."""

    logged = False

    def on_start(self, event: object) -> None:
        if not _CompileNotice.logged:
            _log.warning("Compiling for this CPU. It takes a few seconds, once.")
        _CompileNotice.logged = True

    def on_end(self, event: object) -> None:
        pass


class _QuickCache(FunctionCache):
    """Numba's own first imports all that compiling needs, even when it finds a cached copy.

    From a process's start to its first answer takes 0.40 s and 179 MB with this cache, and 0.58 s
    and 198 MB with `cache=True`.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def compile_for(function: Callable[..., Any], *arguments: object) -> Callable[..., Any]:
    """`function` as machine code that runs without the GIL, for arguments of just these types.

    It must leave making arrays to a function that it calls: counting references to its arguments
    would take a call on one headline from 2.6 to 3.2 µs.
    """
    return _compile(function, tuple(map(numba.typeof, arguments)))


@cache
def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    dispatcher: Any = numba.njit(function, **options)
    with event.install_listener("numba:compile", _CompileNotice()):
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
