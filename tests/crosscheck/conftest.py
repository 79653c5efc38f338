"""Checks of the built program against truth that shares no code with it.

FDK_PROGRAM        the binary
FDK_DEVICE         "cpu" (the default) or "gpu"
FDK_SHARED_DIR     the independent FDK and the measured scans; tests that need them are skipped without
FDK_FIGURES        a file that gets a "test, device, figure" line for each measured error
FDK_HEAVY          1 adds the tests that need tens of GiB
FDK_SANITIZE       not empty if the program has a sanitizer, whose time and memory are then not judged
FDK_BRIEF          1 runs only one case of each test, unless it is marked `every_case`

The exit status is 77 if every test was skipped.
"""

import importlib.util
import os
import shutil
import sys
from itertools import groupby
from pathlib import Path

import pytest

pytest.register_assert_rewrite("program")

import program  # noqa: E402

SKIPPED_STATUS = 77
outcomes = set()


def pytest_configure(config):
    config.addinivalue_line("markers", "host_only: the device cannot matter, so it is skipped on the GPU")
    config.addinivalue_line("markers", "heavy: runs only with FDK_HEAVY=1")
    config.addinivalue_line("markers", "measures: judges time or memory, so it is skipped under a sanitizer")
    config.addinivalue_line("markers", "every_case: each case takes another path through a reader")
    if not os.access(program.PATH, os.X_OK):
        raise pytest.UsageError("set FDK_PROGRAM to the fdkrecon binary")
    if program.DEVICE not in ("cpu", "gpu"):
        raise pytest.UsageError('FDK_DEVICE must be "cpu" or "gpu"')


def pytest_collection_modifyitems(items):
    """Each test of a file takes another of its cases, so that together they cover more."""
    if os.environ.get("FDK_BRIEF") == "1":
        tests = [list(cases) for _, cases in groupby(items, lambda item: (item.path, item.originalname))]
        items[:] = [
            case
            for turn, cases in enumerate(tests)
            for case in (cases if cases[0].get_closest_marker("every_case") else [cases[turn % len(cases)]])
        ]


def pytest_runtest_setup(item):
    if item.get_closest_marker("measures") and program.IS_SANITIZED:
        pytest.skip("a sanitizer changes time and memory")
    if item.get_closest_marker("heavy") and os.environ.get("FDK_HEAVY") != "1":
        pytest.skip("needs FDK_HEAVY=1")
    if program.DEVICE == "gpu" and item.get_closest_marker("host_only"):
        pytest.skip("the device cannot matter")
    if program.DEVICE == "gpu" and not program.has_gpu():
        pytest.skip("no GPU")


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        outcomes.add(report.outcome)


def pytest_collectreport(report):
    if report.skipped:
        outcomes.add(report.outcome)


def pytest_sessionfinish(session):
    if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and outcomes == {
        "skipped"
    }:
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
    """Without vector instructions, or with a sanitizer, a small job lasts long enough to be interrupted."""
    if not program.IS_SANITIZED:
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
