"""Starts ranks with the real Open MPI."""

import shutil
from pathlib import Path

import program
import pytest

# The number of ranks comes next.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"]

needs_mpi = pytest.mark.skipif(
    not shutil.which("mpirun") or not any(Path(program.PATH).parent.glob("*mpi*.so")), reason="no MPI"
)
