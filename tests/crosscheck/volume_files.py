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
    "uint16": {"type": "uint16", "range": [-0.025, 1.05]},
    "uint8": {"type": "uint8", "range": [-0.02, 1.0]},
    "int16": {"type": "int16", "range": [-0.03, 1.1]},
    "int16-HU": {"type": "int16", "water_per_mm": WATER_PER_MM},
}
# Only the formats whose readers apply a scale take this one.
ALL_KINDS = {**KINDS, "uint16-HU": {"type": "uint16", "water_per_mm": WATER_PER_MM, "range": [-1500, 20000]}}


def write_volume(folder, path, kind="float32", compress=False, **volume):
    output = {"path": path, "compress": compress, "report": False, **ALL_KINDS[kind]}
    report_of(write_scan(folder, INTEGRALS, GEOMETRY, volume={**VOLUME, **volume}, output=output))
    assert not list(folder.glob("*.partial"))
    return folder / path


def type_of(kind):
    return ALL_KINDS[kind].get("type", "float32")


def range_of(kind):
    return [-32768, 32767] if kind == "int16-HU" else ALL_KINDS[kind].get("range")


def scale_of(kind):
    """The slope and the intercept that turn stored numbers into values."""
    if kind == "float32":
        return 1, 0
    (low, high), numbers = range_of(kind), np.iinfo(type_of(kind))
    slope = (high - low) / (numbers.max - numbers.min)
    return slope, low - slope * numbers.min


def unit_of(kind):
    return "HU" if "water_per_mm" in ALL_KINDS[kind] else "1/mm"
