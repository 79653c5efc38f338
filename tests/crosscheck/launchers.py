"""Starts the program under real Open MPI."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import program
import pytest

PLUGIN = Path(program.PATH).with_name("fdkrecon-mpi.so")
SEARCH_PATH = os.pathsep.join([str(Path(program.PATH).parent), os.environ["PATH"], "/usr/sbin"])


def mpi_environment(**more):
    """All ranks are on this machine, so MPI needs no network. It does not free all that it allocates."""
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "SBATCH_"))},
        "PATH": SEARCH_PATH,
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "LSAN_OPTIONS": "detect_leaks=0",
        **more,
    }


# The number of ranks comes next.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"]

needs_mpi = pytest.mark.skipif(
    not (PLUGIN.exists() and shutil.which("mpirun")), reason="Open MPI or the plug-in is missing"
)


def await_true(condition, explain, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)


def launch(*command, folder=None, **environment):
    return subprocess.run(
        list(map(str, command)),
        env=mpi_environment(**environment),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=200,
    )
