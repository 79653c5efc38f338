"""Runs calls of the library.

Each call runs on a thread of its own, so that the caller's thread stays in Python, where Ctrl-C reaches it.
The library's callbacks only queue events for the caller's thread. Messages then appear in the right notebook
cell, and arrays are allocated on the caller's current CUDA stream.
"""

import ctypes
import json
import logging
import os
import queue
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import _arrays
from ._arrays import Array
from ._config import Config
from ._errors import Error, ScanWarning, warn
from ._library import (
    OK,
    TYPES,
    AllocateCallback,
    Callbacks,
    FdkArray,
    Message,
    MessageCallback,
    Option,
    Role,
    library,
)
from ._progress import ProgressBar

Result = dict[str, Any]

_POLL_SECONDS = 0.05

_INPUTS = {
    Role.PROJECTIONS: ("the projections", "(view, row, column)"),
    Role.FLATS: ("projections.flats", "(image, row, column) or (row, column)"),
    Role.DARKS: ("projections.darks", "(image, row, column) or (row, column)"),
}

logger = logging.getLogger("fdkrecon")


@dataclass
class _Allocation:
    """The library waits for `is_done`, and fails the call if `array` has no data by then."""

    role: Role
    array: FdkArray
    is_done: threading.Event = field(default_factory=threading.Event)


class _Events:
    """The link from the library's threads to the caller's. It does not refer to its job, so no cycle delays
    freeing that."""

    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[tuple[Message, str] | _Allocation | int] = queue.SimpleQueue()
        self.is_abandoned = threading.Event()

    def message(self, _user: int, kind: int, text: bytes) -> None:
        self.queue.put((Message(kind), text.decode(errors="replace")))

    def allocate(self, _user: int, role: int, array: Any) -> None:
        allocation = _Allocation(Role(role), FdkArray.from_buffer_copy(array.contents))
        self.queue.put(allocation)
        while not allocation.is_done.wait(_POLL_SECONDS):
            if self.is_abandoned.is_set():
                return
        array[0] = allocation.array


def _destroy(process: int, job: int, projector: ctypes.c_void_p) -> None:
    # A forked child has none of the threads that a projector would wait for.
    if os.getpid() == process:
        library.fdk_projector_destroy(projector)
        library.fdk_job_destroy(job)


class Job:
    """An fdk_job, and the projector that may be made from it. One thread at a time may use it.

    With `returns_arrays`, results are put into `results`, as arrays of the same kind as the projections.
    """

    def __init__(
        self, config: Config, options: Option = Option.NONE, returns_arrays: bool = False, out: Array = None
    ) -> None:
        self.handle, self.projector, self.process = library.fdk_job_create(), ctypes.c_void_p(), os.getpid()
        # At exit, a handler or a daemon thread may still be using the job.
        weakref.finalize(self, _destroy, self.process, self.handle, self.projector).atexit = False
        self.results: dict[Role, Array] = {}
        self._like = config.arrays.get(Role.PROJECTIONS)
        self._owners: list[object] = []
        # Is held during a call. Thread.join() will not do: before Python 3.13, one that is interrupted marks
        # its thread as ended.
        self._running = threading.Lock()
        self._events = _Events()
        self._callbacks = Callbacks(message=MessageCallback(self._events.message))
        if returns_arrays:
            self._callbacks.allocate = AllocateCallback(self._events.allocate)
        library.fdk_job_set_callbacks(self.handle, self._callbacks)
        is_verbose = logger.isEnabledFor(logging.DEBUG)
        library.fdk_job_set_options(self.handle, options | Option.VERBOSE if is_verbose else options)
        if config.path is None:
            library.fdk_job_set_config_text(self.handle, config.text(), None)
        else:
            library.fdk_job_set_config_file(self.handle, config.path)
            for setting in config.settings():
                library.fdk_job_add_setting(self.handle, setting)
        for role, array in config.arrays.items():
            self._set_array(role, _arrays.describe_images(array, *_INPUTS[role], role != Role.PROJECTIONS))
        if out is not None:
            self._set_array(Role.VOLUME, _arrays.describe_volume_out(out))
            self.results[Role.VOLUME] = out

    def _set_array(self, role: Role, description: _arrays.Description) -> None:
        self._owners.append(description.owner)
        library.fdk_job_set_array(self.handle, role, description.array)

    def _allocate(self, allocation: _Allocation) -> None:
        kind, wanted = _arrays.kind_of(self._like), allocation.array
        with _arrays.failures_of("the result"):
            array = self.results[allocation.role] = kind.empty(
                tuple(wanted.shape), TYPES[wanted.type], self._like
            )
            allocation.array, owner = kind.describe(array)
        self._owners.append(owner)
        allocation.is_done.set()

    def _serve(self, bar: ProgressBar, warnings: list[str]) -> int:
        """Handles the events of a call, and returns its status."""
        fraction = ctypes.c_double()
        while True:
            try:
                event = self._events.queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                stage = library.fdk_job_progress(self.handle, fraction)
                bar.update(stage.decode() if stage else "preparing", fraction.value)
                continue
            if isinstance(event, int):
                return event
            if isinstance(event, _Allocation):
                self._allocate(event)
            elif event[0] == Message.WARNING:
                warnings.append(event[1])
            elif logger.isEnabledFor(level := logging.DEBUG if event[0] == Message.DETAIL else logging.INFO):
                bar.erase()
                logger.log(level, "%s", event[1])

    def _work(self, call: Callable[[], int], is_abandoned: threading.Event) -> None:
        """As a method, it keeps the job alive until the call has returned."""
        with self._running:
            if not is_abandoned.is_set():
                self._events.queue.put(call())

    def run(self, call: Callable[[], int], bar: ProgressBar) -> Result:
        """`call` must hold references to the arrays that it uses, since a second Ctrl-C leaves it running."""
        events, warnings = self._events, list[str]()
        with self._running:
            events.queue, events.is_abandoned = queue.SimpleQueue(), threading.Event()
            library.fdk_job_set_cancelled(self.handle, False)
        worker = threading.Thread(
            target=self._work, args=(call, events.is_abandoned), name="fdkrecon", daemon=False
        )
        try:
            with _arrays.failures_of("starting a thread"):
                worker.start()
            status = self._serve(bar, warnings)
        except BaseException:
            events.is_abandoned.set()
            library.fdk_job_set_cancelled(self.handle, True)
            raise
        finally:
            with self._running:
                pass
            if worker.is_alive():
                worker.join()
        result: Result = json.loads(library.fdk_job_result(self.handle) or "{}")
        failure = library.fdk_job_error(self.handle).decode(errors="replace")
        _warn_of(result, warnings, bar)
        if status != OK:
            raise Error(failure, result)
        return result


def _warn_of(result: Result, warnings: list[str], bar: ProgressBar) -> None:
    """A finding that draws a warning is among the warnings too, and is given only once."""
    findings = [entry for entry in result.get("findings", []) if entry["action"] != "refused"]
    messages = tuple(entry["message"] for entry in findings)
    if findings or warnings:
        bar.erase()
    for entry in findings:
        warn(
            ScanWarning(f"{entry['message']} [{entry['name']}]", entry["name"], entry["action"] == "repaired")
        )
    for text in dict.fromkeys(result.get("warnings", warnings)):
        if not text.startswith(messages):
            warn(ScanWarning(text))
