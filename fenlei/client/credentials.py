"""How a client proves who it is, and checks who the server is."""

from dataclasses import dataclass, field
from pathlib import Path

import grpc

from fenlei._util.files import StrPath
from fenlei._util.network import checked_token, find_token, is_local_target
from fenlei.errors import InputError, option


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """TLS and the bearer token, for `Client` and `AsyncClient`.

    Parameters
    ----------
    tls
        Use TLS, trusting the public certificate authorities.
    tls_ca
        Use TLS, trusting the certificates in this PEM file.
    tls_cert
        The client's certificate, for mutual TLS.
    tls_key
        The private key of that certificate.
    token_file
        A file that holds the bearer token. Without it, FENLEI_TOKEN is used if it is set.
    token
        The bearer token itself.
    plaintext_token
        Send the token to another machine without TLS, where the network can read it.

    Examples
    --------
    >>> credentials = Credentials(tls_ca="ca.pem", token_file="token")
    """

    tls: bool = False
    tls_ca: StrPath | None = None
    tls_cert: StrPath | None = None
    tls_key: StrPath | None = None
    token_file: StrPath | None = None
    token: str | None = field(default=None, repr=False)
    plaintext_token: bool = False

    @property
    def uses_tls(self) -> bool:
        """Whether any of the TLS settings is given."""
        return any((self.tls, self.tls_ca, self.tls_cert, self.tls_key))

    def for_channel(self) -> grpc.ChannelCredentials | None:
        """gRPC's form of the TLS settings, or None without TLS."""
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError(f"Mutual TLS needs both {option('tls_cert')} and {option('tls_key')}.")
        if not self.uses_tls:
            return None
        files = (self.tls_ca, self.tls_key, self.tls_cert)
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))

    def metadata(self, address: str) -> tuple[tuple[str, str], ...]:
        """The headers of a call to `address`. Refuses to expose the token on the way there."""
        if self.token is None and (token := find_token(self.token_file)) is None:
            return ()
        if self.token is not None:
            token = checked_token(self.token, "token")
        if not (self.uses_tls or self.plaintext_token or is_local_target(address)):
            raise InputError(
                f"{address}: the token would cross the network unencrypted. Use "
                f"{option('tls', True)} or {option('tls_ca')}, or allow it with "
                f"{option('plaintext_token', True)}."
            )
        return (("authorization", f"Bearer {token}"),)
