"""File I/O for LEAP and ASTRA, which have none. For fairness it uses all cores and preallocated arrays."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import tifffile

Floats = npt.NDArray[np.float32]


def all_cores() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def mean_image(paths: list[Path]) -> Floats:
    images = np.stack([tifffile.imread(path) for path in paths])
    return np.asarray(images.mean(axis=0, dtype=np.float32))


def read_attenuation(
    folder: Path, section: dict[str, Any], pool: ThreadPoolExecutor, view_axis: int = 0
) -> Floats:
    """Gives line integrals, flipped vertically because the peers' row index increases with z."""
    views, flats, darks = (sorted(folder.glob(section[key])) for key in ("files", "flats", "darks"))
    dark = mean_image(darks)[::-1].copy()
    light = mean_image(flats)[::-1] - dark
    attenuation = np.empty((*dark.shape[:view_axis], len(views), *dark.shape[view_axis:]), np.float32)

    def read_view(index: int) -> None:
        image = np.moveaxis(attenuation, view_axis, 0)[index]
        np.subtract(tifffile.imread(views[index])[::-1], dark, out=image)
        np.divide(light, image, out=image)
        np.log(image, out=image)

    list(pool.map(read_view, range(len(views))))
    return attenuation


def empty_volume(size: list[int], pool: ThreadPoolExecutor) -> Floats:
    voxels = np.empty(size[::-1], np.float32)
    # Touching the pages on all threads is quicker than letting one copy from the GPU fault them in.
    list(pool.map(lambda image: image.fill(0), voxels))
    return voxels


def write_slices(voxels: Floats, folder: Path, pool: ThreadPoolExecutor) -> None:
    folder.mkdir()
    list(pool.map(lambda z: tifffile.imwrite(folder / f"slice_{z:05}.tif", voxels[z]), range(len(voxels))))
