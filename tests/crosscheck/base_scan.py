"""The scan that most tests vary: 128 columns of 0.5 mm at magnification 2, and a ball with dense inserts.

The fan is 9.15 degrees wide, and the field of view has a radius of 15.95 mm.
"""

from functools import lru_cache

import numpy as np
from phantoms import Ball, poses_of, positions_of, project, radii_of, scanner
from program import reconstruct

COLUMNS = 128
PER_MM = 0.02
BODY = Ball((0, 0, 0), 10, PER_MM)
MARKERS = [Ball((5, 2, 0), 2, 0.02), Ball((0, -6, 3), 1, 0.03), Ball((-4, 0, -5), 1, 0.05)]
SAMPLE = [BODY, *MARKERS]

SLICE = {"size": [96, 96, 1], "voxel_mm": 0.25}
SLICE_POSITIONS = positions_of(SLICE)
INSIDE = radii_of(SLICE_POSITIONS) < 12


def middle_rows(geometry, parts=(BODY, MARKERS[0])):
    return project(parts, poses_of(geometry), COLUMNS, 4)


def middle_slice(geometry, parts=(BODY, MARKERS[0]), **sections):
    return reconstruct(middle_rows(geometry, parts), geometry, **{"volume": SLICE, **sections})


@lru_cache
def plain_slice():
    """From 360 views one degree apart."""
    return middle_slice(scanner(range(360))).volume


def rms_between(got, wanted):
    """Within 12 mm of the axis, as a fraction of the body's attenuation."""
    return np.sqrt(np.mean(np.square(got - wanted)[INSIDE])) / PER_MM


def mean_near(volume, center_mm, radius_mm, positions=SLICE_POSITIONS):
    return volume[np.linalg.norm(positions - center_mm, axis=-1) < radius_mm].mean(dtype=float)
