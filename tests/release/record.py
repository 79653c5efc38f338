"""Usage: record.py PROGRAM FOLDER

Has a release write what its users store: a volume of each format with its saved config, and unfinished runs.
tests/crosscheck/test_release.py holds every later version to them. It needs numpy, tifffile and strace.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile

sys.path.insert(0, str(Path(__file__).parents[1] / "crosscheck"))
from journal_file import finished_slices  # noqa: E402
from phantoms import blobs, even_turn, poses_of, project, scanner  # noqa: E402

# A job's fingerprint covers its inputs' modification times, which git does not keep.
INPUT_TIME_S = 1_700_000_000

GEOMETRY = scanner(even_turn(32), pixel_mm=2)
INNER = {"size": [14, 12, 8], "voxel_mm": [1, 0.9, 0.8], "center_mm": [0.5, -1, 0.25]}
HOUNSFIELD = {"type": "uint16", "water_per_mm": 0.02, "range": [-1500, 3000]}

# Each name is that of the result, and of its job's config.
FINISHED = {
    "stack.tif": {},
    "slices/": {"output": {"type": "uint8", "compress": True}},
    "volume.nrrd": {"output": {"type": "uint16", "range": [-0.01, 0.06]}},
    "volume.mha": {"output": {"compress": True}},
    "volume.nii": {"output": HOUNSFIELD},
    "volume.nii.gz": {},
    "volume.vgi": {},
    "volume.ome.zarr": {"output": {"compress": True}},
    "hounsfield.nrrd": {"output": HOUNSFIELD},
    "coarse.tif": {"volume": {"size": [8, 8, 4], "voxel_mm": 2.5}},
}
UNFINISHED = {
    "inner.tif": {},
    "inner.nii.gz": {},
    "typed.nrrd": {"geometry": {"axis_offset_px": 0, "direction": "auto"}, "corrections": {"flux": False}},
    "corrected.nrrd": {"corrections": {"flux": True, "zingers": True, "truncation": False}},
    "whole-field.nrrd": {"volume": {}},
    "axis-not-sought.nrrd": {"projections": {"files": "offset-scan.tif"}},
}


def write_scan(path, geometry):
    counts = np.rint(50000 * np.exp(-project(blobs(11), poses_of(geometry), 28, 20)))
    tifffile.imwrite(path, counts.astype(np.uint16), photometric="minisblack", compression="zlib")
    os.utime(path, (INPUT_TIME_S, INPUT_TIME_S))


def write_job(name, changes):
    job = {
        "projections": {"files": "scan.tif", "flats": 50000, **changes.get("projections", {})},
        "geometry": {**GEOMETRY, "angles_deg": {"range": 360}, **changes.get("geometry", {})},
        "corrections": changes.get("corrections", {}),
        "volume": changes.get("volume", INNER),
        "output": {"path": name, "report": name == "inner.tif", **changes.get("output", {})},
        "compute": {"devices": "cpu", "threads": 1, "slabs": 4},
    }
    path = Path(f"{name.rstrip('/')}.job.json")
    path.write_text(json.dumps(job) + "\n")
    return path


def kill_halfway(program, job, name):
    """At the first sync by which the journal lists a slab."""
    for call in range(1, 20):
        kill = f"--inject=fsync,fdatasync:signal=KILL:when={call}"
        subprocess.run(["strace", "-f", "-o", os.devnull, kill, program, job, "--quiet"])
        if finished_slices(name):
            return
    sys.exit(f"{name} was not caught halfway")


def main(program, folder):
    program = os.path.abspath(program)
    Path(folder).mkdir()
    os.chdir(folder)
    write_scan("scan.tif", GEOMETRY)
    write_scan("offset-scan.tif", {**GEOMETRY, "axis_offset_px": 1.5})
    for name, changes in FINISHED.items():
        subprocess.run([program, write_job(name, changes), "--quiet"], check=True)
    for name, changes in UNFINISHED.items():
        kill_halfway(program, write_job(name, changes), name)


if __name__ == "__main__":
    main(*sys.argv[1:])
