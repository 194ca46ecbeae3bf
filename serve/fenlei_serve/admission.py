"""What a call may hold, and for how long: a place among those being answered, and memory.

A call takes a place only once its message is here, and memory only as the message arrives. A
caller that stalls therefore holds little, and loses that as soon as another needs it.
"""

import threading
from collections.abc import Iterable
from math import inf
from operator import attrgetter
from time import monotonic

from msgspec import Struct

from fenlei.backends.profiles import MB, Profile
from fenlei_serve.errors import Abandoned, Busy, Refusal, TimedOut, TooLarge, Unavailable
from fenlei_serve.options import Limits

# A message up to this size takes under a millisecond and little memory. It is not counted against
# the bytes in flight, so large requests never crowd small ones out.
SMALL_BYTES = 32 << 10
# A message is held as bytes, strings and code points: up to nine times its size. So this share of
# a budget comes to under a third of it.
_SHARE_OF_PROFILE = 1 / 32
_DEFAULT_BYTES_IN_FLIGHT = 32 * MB
_STALL_SECONDS = 1  # of silence, before a caller that owes a message can lose what it holds
_MOST_WAITING = 1024  # calls whose message has not arrived. On grpcio each has a thread
_FULL = "The server is full. Try again later."
_TOO_LATE = "The call's deadline passed."


class Call(Struct, eq=False, kw_only=True):
    """One call, as a transport presents it. Times are on the monotonic clock."""

    deadline: float = inf  # the caller's own
    read_by: float = inf  # when the message that is being read must be here
    stalls_at: float = inf  # from when silence counts against it
    reserved: int = 0  # bytes
    refusal: Refusal | None = None  # why it was ended from outside
    closed: bool = False

    def alive(self) -> bool:
        """Whether the caller still waits for a reply."""
        return not self.closed and monotonic() < self.deadline

    def interrupt(self) -> None:
        """Make the transport stop waiting and give `refusal`. Called from any thread."""
        raise NotImplementedError


class Admission:
    """Used from every transport's threads. Sets need no lock, and the count of bytes has one."""

    def __init__(self, limits: Limits, profile: Profile | None) -> None:
        self._limits = limits
        default = profile.memory_mb * MB * _SHARE_OF_PROFILE if profile else None
        allowed = limits.max_bytes_in_flight or int(default or _DEFAULT_BYTES_IN_FLIGHT)
        self.free_bytes = max(allowed, limits.max_message_bytes)
        self.most_open = limits.max_calls + limits.max_streams + _MOST_WAITING
        self._small = min(SMALL_BYTES, limits.max_message_bytes)
        self._lock = threading.RLock()
        self._open: set[Call] = set()
        self._streams: set[Call] = set()
        self._running: set[Call] = set()

    def __len__(self) -> int:
        return len(self._open)

    def open(self, call: Call, streams: bool, exempt: bool) -> None:
        """Let a call start sending. An `exempt` one is taken even when the server is full."""
        limits, now = self._limits, monotonic()
        if call.deadline <= now:
            raise TimedOut(_TOO_LATE)
        if len(self._running) >= limits.max_calls and not exempt:
            raise Busy(_FULL)
        if len(self._open) >= self.most_open and not self._evict(self._open - self._streams, inf):
            raise Busy(_FULL)
        if streams:
            if len(self._streams) >= limits.max_streams and not self._evict(self._streams, now):
                raise Busy(f"The limit of {limits.max_streams} open streams is reached.")
            self._streams.add(call)
        else:
            call.read_by = now + limits.read_seconds
        call.stalls_at = now + _STALL_SECONDS
        self._open.add(call)

    def receiving(self, call: Call, received: int, size: int) -> None:
        """Part of a message is here. `size` is that of the whole, as far as it is known."""
        if size > self._limits.max_message_bytes:
            raise TooLarge(size, self._limits.max_message_bytes)
        now = monotonic()
        call.read_by = min(call.read_by, now + self._limits.read_seconds)
        call.stalls_at = now + _STALL_SECONDS
        if received > self._small:
            self.reserve(call, size)

    def reserve(self, call: Call, size: int) -> None:
        """Count `size` bytes for the call, in place of what it had."""
        with self._lock:
            if call.closed:
                raise call.refusal or Abandoned()
            while size - call.reserved > self.free_bytes:
                holders = [other for other in list(self._open) if other.reserved]
                if not self._evict(set(holders) - {call}, monotonic()):
                    raise Busy("The server holds too many large requests. Try again later.")
            self.free_bytes -= size - call.reserved
            call.reserved = size

    def begin(self, call: Call, size: int) -> None:
        """Give a place to a call whose whole message, of `size` bytes, is here."""
        call.read_by = call.stalls_at = inf
        if size > self._small or call.reserved:
            if size > self._limits.max_message_bytes:
                raise TooLarge(size, self._limits.max_message_bytes)
            self.reserve(call, size)
        if len(self._running) >= self._limits.max_calls:
            raise Busy(_FULL)
        self._running.add(call)

    def end(self, call: Call) -> None:
        """Nothing works on the call's message any more. That can be after `close`."""
        self._running.discard(call)
        if call.reserved:
            self._release(call)
        if call in self._streams:
            call.stalls_at = monotonic() + self._limits.read_seconds

    def close(self, call: Call) -> None:
        call.closed = True
        self._open.discard(call)
        self._streams.discard(call)
        if call.reserved and call not in self._running:
            self._release(call)

    def sweep(self) -> None:
        """End the calls whose time is up."""
        now = monotonic()
        for call in list(self._open):
            if call.deadline <= now:
                self._stop(call, TimedOut(_TOO_LATE))
            elif call.read_by <= now:
                seconds = self._limits.read_seconds
                self._stop(call, TimedOut(f"The request did not arrive within {seconds:g} s."))

    def _release(self, call: Call) -> None:
        with self._lock:
            self.free_bytes += call.reserved
            call.reserved = 0

    def _evict(self, calls: Iterable[Call], stalled_by: float) -> bool:
        """End the one of `calls` that stalled first, if that is before `stalled_by`."""
        call = min(list(calls), key=attrgetter("stalls_at"), default=None)
        if call is None or call.stalls_at >= stalled_by:
            return False
        self._stop(call, Unavailable("The call was silent, and another needed its place."))
        return True

    def _stop(self, call: Call, refusal: Refusal) -> None:
        with self._lock:
            call.refusal = refusal
            self.close(call)
        call.interrupt()
