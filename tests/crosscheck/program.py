"""Runs fdkrecon on files."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest
import tifffile

PATH = os.path.abspath(os.environ.get("FDK_PROGRAM", "fdkrecon"))
PACKAGE_FOLDER = str(Path(PATH).with_name("python"))
DEVICE = os.environ.get("FDK_DEVICE", "cpu")
IS_SANITIZED = bool(os.environ.get("FDK_SANITIZE"))
DEVICES = [0] if DEVICE == "gpu" else "cpu"

# Relative RMS difference allowed from exact arithmetic. Textures hold halves and interpolate in 1/256 steps.
ROUNDING = 1e-3 if DEVICE == "gpu" else 1e-4

# Large voxels then hold the value at their centre, as those of other programs do.
PLAIN_FDK = {"filter": {"antialias": False}, "corrections": {"cone": False}}


@dataclass
class Result:
    report: dict
    volume: np.ndarray  # z, y, x

    @property
    def warnings(self):
        return "\n".join(self.report["warnings"])

    @property
    def findings(self):
        return "\n".join(finding["message"] for finding in self.report["findings"])

    @property
    def scan(self):
        return self.report["scan"]


def call(*arguments):
    return subprocess.run([PATH, *map(str, arguments)], capture_output=True, text=True, timeout=550)


def cost_of(*arguments):
    """The exit status, stderr, the processor's seconds and the peak memory in MiB.

    A child's peak memory starts at its parent's, so the program is started from a small helper.
    """
    if not shutil.which("time"):
        pytest.skip("needs GNU time")
    command = ["time", "--quiet", "--format=%M", PATH, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        *lines, peak_kib = child.stderr.readlines()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode, "".join(lines), usage.ru_utime + usage.ru_stime, int(peak_kib) / 1024


def report_of(*arguments):
    done = call(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@lru_cache
def has_gpu():
    return any(entry["device"] != "cpu" for entry in report_of("devices")["devices"])


def save_stack(path, images, **options):
    tifffile.imwrite(path, images, photometric="minisblack", **options)


def write_config(folder, **sections):
    config = {"output": {"path": "volume.tif", "overwrite": True}, **sections}
    config["compute"] = {"devices": DEVICES, **config.get("compute", {})}
    path = Path(folder, "config.json")
    path.write_text(json.dumps(config, default=lambda array: array.tolist()))
    return path


def edit(config, section, **keys):
    """None removes a key."""
    sections = json.loads(config.read_text())
    merged = {**sections.get(section, {}), **keys}
    sections[section] = {key: value for key, value in merged.items() if value is not None}
    config.write_text(json.dumps(sections))


def write_scan(folder, images, geometry, projections=None, **sections):
    """Saves line integrals as one stack, with a config. Arrays of poses become text files."""
    save_stack(Path(folder, "scan.tif"), np.asarray(images, np.float32))
    geometry = dict(geometry)
    for key in {"vectors", "matrices"} & set(geometry):
        np.savetxt(Path(folder, "poses.txt"), np.reshape(geometry[key], (-1, 12)))
        geometry[key] = "poses.txt"
    projections = {"files": "scan.tif", "values": "attenuation", **(projections or {})}
    return write_config(folder, projections=projections, geometry=geometry, **sections)


def read_stack(path):
    """Unlike imread, this never treats a name as a pattern."""
    with tifffile.TiffFile(path) as file:
        return file.asarray()


def run(config, *options):
    report = report_of(config, *options)
    columns, rows, slices = report["volume"]["size"]
    return Result(report, read_stack(report["output"]).reshape(slices, rows, columns))


def reconstruct(images, geometry, **sections):
    with tempfile.TemporaryDirectory() as folder:
        return run(write_scan(folder, images, geometry, **sections))


def refusal(config, *options):
    """The message of a run that must be refused and leave no volume."""
    done = call(config, *options)
    assert done.returncode == 2, done.stderr
    assert not list(Path(config).parent.glob("volume*"))
    return done.stderr


def assert_cheap_refusal(*arguments, cause):
    """Returns the CPU time in seconds."""
    idle_mib = cost_of("--version")[3]
    status, message, seconds, peak_mib = cost_of(*arguments)
    assert (status, cause in message) == (2, True), message
    assert IS_SANITIZED or (seconds < 1 and peak_mib < idle_mib + 50)
    return seconds
