"""One small reconstruction, with oblong voxels and off the centre, written in any form."""

import numpy as np
from program import report_of, write_scan
from small_scan import GEOMETRY, INTEGRALS

VOLUME = {"size": [31, 22, 12], "voxel_mm": [0.2, 0.3, 0.5], "center_mm": [5, -3, 2]}
VOXEL_MM = VOLUME["voxel_mm"]
ORIGIN_MM = [2, -6.15, -0.75]
WATER_PER_MM = 0.05
KINDS = {
    "float32": {},
    "uint16": {"type": "uint16", "water_per_mm": WATER_PER_MM, "range": [-1500, 20000]},
    "uint8": {"type": "uint8", "range": [-0.02, 1.0]},
}


def write_volume(folder, path, kind="float32", compress=False, **volume):
    output = {"path": path, "compress": compress, "report": False, **KINDS[kind]}
    report_of(write_scan(folder, INTEGRALS, GEOMETRY, volume={**VOLUME, **volume}, output=output))
    assert not list(folder.glob("*.partial"))
    return folder / path


def scale_of(kind):
    """The slope and the intercept that turn stored numbers into values."""
    if kind == "float32":
        return 1, 0
    low, high = KINDS[kind]["range"]
    return (high - low) / np.iinfo(kind).max, low


def unit_of(kind):
    return "HU" if "water_per_mm" in KINDS[kind] else "1/mm"
