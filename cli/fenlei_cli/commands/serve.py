"""`fenlei serve`."""

import time
from collections.abc import Callable
from pathlib import Path

from cyclopts import App, ArgumentCollection, CycloptsError
from cyclopts.config import Env, Toml

from fenlei._util.messages import printable
from fenlei.errors import InputError
from fenlei_serve.models import name_models
from fenlei_serve.monitoring.logs import log, log_to_stderr
from fenlei_serve.options import ServeOptions
from fenlei_serve.process import StopSignal, settle, share_cores
from fenlei_serve.server import Server
from fenlei_serve.workers import Supervisor


def _read_config(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Fill in, from the file that --config names, what neither a flag nor a variable gave."""
    for token in arguments["--config"].tokens:
        try:
            Toml(token.value, must_exist=True, use_commands_as_keys=False)(app, commands, arguments)
        except CycloptsError as error:
            error.verbose = False
            raise InputError(f"{token.value}: {error}") from error


serve = App(name="serve", config=[Env("FENLEI_SERVE_", command=False, show=False), _read_config])


@serve.default
def run(
    models: list[Path],
    *,
    workers: int = 1,
    config: Path | None = None,
    options: ServeOptions | None = None,
) -> None:
    """Serve models over gRPC.

    Parameters
    ----------
    models
        Model files, run folders, or folders of numbered versions (1.onnx, 2.onnx, ...).
    workers
        Processes that share the port. One for each core is best. Linux only.
    config
        A TOML file of these options. Each is also read from the environment, as in
        FENLEI_SERVE_PORT. A flag beats a variable, which beats the file.
    """
    options = options or ServeOptions()
    if not 1 <= workers <= 256:
        raise InputError(f"--workers must be from 1 to 256, not {workers}.")
    log_to_stderr(options.log_format)
    share_cores(workers)
    names = list(name_models(models))
    tend: Callable[[float], None] = time.sleep
    server: Server | Supervisor
    if workers == 1:
        server = Server(models, options)
    else:
        server = Supervisor(models, options, workers)
        tend = server.tend
    stop = StopSignal()
    with server:
        settle()
        ports = {"health_port": server.health_port, "metrics_port": server.metrics_port}
        log("serving", address=server.address, workers=workers, **ports)
        print(printable(f"Serving {', '.join(names)} on {server.address}"), flush=True)
        while not stop:
            tend(0.1)
        log("draining", seconds=options.drain_seconds)
    log("stopped")
