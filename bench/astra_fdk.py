"""Reconstructs one of the benchmark jobs with ASTRA, from files to files.

Usage: astra_fdk.py CONFIG OUTPUT_FOLDER
"""

import json
import sys
import types
from pathlib import Path

import numpy as np
from peer_files import all_cores, empty_volume, read_attenuation, write_slices


def main(config_path: Path, output: Path) -> None:
    # Stub out astra.optomo: it is not needed, and would add SciPy's import to ASTRA's time.
    unused = sys.modules["astra.optomo"] = types.ModuleType("astra.optomo")
    vars(unused)["OpTomo"] = None
    import astra

    config = json.loads(config_path.read_text())
    geometry, volume = config["geometry"], config["volume"]
    with all_cores() as pool:
        attenuation = read_attenuation(config_path.parent, config["projections"], pool, view_axis=1)
        rows, views, columns = attenuation.shape
        cone = astra.create_proj_geom(
            "cone",
            geometry["pixel_mm"],
            geometry["pixel_mm"],
            rows,
            columns,
            np.linspace(0, 2 * np.pi, views, endpoint=False),
            geometry["source_to_axis_mm"],
            geometry["source_to_detector_mm"] - geometry["source_to_axis_mm"],
        )
        x, y, z = volume["size"]
        bounds_mm = [side * size * volume["voxel_mm"] / 2 for size in (x, y, z) for side in (-1, 1)]
        voxels = empty_volume(volume["size"], pool)
        settings = astra.astra_dict("FDK_CUDA")
        settings["ProjectionDataId"] = astra.data3d.link("-sino", cone, attenuation)
        settings["ReconstructionDataId"] = astra.data3d.link(
            "-vol", astra.create_vol_geom(y, x, z, *bounds_mm), voxels
        )
        astra.algorithm.run(astra.algorithm.create(settings))
        write_slices(voxels, output, pool)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
