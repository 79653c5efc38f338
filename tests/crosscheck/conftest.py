"""Checks of the built program against truth that shares no code with it.

FDK_PROGRAM        the binary
FDK_DEVICE         "cpu" (the default) or "gpu"
FDK_SHARED_DIR     measured scans and other outside data; tests that need them are skipped without
FDK_FIGURES        a file that gets a "test, device, figure" line for each measured error
FDK_HEAVY          1 adds the tests that need tens of GiB
FDK_SANITIZE       not empty if the program has a sanitizer, whose time and memory are then not judged
FDK_SKIP_SLOW      1 skips the tests marked `slow`, and most cases of those marked `sampled`

The exit status is 77 if every test was skipped.
"""

import os
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

pytest.register_assert_rewrite("program")

import program  # noqa: E402

# The build folder has the Python package, beside the program.
sys.path.insert(0, program.PACKAGE_FOLDER)

SKIPPED_STATUS = 77
outcomes = set()


def pytest_configure(config):
    config.addinivalue_line("markers", "host_only: the device cannot matter, so it is skipped on the GPU")
    config.addinivalue_line("markers", "gpu_only: it tests what only a GPU does, so it is skipped on the CPU")
    config.addinivalue_line("markers", "heavy: runs only with FDK_HEAVY=1")
    config.addinivalue_line("markers", "measures: judges time or memory, so it is skipped under a sanitizer")
    config.addinivalue_line("markers", "slow: skipped with FDK_SKIP_SLOW=1")
    config.addinivalue_line("markers", "sampled(*names): slow, except one case for each value of these")
    if not os.access(program.PATH, os.X_OK):
        raise pytest.UsageError("set FDK_PROGRAM to the fdkrecon binary")
    if program.DEVICE not in ("cpu", "gpu"):
        raise pytest.UsageError('FDK_DEVICE must be "cpu" or "gpu"')


def sample_of(cases, names, uses):
    """One case for each combination of the named parameters' values.

    It is the case whose other values the file's earlier samples have used least, so together they cover more.
    """

    def values_of(case):
        return [(name, repr(value)) for name, value in case.callspec.params.items()]

    groups = defaultdict(list)
    for case in cases:
        groups[repr([case.callspec.params[name] for name in names])].append(case)
    for group in groups.values():
        chosen = min(group, key=lambda case: sum(uses[value] for value in values_of(case)))
        uses.update(values_of(chosen))
        yield chosen


def pytest_collection_modifyitems(items):
    if os.environ.get("FDK_SKIP_SLOW") != "1":
        return
    sampled, uses = defaultdict(list), defaultdict(Counter)
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("slow"):
            sampled[item.path, item.originalname].append(item)
    for (path, _), cases in sampled.items():
        names = cases[0].get_closest_marker("sampled").args
        for case in set(cases) - set(sample_of(cases, names, uses[path])):
            case.add_marker("slow")
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip(reason="slow; scripts/test --all runs it"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("measures") and program.IS_SANITIZED:
        pytest.skip("a sanitizer changes time and memory")
    if item.get_closest_marker("heavy") and os.environ.get("FDK_HEAVY") != "1":
        pytest.skip("needs FDK_HEAVY=1")
    if program.DEVICE == "gpu" and item.get_closest_marker("host_only"):
        pytest.skip("the device cannot matter")
    if program.DEVICE == "cpu" and item.get_closest_marker("gpu_only"):
        pytest.skip("needs a GPU")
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


@pytest.fixture
def folder(tmp_path):
    """Scratch space that is gone after the test, since pytest would keep it."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def slow_cpu(monkeypatch):
    """Makes a job last, for tests that cannot use long_job.start_halfway(). A sanitizer does that too."""
    if not program.IS_SANITIZED:
        monkeypatch.setenv("FDKRECON_CPU", "plain")


@pytest.fixture
def figure(request):
    """Records a measured error under the test's name, and returns it."""

    def record(value, label=""):
        if path := os.environ.get("FDK_FIGURES"):
            name = f"{request.module.__name__}::{request.node.name} {label}".strip()
            with open(path, "a") as file:
                file.write(f"{name}, {program.DEVICE}, {value:.4g}\n")
        return value

    return record
