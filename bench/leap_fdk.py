"""Reconstructs one of the benchmark jobs with LEAP, from files to files, as fast as a script can.

Usage: leap_fdk.py LEAP_FOLDER CONFIG OUTPUT_FOLDER
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import tifffile


def open_leap(folder: Path) -> Any:
    # LEAP takes torch where it finds it, which would add seconds to its start.
    sys.modules["torch"] = None  # type: ignore[assignment]
    sys.path[:0] = [str(folder), *map(str, folder.glob("lib/python*/site-packages"))]
    import leapctype

    # It looks for its library under the interpreter's prefix.
    sys.prefix = str(folder)
    return leapctype.tomographicModels()


def mean_image(paths: list[Path]) -> npt.NDArray[np.float32]:
    images = np.stack([tifffile.imread(path) for path in paths])
    return np.asarray(images.mean(axis=0, dtype=np.float32))


def read_attenuation(
    folder: Path, section: dict[str, Any], pool: ThreadPoolExecutor
) -> npt.NDArray[np.float32]:
    views, flats, darks = (sorted(folder.glob(section[key])) for key in ("files", "flats", "darks"))
    dark = mean_image(darks)[::-1].copy()
    light = mean_image(flats)[::-1] - dark
    attenuation = np.empty((len(views), *dark.shape), np.float32)

    def read_view(index: int) -> None:
        # LEAP's rows rise with z, and an image's fall.
        image = attenuation[index]
        np.subtract(tifffile.imread(views[index])[::-1], dark, out=image)
        np.divide(light, image, out=image)
        np.log(image, out=image)

    list(pool.map(read_view, range(len(views))))
    return attenuation


def main(leap_folder: Path, config_path: Path, output: Path) -> None:
    config = json.loads(config_path.read_text())
    geometry, volume = config["geometry"], config["volume"]
    leap = open_leap(leap_folder)
    output.mkdir()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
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
        voxels = np.empty(volume["size"][::-1], np.float32)
        # Touching the pages on all threads is quicker than letting one copy from the GPU fault them in.
        list(pool.map(lambda image: image.fill(0), voxels))
        leap.FBP(attenuation, voxels, inplace=True)
        list(
            pool.map(lambda z: tifffile.imwrite(output / f"slice_{z:05}.tif", voxels[z]), range(len(voxels)))
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
