"""Reconstructs one of the benchmark jobs with LEAP, from files to files.

Usage: leap_fdk.py LEAP_FOLDER CONFIG OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from peer_files import all_cores, empty_volume, read_attenuation, write_slices


def open_leap(folder: Path) -> Any:
    # Hide torch: LEAP imports it if it is installed, which would add seconds to its time.
    sys.modules["torch"] = None  # type: ignore[assignment]
    sys.path[:0] = [str(folder), *map(str, folder.glob("lib/python*/site-packages"))]
    import leapctype

    # LEAP looks for its library under the interpreter's prefix.
    sys.prefix = str(folder)
    return leapctype.tomographicModels()


def main(leap_folder: Path, config_path: Path, output: Path) -> None:
    config = json.loads(config_path.read_text())
    geometry, volume = config["geometry"], config["volume"]
    leap = open_leap(leap_folder)
    with all_cores() as pool:
        attenuation = read_attenuation(config_path.parent, config["projections"], pool)
        views, rows, columns = attenuation.shape
        leap.set_conebeam(
            views,
            rows,
            columns,
            geometry["pixel_mm"],
            geometry["pixel_mm"],
            (rows - 1) / 2,
            (columns - 1) / 2,
            np.linspace(0, 360, views, endpoint=False, dtype=np.float32),
            geometry["source_to_axis_mm"],
            geometry["source_to_detector_mm"],
        )
        leap.set_volume(*volume["size"], volume["voxel_mm"], volume["voxel_mm"])
        leap.set_projector("VD")
        leap.set_rampFilter(12)
        voxels = empty_volume(volume["size"], pool)
        leap.FBP(attenuation, voxels, inplace=True)
        write_slices(voxels, output, pool)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
