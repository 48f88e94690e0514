"""The errors that a user sees. Each is one line: the cause, then the next step."""

__all__ = ["GdbextError", "InputError", "SetupError", "UsageError"]


class GdbextError(Exception):
    """A failure that is not a bug in gdbext. Commands print it and exit with 2."""

    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.next_step}"


class UsageError(GdbextError):
    """The command line is wrong, or the command does not apply to gdb's present state."""


class InputError(GdbextError):
    """A core, binary or text cannot be read."""


class SetupError(GdbextError):
    """A program or library that gdbext needs is missing or does not work."""
