"""These tests take the cross-checks' variables, helpers and exit status."""

import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS / "crosscheck")]

from crosscheck.conftest import (  # noqa: E402, F401
    folder,
    pytest_collection_modifyitems,
    pytest_collectreport,
    pytest_configure,
    pytest_runtest_logreport,
    pytest_sessionfinish,
)
