"""A job's unfinished messages, whether or not the program has kept their `Work`."""

import threading
import time
from dataclasses import dataclass
from math import inf

from torch import Tensor

from tutti import ANY_RANK, Error, TimedOutError, _native
from tutti._runtime import logger


@dataclass(eq=False, slots=True)
class Message:
    """A send or a receive. As under Gloo, its time-out counts from the wait, so the operation itself has none."""

    operation: _native.Operation
    process_set: _native.ProcessSet
    is_send: bool
    peer: int
    tag: int
    timeout: float
    storage: int = 0
    addresses: range = range(0)

    def wait(self, timeout: float) -> None:
        if self.operation.ready():
            return
        waited, period = 0.0, self.process_set.stall_warning()
        while not self.operation.wait(min(period, timeout - waited)):
            waited += period
            if waited >= timeout:
                self._give_up(timeout)
                return
            logger.warning("tutti: %s at %s has waited %g s", self, _native.calling_place(), waited)

    def __str__(self) -> str:
        members = self.process_set.members()
        peer = "any rank" if self.peer == ANY_RANK else f"rank {members[self.peer]}"
        direction = "send to" if self.is_send else "recv from"
        return f"rank {members[self.process_set.rank()]}'s {direction} {peer} with tag {self.tag}"

    def _give_up(self, timeout: float) -> None:
        self.operation.abort()
        try:
            self.operation.finish(inf)
        except Error as error:
            ranks = [] if self.peer == ANY_RANK else [self.process_set.members()[self.peer]]
            problem = f"{self} at {_native.calling_place()} has timed out after {timeout:g} s"
            raise TimedOutError(problem, ranks) from error


def addresses_of(tensor: Tensor) -> range:
    return range(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes)


class Pending:
    """A message is in here from its start until it has ended and its `Work` has been waited for or dropped."""

    def __init__(self) -> None:
        self.messages: dict[int, set[Message]] = {}  # by the storage of their tensors
        self._lock = threading.RLock()

    def add(self, message: Message, tensor: Tensor) -> None:
        message.storage, message.addresses = tensor.untyped_storage().data_ptr(), addresses_of(tensor)
        with self._lock:
            self.messages.setdefault(message.storage, set()).add(message)

    def discard(self, message: Message) -> None:
        with self._lock:
            if message in (of_storage := self.messages.get(message.storage, set())):
                of_storage.remove(message)
                if not of_storage:
                    del self.messages[message.storage]

    def messages_on(self, tensor: Tensor) -> list[Message]:
        """The unfinished messages that use some of the memory of a contiguous tensor."""
        own = addresses_of(tensor)
        return [
            message
            for message in list(self.messages.get(tensor.untyped_storage().data_ptr(), ()))
            if message.addresses.start < own.stop
            and own.start < message.addresses.stop
            and not message.operation.ready()
        ]

    def all_messages(self) -> list[Message]:
        return [message for of_storage in list(self.messages.values()) for message in list(of_storage)]

    def end(self, seconds: float) -> None:
        """Withdraws the receives that are unmatched, and aborts whatever else does not end within `seconds`."""
        deadline = time.monotonic() + seconds
        for message in self.all_messages():
            if not message.operation.cancel() and not message.operation.wait(deadline - time.monotonic()):
                logger.error("tutti: giving up %s, which nobody has waited for", message)
                message.operation.abort()
