"""The exceptions that end a command without a traceback."""

import difflib
from collections.abc import Iterable


class ZooError(ValueError):
    """Invalid input or an unusable environment. Commands print the message as one line."""


class Interrupted(KeyboardInterrupt):
    """The process received SIGINT or SIGTERM."""

    def __init__(self, signal_number: int, message: str = "") -> None:
        super().__init__(message)
        self.signal_number = signal_number


def make_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> ZooError:
    """Build the error for a `name` that is not in `choices`, suggesting the closest matches."""
    valid = list(choices)
    if matches := difflib.get_close_matches(name.lower(), valid, n=3):
        return ZooError(f"unknown {kind} {name!r}; did you mean {' or '.join(matches)}?")
    matches = difflib.get_close_matches(name.lower(), valid, n=20, cutoff=0)
    ellipsis = ", ..." if len(valid) > len(matches) else ""
    return ZooError(f"unknown {kind} {name!r}; choose from {', '.join(matches)}{ellipsis}")


def summarize_error(error: BaseException) -> str:
    """Return the first line of a library's exception, for use inside a one-line message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]
