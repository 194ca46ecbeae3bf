"""An event loop on a thread of its own, so that a program's own loop or main thread stays free."""

import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run  # an eighth more calls a second than asyncio's own loop


def start_loop(
    serve: Callable[[Callable[[], None]], Coroutine[Any, Any, None]],
) -> threading.Thread:
    """Run `serve(started)`. Returns once it has called `started`, or raises what it raised."""
    ready: Future[None] = Future()

    def work() -> None:
        try:
            run(serve(lambda: ready.set_result(None)))
        except BaseException as error:
            if ready.done():
                raise
            ready.set_exception(error)

    thread = threading.Thread(target=work, name="fenlei-loop", daemon=True)
    thread.start()
    ready.result()
    return thread
