"""The package's one exception and its one warning."""

import inspect
import warnings
from typing import Any


class Error(Exception):
    """Any failure, with the message that the command would print.

    `finding` names the fault for which a scan was refused, as `accept=` takes it, and is None otherwise.
    `result` is what the command would print with --json, if that is more than the message.
    """

    __module__ = "fdkrecon"

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}
        refusals = (entry for entry in self.result.get("findings", []) if entry["action"] == "refused")
        self.finding: str | None = next((entry["name"] for entry in refusals), None)


class ScanWarning(UserWarning):
    """The result may not be what you want, or a fault of the scan was repaired.

    `finding` is the fault's name, or None for any other warning. `is_repaired` tells whether it was repaired.
    """

    __module__ = "fdkrecon"

    def __init__(self, message: str, finding: str | None = None, is_repaired: bool = False) -> None:
        super().__init__(message)
        self.finding = finding
        self.is_repaired = is_repaired


def warn(warning: ScanWarning) -> None:
    """Attributes the warning to the line that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
