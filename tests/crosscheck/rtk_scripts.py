"""Runs the scripts that need itk-rtk, in the Python that FDK_RTK_PYTHON names."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest


@contextlib.contextmanager
def made_by_rtk(script, scans, tmp_path_factory):
    """Returns a folder with a subfolder for each of the named scans."""
    python = os.environ.get("FDK_RTK_PYTHON")
    if not python:
        pytest.skip("FDK_RTK_PYTHON does not name a Python with itk-rtk")
    root = tmp_path_factory.mktemp("rtk")
    for name in scans:
        (root / name).mkdir()
    orders = [{"folder": str(root / name), **scan} for name, scan in scans.items()]
    subprocess.run([python, "-B", Path(__file__).with_name(script), json.dumps(orders)], check=True)
    yield root
    shutil.rmtree(root)
