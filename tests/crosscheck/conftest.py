"""Checks of the built program against truth that shares no code with it.

FDK_PROGRAM      the binary
FDK_DEVICE       "cpu" (the default) or "gpu"
FDK_SHARED_DIR   the independent FDK and the measured scans; tests that need them are skipped without
FDK_FIGURES      a file that gets a "test, device, figure" line for each measured error
FDK_HEAVY        1 adds the tests that need tens of GiB

The exit status is 77 if every test was skipped.
"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("program")

import program  # noqa: E402

SKIPPED_STATUS = 77
outcomes = set()


def pytest_configure(config):
    config.addinivalue_line("markers", "host_only: the device cannot matter, so it is skipped on the GPU")
    config.addinivalue_line("markers", "heavy: runs only with FDK_HEAVY=1")
    if not os.access(program.PATH, os.X_OK):
        raise pytest.UsageError("set FDK_PROGRAM to the fdkrecon binary")
    if program.DEVICE not in ("cpu", "gpu"):
        raise pytest.UsageError('FDK_DEVICE must be "cpu" or "gpu"')


def pytest_runtest_setup(item):
    if item.get_closest_marker("heavy") and os.environ.get("FDK_HEAVY") != "1":
        pytest.skip("needs FDK_HEAVY=1")
    if program.DEVICE == "gpu" and item.get_closest_marker("host_only"):
        pytest.skip("the device cannot matter")
    if program.DEVICE == "gpu" and not program.has_gpu():
        pytest.skip("no GPU")


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        outcomes.add(report.outcome)


def pytest_sessionfinish(session):
    if session.exitstatus == 0 and outcomes == {"skipped"}:
        session.exitstatus = SKIPPED_STATUS


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("FDK_SHARED_DIR")
    if not folder or not Path(folder, "reference").is_dir():
        pytest.skip("FDK_SHARED_DIR does not hold the outside test data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def reference(shared):
    """An independent float64 FDK, as a module."""
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location("reference", shared / "reference" / "reference.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def folder(tmp_path):
    """Scratch space that is gone after the test, since pytest would keep it."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def slow_cpu(monkeypatch):
    """Without vector instructions, a small job lasts long enough to be interrupted."""
    monkeypatch.setenv("FDKRECON_CPU", "plain")


@pytest.fixture
def figure(request):
    """Records a measured error under the test's name, and hands it back."""

    def record(value, label=""):
        if path := os.environ.get("FDK_FIGURES"):
            name = f"{request.module.__name__}::{request.node.name} {label}".strip()
            with open(path, "a") as file:
                file.write(f"{name}, {program.DEVICE}, {value:.4g}\n")
        return value

    return record
