"""Who may call: TLS, client certificates and the bearer token."""

import hmac
import ssl
from pathlib import Path

from fenlei._util.network import TOKEN_VARIABLE, find_token, is_loopback
from fenlei.errors import InputError, option
from fenlei_serve.options import ServeOptions


class Security:
    """Reads and checks the secrets at once, so that a slip stops the server from starting."""

    def __init__(self, options: ServeOptions) -> None:
        token = find_token(options.token_file and Path(options.token_file))
        self._token = token.encode() if token else None
        self.needs_token = token is not None
        exposed = not is_loopback(options.host)
        if exposed and not (token or options.tls_client_ca or options.insecure):
            raise InputError(
                f'Anyone who can reach "{options.host}" could call this server. Set '
                f"{TOKEN_VARIABLE}, give --token-file or --tls-client-ca, or add --insecure."
            )
        protected = options.tls_cert or options.plaintext_token or options.insecure
        if exposed and token and not protected:
            raise InputError(
                f"The token would cross the network unencrypted. Give {option('tls_cert')} and "
                f"{option('tls_key')}, or allow it with {option('plaintext_token', True)}."
            )
        files = (options.tls_cert, options.tls_key, options.tls_client_ca)
        self.cert, self.key, self.client_ca = (Path(f).read_bytes() if f else b"" for f in files)
        self.tls_context = _tls_context(options)

    def allows(self, authorization: str) -> bool:
        """Whether a call with this Authorization header may go on."""
        if self._token is None:
            return True
        scheme, _, token = authorization.partition(" ")
        same = hmac.compare_digest(token.encode(errors="replace"), self._token)
        return same and scheme.lower() == "bearer"


def _tls_context(options: ServeOptions) -> ssl.SSLContext | None:
    # Made even when only gRPC needs the files, since gRPC reports a bad one as a failure to bind.
    if options.tls_cert is None:
        return None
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
