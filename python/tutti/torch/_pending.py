"""A job's unfinished asynchronous calls, whether or not the program has kept their `Work`, and the memory they use."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from tutti import _native
from tutti._exit import logger
from tutti.torch._calls import Call, Event, Message
from tutti.torch._memory import Region, storage_of

Access = tuple[Tensor, bool, bool]
"""A tensor of the program's, whether a call writes it, and whether it does so from a copy."""


@dataclass(eq=False, slots=True)
class Use:
    call: Call
    region: Region
    is_written: bool
    index: dict[int, set["Use"]]


class Pending:
    """tutti itself keeps the order of collectives that use their tensors in place. For any other two calls that share
    memory, the later one finds the earlier here."""

    def __init__(self) -> None:
        self.calls: dict[Call, list[Use]] = {}
        # Both are by storage.
        self.watched: dict[int, set[Use]] = {}  # by messages, and by copies that are still to be written back
        self._in_place: dict[int, set[Use]] = {}  # by collectives
        self._lock = threading.RLock()

    def add(self, call: Call, accesses: Iterable[Access]) -> None:
        """From now on the call takes its last step even if nobody waits."""
        has_last_step = call.last_step is not None
        if not has_last_step and call.operation.ready():
            return
        plain = self.watched if isinstance(call, Message) else self._in_place
        uses = [
            Use(call, Region(tensor), is_written, self.watched if is_copied else plain)
            for tensor, is_written, is_copied in accesses
            if tensor.numel()
        ]
        with self._lock:
            self.calls[call] = uses
            for use in uses:
                use.index.setdefault(use.region.storage, set()).add(use)
        if has_last_step:
            call.when_finished(partial(self.forget, call))

    def forget(self, call: Call) -> None:
        """Forgets a call that is ready, unless its callbacks have yet to return."""
        if call in self.calls and (call.callbacks is None or call.callbacks.returned.done()):
            with self._lock:
                for use in self.calls.pop(call, ()):
                    of_storage = use.index[use.region.storage]
                    of_storage.remove(use)
                    if not of_storage:
                        use.index.pop(use.region.storage, None)

    def clashes(self, tensor: Tensor, is_written: bool, *, is_copied: bool) -> list[Call]:
        """The unfinished calls whose order matters to a new call of `tensor`, and which tutti would not order."""
        storage = storage_of(tensor)
        uses = [*self.watched.get(storage, ()), *(self._in_place.get(storage, ()) if is_copied else ())]
        uses = [use for use in uses if (is_written or use.is_written) and self._is_unfinished(use.call)]
        if not uses or not tensor.numel():
            return []
        region = Region(tensor)
        return [use.call for use in uses if region.overlaps(use.region)]

    def before_barrier(self, process_set: _native.ProcessSet) -> list[Event]:
        """What remains of the set's collectives once their operations have ended."""
        events: list[Event] = []
        for call, uses in self.calls.copy().items():
            if call.process_set is process_set and not isinstance(call, Message):
                if uses and self._is_unfinished(call):  # an earlier barrier has no uses, and waits for no more
                    events.append(call)
                if call.callbacks is not None:
                    events.append(call.callbacks)
        return events

    def complete_messages(self) -> None:
        """Writes the tensors of the receives that have ended."""
        for message in self.messages():
            self._is_unfinished(message)

    def messages(self) -> list[Message]:
        return [call for call in self.calls.copy() if isinstance(call, Message)]

    def end_messages(self, seconds: float) -> None:
        """Withdraws the receives that are unmatched, and aborts whichever others do not end within `seconds`."""
        deadline = time.monotonic() + seconds
        for message in self.messages():
            if not message.operation.cancel() and not message.operation.wait(deadline - time.monotonic()):
                logger.error("tutti: giving up %s, which nobody has waited for", message)
                message.operation.abort()

    def _is_unfinished(self, call: Call) -> bool:
        if not call.ready():
            return True
        self.forget(call)
        return False
