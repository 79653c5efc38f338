"""A small scan with flats and darks, as arrays and as files, and the volume that the command makes of it."""

import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
from phantoms import ALIGNED, blobs, even_turn, poses_of, project, scanner
from program import run, save_stack, write_config

COLUMNS, ROWS = 72, 50
PARTS = blobs(8, height=0.5)
GEOMETRY = scanner(even_turn(80), **{**ALIGNED, "axis_offset_px": 1.5})
VOLUME = {"size": [44, 40, 18], "voxel_mm": 0.25}
SHAPE = tuple(VOLUME["size"][::-1])
CONFIG = {"geometry": GEOMETRY, "volume": VOLUME}


@lru_cache
def scan():
    """Counts that every type from float16 and int16 up holds exactly."""
    random = np.random.default_rng(2)
    dark = random.integers(20, 40, (2, ROWS, COLUMNS))[[0, 0]]
    flat = dark + random.integers(1900, 2000, (1, ROWS, COLUMNS))
    light = np.exp(-project(PARTS, poses_of(GEOMETRY), COLUMNS, ROWS))
    views = np.round(dark[0] + (flat - dark)[0] * light)
    return {"projections": np.uint16(views), "flats": np.uint16(flat), "darks": np.uint16(dark)}


def save_scan(folder, **sections):
    for role, images in scan().items():
        save_stack(Path(folder, f"{role}.tif"), images)
    files = {"files": "projections.tif", "flats": "flats.tif", "darks": "darks.tif"}
    return write_config(folder, projections=files, **{**CONFIG, **sections})


@lru_cache
def commands_volume(*settings):
    with tempfile.TemporaryDirectory() as folder:
        return run(save_scan(folder), *(f"--set={setting}" for setting in settings)).volume
