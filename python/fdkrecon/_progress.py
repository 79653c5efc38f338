"""A progress bar on stderr, which terminals and notebooks redraw after a carriage return."""

import shutil
import sys
import time
from collections.abc import Callable

# True or False turns the bar on or off; None shows it in terminals and notebooks. A function gets the stage
# and the fraction of it that is done, in place of the bar.
Progress = bool | Callable[[str, float], object] | None

_QUIET_SECONDS = 0.5
_WIDEST_BAR = 30


class ProgressBar:
    """For `count` calls of the library in a row, of which `index` is running."""

    def __init__(self, progress: Progress, count: int = 1) -> None:
        if progress is None:
            progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._report = progress if callable(progress) else self._draw if progress else None
        self.index, self._count = 0, count
        self._start_seconds = self._stage_seconds = self._drawn_seconds = time.monotonic()
        self._stage = ""
        self._drawn_length = 0

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()

    def update(self, stage: str, fraction: float) -> None:
        if stage != self._stage and self._count == 1:
            self._stage, self._stage_seconds = stage, time.monotonic()
        if self._report:
            self._report(stage, (self.index + min(fraction, 1)) / self._count)

    def erase(self) -> None:
        if self._drawn_length:
            print("\r" + " " * self._drawn_length, end="\r", file=sys.stderr, flush=True)
        self._drawn_length = 0

    def _draw(self, stage: str, fraction: float) -> None:
        now_seconds = time.monotonic()
        if now_seconds < max(self._start_seconds + _QUIET_SECONDS, self._drawn_seconds + 0.09):
            return
        line = f"{stage}, {now_seconds - self._start_seconds:.0f} s"
        columns = shutil.get_terminal_size().columns - 1
        if fraction > 0:
            left_seconds = (now_seconds - self._stage_seconds) * (1 - fraction) / fraction
            width = max(min(columns - len(stage) - 24, _WIDEST_BAR), 0)
            bar = ("#" * int(fraction * width)).ljust(width, "-")
            line = f"{stage} [{bar}] {int(100 * fraction):3d}%, {left_seconds:.0f} s left"
        line = line.ljust(self._drawn_length)[:columns]
        print("\r" + line, end="", file=sys.stderr, flush=True)
        self._drawn_length, self._drawn_seconds = len(line), now_seconds
