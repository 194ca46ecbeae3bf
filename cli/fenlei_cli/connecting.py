"""The flags of every command that calls a server."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fenlei.client import Credentials


@Parameter(name="*", group="Connecting")
@dataclass(frozen=True, kw_only=True)
class ConnectFlags(Credentials):
    __doc__ = Credentials.__doc__

    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    token_file: Path | None = None
    # No flag, because other users can read command lines.
    token: Annotated[str | None, Parameter(parse=False)] = field(default=None, repr=False)
