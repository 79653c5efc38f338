"""Reconstructs one of the benchmark jobs with ASTRA, from files to files.

Usage: astra_fdk.py CONFIG OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

from peer_files import all_cores, empty_volume, read_attenuation, write_slices
from peers import open_astra


def main(config_path: Path, output: Path) -> None:
    config = json.loads(config_path.read_text())
    astra, cone, grid = open_astra(config)
    with all_cores() as pool:
        attenuation = read_attenuation(config_path.parent, config["projections"], pool, view_axis=1)
        voxels = empty_volume(config["volume"]["size"], pool)
        settings = astra.astra_dict("FDK_CUDA")
        settings["ProjectionDataId"] = astra.data3d.link("-sino", cone, attenuation)
        settings["ReconstructionDataId"] = astra.data3d.link("-vol", grid, voxels)
        astra.algorithm.run(astra.algorithm.create(settings))
        write_slices(voxels, output, pool)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
