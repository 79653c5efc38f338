"""The kinds of array that the Python package takes. In a GPU run, PyTorch's and CuPy's lie on the GPU."""

import os
import subprocess
import sys

import numpy as np
import program
import pytest

COMPUTE = {"devices": program.DEVICES}
KINDS = ["numpy", "torch", pytest.param("cupy", marks=pytest.mark.gpu_only)]
TORCH_DEVICE = "cuda" if program.DEVICE == "gpu" else "cpu"


def as_kind(array, kind):
    if kind == "numpy":
        return array
    module = pytest.importorskip(kind)
    if kind == "cupy":
        return module.asarray(array)
    # PyTorch has uint16 only from version 2.3 on.
    plain = array if hasattr(module, array.dtype.name) else array.astype(np.int32)
    return module.from_numpy(plain.copy()).to(TORCH_DEVICE)


def as_numpy(array, like):
    """Asserts that a result is of its input's kind, and on its device."""
    assert type(array) is type(like)
    if isinstance(array, np.ndarray):
        return array
    assert array.device == like.device
    return array.get() if hasattr(array, "get") else array.detach().cpu().numpy()


def start_python(*arguments, **options):
    """A Python that finds the package and the tests' modules."""
    path = os.pathsep.join(
        [program.PACKAGE_FOLDER, os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")]
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen(
        [sys.executable, "-B", *map(str, arguments)], env={**os.environ, "PYTHONPATH": path}, **options
    )


def output_of_python(*arguments, **options):
    with start_python(*arguments, **options) as child:
        output, errors = child.communicate(timeout=300)
    assert child.returncode == 0, errors
    return output
