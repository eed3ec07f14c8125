"""The ways in which a command stream can fail to run."""

from armsdk.errors import ArmsdkError, InputError


class CommandError(ArmsdkError):
    """A failure that belongs to one command."""

    offset: int | None = None  # In bytes from the first command.
    command: str = "command"

    def __str__(self) -> str:
        message = super().__str__()
        if self.offset is None:
            return message
        return f"{message} ({self.command} at byte {self.offset} of the command stream)"


class StreamError(CommandError, InputError):
    """The stream is damaged, or does something that no valid stream does."""


class ParseError(StreamError):
    """A command is unknown or cut short, or its registers make no sense."""


class WeightError(StreamError):
    """The compressed weights or the scale records do not fit the operation."""


class OrderError(StreamError):
    """An access that no wait or block dependency orders after the one that it must follow."""


class DependencyError(OrderError):
    """An operation's block dependency lets it read what the one before has yet to write."""

    follows_transpose = False  # That is where Vela makes this mistake.


class AccessError(StreamError):
    """A memory access that is not allowed."""

    region: int | None = None  # None for the NPU's own table memory.
    address: int = 0  # From the start of the region.


class BusError(AccessError):
    """An access outside a region, or a write to a read-only one."""


class UnwrittenReadError(AccessError):
    """A read of memory that nothing wrote."""


class NotModelledError(CommandError):
    """The stream may be valid, but the model does not know what hardware does with it."""


def not_modelled(feature: str) -> NotModelledError:
    return NotModelledError(f"The NPU model does not cover {feature}")
