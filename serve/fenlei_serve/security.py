"""Who may call: the bearer token, the rules for web pages, TLS and client certificates."""

import hmac
import re
import ssl
from functools import lru_cache
from pathlib import Path

from fenlei._util.network import TOKEN_VARIABLE, find_token, is_loopback, without_port
from fenlei.errors import InputError, option
from fenlei_serve.errors import Forbidden, Unauthenticated
from fenlei_serve.options import AccessOptions, ServeOptions

# Nobody can point these at another machine, as DNS rebinding does with a name.
_FIXED_HOST = re.compile(r"localhost|\d{1,3}(\.\d{1,3}){3}|\[[\da-f:.]+\]")


class Access:
    """Reads the token at once, so that a slip stops the server from starting."""

    def __init__(self, options: AccessOptions) -> None:
        token = find_token(options.token_file)
        self._token = token.encode() if token else b""
        self.needs_token = token is not None
        self._hosts = frozenset(without_port(host).lower() for host in options.allowed_hosts)
        self.origins = frozenset(origin.lower().encode() for origin in options.cors_origins)

    def check_token(self, authorization: bytes) -> None:
        scheme, _, token = authorization.partition(b" ")
        same = hmac.compare_digest(token, self._token) and scheme.lower() == b"bearer"
        if self.needs_token and not same:
            raise Unauthenticated("The token is missing or wrong.")

    def check_host(self, host: bytes, local_address: str) -> None:
        """Refuse a page whose own site's name has been pointed at this machine."""
        if not _is_allowed(host, local_address, self._hosts):
            raise Forbidden(f"That Host is not served. Add it to {option('allowed_hosts')}.")

    def allows_origin(self, origin: bytes) -> bool:
        return origin in self.origins or b"*" in self.origins


@lru_cache(maxsize=64)
def _is_allowed(host: bytes, local_address: str, allowed: frozenset[str]) -> bool:
    name = without_port(host.decode("latin-1").lower())
    if name in allowed or "*" in allowed or _FIXED_HOST.fullmatch(name):
        return True
    return not (allowed or is_loopback(local_address))


def check_ports_are_protected(options: ServeOptions) -> None:
    """Refuse settings that would expose the models or the token, and TLS files that are wrong."""
    has_token = Access(options).needs_token
    tls_context(options)  # a transport would report a bad file as a failure to bind
    if is_loopback(options.host) or options.insecure:
        return
    if not (has_token or options.tls_client_ca):
        raise InputError(
            f'Anyone who can reach "{options.host}" could call this server. Set {TOKEN_VARIABLE}, '
            f"give {option('token_file')} or {option('tls_client_ca')}, or allow it with "
            f"{option('insecure', True)}."
        )
    if not (options.tls_cert or options.plaintext_token):
        raise InputError(
            f"The token would cross the network unencrypted. Give {option('tls_cert')} and "
            f"{option('tls_key')}, or allow it with {option('plaintext_token', True)}."
        )


def tls_context(options: ServeOptions) -> ssl.SSLContext | None:
    if options.tls_cert is None:
        return None
    for file in filter(None, (options.tls_cert, options.tls_key, options.tls_client_ca)):
        Path(file).open("rb").close()  # ssl would not say which file is missing
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
    except ssl.SSLError as error:
        raise InputError(
            f"{options.tls_cert} and {options.tls_key}: "
            "not a PEM certificate and its unencrypted private key."
        ) from error
    if options.tls_client_ca:
        try:
            context.load_verify_locations(options.tls_client_ca)
        except ssl.SSLError as error:
            raise InputError(f"{options.tls_client_ca}: holds no PEM certificate.") from error
        context.verify_mode = ssl.CERT_REQUIRED
    return context
