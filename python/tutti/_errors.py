"""The exceptions, one for each of the library's error codes."""

from collections.abc import Iterable


class Error(RuntimeError):
    """What tutti raises. `ranks` has the world ranks to blame, and is empty where no rank is at fault."""

    def __init__(self, message: str, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ranks = tuple(ranks)


class InvalidArgumentError(Error, ValueError):
    """A member passed an argument, or has a setting, that cannot be used."""


class MismatchError(Error):
    """Members disagree on an operation, or ranks on a setting."""


class TimedOutError(Error):
    """A deadline passed."""


class PeerLostError(Error):
    """A rank that was needed has died, frozen or left, or this rank is out of the job."""


class AbortedError(Error):
    """A member gave up an unfinished operation."""


class ClosedError(Error):
    """This process is not in the job: it has left, or is a forked child."""


class SystemFailureError(Error):
    """The operating system or a library refused something."""


class CancelledError(Error):
    """The program has withdrawn a receive."""


_BY_CODE = {
    "invalid_argument": InvalidArgumentError,
    "mismatch": MismatchError,
    "timeout": TimedOutError,
    "peer_lost": PeerLostError,
    "aborted": AbortedError,
    "closed": ClosedError,
    "system": SystemFailureError,
    "cancelled": CancelledError,
}

for _kind in (Error, *_BY_CODE.values()):
    _kind.__module__ = "tutti"  # as tracebacks should name them


def error_for(code: str, message: bytes, ranks: list[int]) -> Error:
    """The extension module calls this. A message may quote a name that was cut in the middle of a character."""
    return _BY_CODE[code](message.decode(errors="replace"), ranks)
