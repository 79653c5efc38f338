"""A small scan with no symmetry, for tests that store the same data in different ways."""

from functools import lru_cache

import numpy as np
from phantoms import blobs, even_turn, poses_of, project, relative_rms, scanner
from program import reconstruct, save_stack, write_config

VIEWS, COLUMNS, ROWS = 36, 50, 38
GEOMETRY = scanner(even_turn(VIEWS), pixel_mm=[1.4, 1.2], axis_offset_px=1.3, row_offset_px=-2.2)
EVEN_GEOMETRY = {**GEOMETRY, "angles_deg": {"range": 360}}
VOLUME = {"size": [21, 21, 11], "voxel_mm": 1}
INTEGRALS = 4 * project(blobs(13), poses_of(GEOMETRY), COLUMNS, ROWS)
TRANSMISSION = np.exp(-INTEGRALS)
LEVELS = {"flats": 50100, "darks": 100}
COUNTS = np.uint16(np.round(100 + 50000 * TRANSMISSION))


@lru_cache
def plain_volume():
    return reconstruct(INTEGRALS, GEOMETRY, volume=VOLUME).volume


def difference_of(result):
    return relative_rms(result.volume, plain_volume())


def config_of(folder, files="scan.tif", **projections):
    projections = {"files": files, **projections}
    return write_config(folder, projections=projections, geometry=EVEN_GEOMETRY, volume=VOLUME)


def save_series(folder, images, name="p{}.tif", first=1):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images, first):
        save_stack(folder / name.format(number), image)
