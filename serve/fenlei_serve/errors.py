"""Why a call is refused. Each error knows its statuses, and its message goes to the caller."""


class Refusal(Exception):
    status, http_status = "INTERNAL", 500


class BadRequest(Refusal):
    status, http_status = "INVALID_ARGUMENT", 400


class BadFraming(Refusal):
    """The bytes around a message, or its compression, break the protocol."""

    status, http_status = "INTERNAL", 400


class Unsupported(Refusal):
    """A content type or a compression that is not served."""

    status, http_status = "UNIMPLEMENTED", 415


class NoSuchMethod(Refusal):
    status, http_status = "UNIMPLEMENTED", 404


class WrongVerb(Refusal):
    status, http_status = "UNIMPLEMENTED", 405


class NotFound(Refusal):
    status, http_status = "NOT_FOUND", 404


class NoSuchVersion(Refusal):
    status, http_status = "FAILED_PRECONDITION", 404


class TooLarge(Refusal):
    status, http_status = "RESOURCE_EXHAUSTED", 413

    def __init__(self, size: int, limit: int) -> None:
        # gRPC's own words, so that both transports say the same.
        super().__init__(f"Received message larger than max ({size} vs. {limit})")


class Busy(Refusal):
    status, http_status = "RESOURCE_EXHAUSTED", 429


class Unavailable(Refusal):
    status, http_status = "UNAVAILABLE", 503


class TimedOut(Refusal):
    status, http_status = "DEADLINE_EXCEEDED", 408


class Abandoned(Refusal):
    """The caller cancelled, or its deadline passed."""

    status, http_status = "CANCELLED", 499

    def __init__(self) -> None:
        super().__init__("The call was cancelled, or its deadline passed.")


class Unauthenticated(Refusal):
    status, http_status = "UNAUTHENTICATED", 401


class Forbidden(Refusal):
    status, http_status = "PERMISSION_DENIED", 403
