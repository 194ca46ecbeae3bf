"""`fenlei serve`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter
from cyclopts.config import Env, Toml

from fenlei._util.messages import printable
from fenlei.errors import InputError, spell_options_with
from fenlei_cli.main import as_flag
from fenlei_serve.models import name_models
from fenlei_serve.monitoring.logs import log, log_to_stderr
from fenlei_serve.options import (
    AccessOptions,
    Limits,
    ModelOptions,
    NetworkOptions,
    ServeOptions,
    TlsOptions,
)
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


def _flags(group: str) -> Parameter:
    return Parameter(name="*", group=group)


def _prepare_process(log_format: str) -> None:
    """For this process and for each worker, which starts afresh."""
    spell_options_with(as_flag)
    log_to_stderr(log_format)


@serve.default
def run(
    models: list[Path],
    *,
    workers: int = 1,
    config: Path | None = None,
    log_format: Literal["auto", "json", "text"] = "auto",
    loading: Annotated[ModelOptions | None, _flags("Models")] = None,
    network: Annotated[NetworkOptions | None, _flags("Network")] = None,
    access: Annotated[AccessOptions | None, _flags("Security")] = None,
    tls: Annotated[TlsOptions | None, _flags("Security")] = None,
    limits: Annotated[Limits | None, _flags("Limits")] = None,
) -> None:
    """Serve models over gRPC and HTTP.

    Parameters
    ----------
    models
        Model files, run folders, or folders of numbered versions (1.onnx, 2.onnx, ...).
    workers
        Processes that share the port. One for each core is best. Linux only.
    config
        A TOML file of these options. Each is also read from the environment, as in
        FENLEI_SERVE_PORT. A flag beats a variable, which beats the file.
    log_format
        auto is text on a terminal, and JSON lines elsewhere.
    """
    groups = filter(None, (loading, network, access, tls, limits))
    given = {name: value for group in groups for name, value in vars(group).items()}
    if not 1 <= workers <= 256:
        raise InputError(f"--workers must be from 1 to 256, not {workers}.")
    _prepare_process(log_format)
    share_cores(workers)
    names = list(name_models(models))
    tend: Callable[[float], None] = time.sleep
    server: Server | Supervisor
    options: ServeOptions
    if workers == 1:
        server = options = Server(models, **given)
    else:
        prepare = partial(_prepare_process, log_format)
        server = Supervisor(models, ServeOptions(**given), workers, prepare)
        options, tend = server.options, server.tend
    stop = StopSignal()
    with server:
        settle()
        ports = {
            name: getattr(options, name) for name in ("http_port", "health_port", "metrics_port")
        }
        log(
            "serving", address=server.address, transport=options.transport, workers=workers, **ports
        )
        print(printable(f"Serving {', '.join(names)} on {server.address}"), flush=True)
        while not stop:
            tend(0.1)
        log("draining", seconds=options.drain_seconds)
    log("stopped")
