"""The Python package shares its process: the GIL, Ctrl-C, the terminal, and memory."""

import gc
import os
import pty
import re
import signal
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import program
import pytest
from array_kinds import COMPUTE, output_of_python, start_python
from phantoms import ALIGNED, scanner

import fdkrecon

# Each call would take a minute or more on one thread of a CPU. The projections are those of a round rod.
LONG_CALLS = """
import numpy as np, fdkrecon
geometry = dict(source_to_axis_mm=900, source_to_detector_mm=1800, pixel_mm=1, angles_deg={"range": 360})
sections = dict(geometry=geometry, compute={"devices": "cpu", "threads": 1})
chords = np.float32(np.sqrt(np.maximum(200**2 - (np.arange(512) - 255.5) ** 2, 0)) / 200)
views = np.broadcast_to(chords, (4000, 256, 512))
A = fdkrecon.Projector(views=4000, detector=(512, 256), **sections)
volume = np.broadcast_to(np.float32(1), A.volume_shape)
scan = dict(projections={"values": "attenuation", "count": 4000}, **sections)
calls = {
    "reconstruct": lambda **options: fdkrecon.reconstruct(views, **scan, **options),
    "forward": lambda: A.forward(volume),
    "adjoint": lambda: A.adjoint(views),
    "fbp": lambda: A.fbp(views),
    "simulate": lambda: fdkrecon.simulate(simulation={"detector": [512, 512]}, **scan),
}
"""

INTERRUPTED = """
import sys
print("started", flush=True)
try:
    calls[sys.argv[1]]()
except KeyboardInterrupt:
    print("stopped", flush=True)
import threading
small = fdkrecon.Projector(views=8, detector=(8, 8), **sections)
print(threading.active_count(), small.forward(np.ones(small.volume_shape)).any())
"""


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("name", "after_seconds"),
    [("reconstruct", 0.05), ("reconstruct", 0.6), ("forward", 1), ("fbp", 1.5), ("simulate", 0.3)]
    + [
        pytest.param(name, seconds, marks=pytest.mark.slow)
        for name, seconds in [("reconstruct", 8), ("adjoint", 3)]
    ],
)
def test_ctrl_c_stops_a_call_within_a_second(name, after_seconds, figure):
    with start_python("-c", LONG_CALLS + INTERRUPTED, name) as child:
        assert child.stdout.readline() == "started\n", child.stderr.read()
        time.sleep(after_seconds)
        child.send_signal(signal.SIGINT)
        start_seconds = time.monotonic()
        assert child.stdout.readline() == "stopped\n"
        assert figure(time.monotonic() - start_seconds) < 1
        assert child.communicate(timeout=60) == ("1 True\n", "")


def long_calls():
    names = {}
    exec(LONG_CALLS, names)
    return names["calls"]


class Enough(Exception):
    pass


@pytest.mark.host_only
def test_other_threads_run_meanwhile_and_a_function_gets_the_progress():
    ticks, reports, is_done = [], [], threading.Event()

    def tick():
        while not is_done.wait(0.01):
            ticks.append(time.monotonic())

    def report(stage, fraction):
        reports.append((stage, fraction))
        if stage == "reconstructing" and fraction > 0:
            raise Enough

    (ticker := threading.Thread(target=tick)).start()
    try:
        with pytest.raises(Enough):
            long_calls()["reconstruct"](progress=report)
    finally:
        is_done.set()
        ticker.join()
    assert len(ticks) > 20 and max(np.diff(ticks)) < 0.5
    assert reports[0] == ("preparing", 0) and reports[-1][1] < 1


SHOWN = """
import os, signal, sys, threading, types
if sys.argv[1] == "notebook":
    sys.modules["ipykernel"] = types.ModuleType("ipykernel")
threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    calls["simulate"]()
except KeyboardInterrupt:
    pass
"""


@pytest.mark.host_only
@pytest.mark.parametrize("place", ["terminal", "notebook", "log"])
def test_a_long_call_shows_a_bar_where_someone_watches(place):
    reader, writer = pty.openpty() if place == "terminal" else os.pipe()
    output_of_python("-c", LONG_CALLS + SHOWN, place, stderr=writer)
    os.write(writer, b"$")
    shown = os.read(reader, 1 << 16).decode().removesuffix("$")
    os.close(reader)
    os.close(writer)
    if place == "log":
        assert shown == ""
    else:
        assert re.search(r"\rsimulating \[#*-+\] +\d+%, \d+ s left", shown)
        assert re.search(r"\r +\r$", shown)


def held_by_process():
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return {
        "threads": int(re.search(r"Threads:\s+(\d+)", status)[1]),
        "files": len(os.listdir("/proc/self/fd")),
        "python_kib": tracemalloc.get_traced_memory()[0] / 1024,
        "resident_kib": int(re.search(r"VmRSS:\s+(\d+)", status)[1]),
    }


def test_a_thousand_calls_leak_nothing(figure):
    sections = {"geometry": scanner(np.arange(12) * 30, pixel_mm=2, **ALIGNED), "compute": COMPUTE}
    A = fdkrecon.Projector(detector=(16, 8), **sections)
    x = np.ones(A.volume_shape, np.float32)

    def ten_calls():
        y = A.forward(x)
        A.fbp(A.forward(A.adjoint(y)))
        fdkrecon.Projector(detector=(16, 8), exact=True, **sections).adjoint(y)
        views = fdkrecon.simulate(simulation={"detector": [16, 8]}, **sections)
        fdkrecon.reconstruct(views, **sections)
        for wrong in ({"volume": {"size": [0, 0, 0]}}, {"out": x[1:]}):
            try:
                fdkrecon.reconstruct(views, **sections, **wrong)
            except fdkrecon.Error:
                continue
            pytest.fail("it was not refused")

    tracemalloc.start()
    try:
        for _ in range(20):
            ten_calls()
        held = [held_by_process()]
        for _ in range(4):
            for _ in range(25):
                ten_calls()
            held.append(held_by_process())
    finally:
        tracemalloc.stop()
    growth = {name: np.diff([each[name] for each in held]) for name in held[0]}
    assert (growth["threads"].sum(), growth["files"].sum()) == (0, 0)
    # A leak shows in every quarter, whereas the heap and a GPU's driver grow in a few steps.
    assert growth["python_kib"].min() < 2 and figure(growth["resident_kib"].min()) < 300, growth


@pytest.mark.host_only
def test_importing_needs_only_numpy():
    code = "import sys, numpy; known = set(sys.modules); import fdkrecon; print(*set(sys.modules) - known)"
    packages = {name.partition(".")[0] for name in output_of_python("-c", code).split()}
    assert packages - set(sys.stdlib_module_names) <= {"fdkrecon", "numpy"}
    assert program.PACKAGE_FOLDER in fdkrecon.__file__
