"""A small scan with no symmetry, for tests that store the same data in different ways."""

from functools import lru_cache

import numpy as np
from phantoms import blobs, even_turn, poses_of, project, relative_rms, scanner
from program import reconstruct

VIEWS, COLUMNS, ROWS = 36, 50, 38
GEOMETRY = scanner(even_turn(VIEWS), pixel_mm=[1.4, 1.2], axis_offset_px=1.3, row_offset_px=-2.2)
VOLUME = {"size": [21, 21, 11], "voxel_mm": 1}
INTEGRALS = 4 * project(blobs(13), poses_of(GEOMETRY), COLUMNS, ROWS)
TRANSMISSION = np.exp(-INTEGRALS)


@lru_cache
def plain_volume():
    return reconstruct(INTEGRALS, GEOMETRY, volume=VOLUME).volume


def difference_of(result):
    return relative_rms(result.volume, plain_volume())
