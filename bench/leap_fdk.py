"""Reconstructs one of the benchmark jobs with LEAP, from files to files.

Usage: leap_fdk.py LEAP_FOLDER CONFIG OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

from peer_files import all_cores, empty_volume, read_attenuation, write_slices
from peers import open_leap


def main(leap_folder: Path, config_path: Path, output: Path) -> None:
    config = json.loads(config_path.read_text())
    leap = open_leap(leap_folder, config)
    with all_cores() as pool:
        attenuation = read_attenuation(config_path.parent, config["projections"], pool)
        voxels = empty_volume(config["volume"]["size"], pool)
        leap.FBP(attenuation, voxels, inplace=True)
        write_slices(voxels, output, pool)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
