"""Raw 16-bit scans of sharp-edged samples, into which the tests put a detector's faults."""

import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
from base_scan import SAMPLE
from phantoms import ALIGNED, chords_of, even_turn, poses_of, rays_of, relative_rms, scanner
from program import run, save_stack, write_config

COLUMNS, ROWS, VIEWS = 128, 112, 120
DARK, FLAT = 100, 50100
GEOMETRY = scanner(even_turn(VIEWS), **ALIGNED)
VOLUME = {"size": [112, 112, 7], "voxel_mm": [0.25, 0.25, 2.6]}

# Centre, half-axes and attenuation of ellipsoids.
TALL_MM = 1000
SAMPLES = {
    "ball": [(part.center_mm, [part.size_mm] * 3, part.per_mm) for part in SAMPLE],
    "head": [
        ((0, 0, 0), (10, 13, 11), 0.1),
        ((0, -0.3, 0), (9.5, 12.4, 10.5), -0.08),
        ((3, 0, 0), (1.6, 4.4, 3), -0.02),
        ((-3, 1, 1), (2.2, 5.6, 4), -0.02),
        ((0, 5, -2), (3, 3.5, 5), 0.01),
    ],
    "rod": [((0, 0, 0), (10, 10, TALL_MM), 0.02), ((5, 2, 0), (2, 2, 2), 0.02)],
    "tube": [((0, 0, 0), (10, 10, TALL_MM), 0.06), ((0, 0, 0), (9, 9, TALL_MM), -0.06)],
    "wide tube": [((0, 0, 0), (17.5, 17.5, TALL_MM), 0.1), ((0, 0, 0), (15.5, 15.5, TALL_MM), -0.1)],
    "pin": [((0, 0, 0), (8, 8, 10), 0.02), ((0, 0, 0), (0.45, 0.45, 6), 10)],
    "foil": [((0, 0, 0), (10, 10, 0.3), 0.4)],
    "plate": [((0, 0, 0), (0.4, 10, 10), 0.6)],
    "lead ball": [((0, 0, 0), (1.5, 1.5, 1.5), 5)],
    "shells": [((0, 0, 0), (12 - 0.75 * i, 12 - 0.75 * i, 11), 0.03 * (-1) ** i) for i in range(12)],
    "shaft": [((0, 0, 0), (9, 9, 11), 0.02), ((0, 0, 0), (0.5, 0.5, 8), 0.3)],
    "wide rod with a pin": [((0, 0, 0), (18, 18, TALL_MM), 0.02), ((4, 0, 0), (3, 3, TALL_MM), 1)],
    "bath": [((0, 0, 0), (30, 30, TALL_MM), 0.01), ((3, 0, 0), (4, 4, 4), 0.02)],
    "faint": [((1, 2, 0), (4, 5, 6), 0.005)],
    "wide oval": [((0, 0, 0), (60, 20, TALL_MM), 0.005), ((3, 0, 0), (4, 4, 4), 0.02)],
    "wire": [((1, 0, 0), (8, 8, 10), 0.02), ((0, 0, 0), (0.45, 0.45, TALL_MM), 12)],
    "thin wire": [((1, 0, 0), (8, 8, 10), 0.02), ((4, 2, 0), (0.15, 0.15, TALL_MM), 48)],
    "thin wire near the axis": [((1, 0, 0), (8, 8, 10), 0.02), ((0.3, 0, 0), (0.2, 0.2, TALL_MM), 40)],
    "wire near the axis": [((1, 0, 0), (8, 8, 10), 0.02), ((0.25, 0, 0), (0.5, 0.5, TALL_MM), 12)],
    "huge rod": [((0, 0, 0), (150, 150, TALL_MM), 0.004), ((3, 0, 0), (4, 4, 4), 0.02)],
    "ball in a huge tube": [
        ((0, 0, 0), (70, 70, TALL_MM), 0.04),
        ((0, 0, 0), (69, 69, TALL_MM), -0.04),
        ((0, 0, 0), (11, 11, 11), 0.04),
    ],
    "ball in a tube of five fields": [
        ((0, 0, 0), (75, 75, TALL_MM), 0.04),
        ((0, 0, 0), (74, 74, TALL_MM), -0.04),
        ((0, 0, 0), (11, 11, 11), 0.04),
    ],
    "ball in a bath of ten fields": [((0, 0, 0), (160, 160, TALL_MM), 0.002), ((0, 0, 0), (8, 8, 8), 0.02)],
    "dense ball in a bath of ten fields": [
        ((0, 0, 0), (160, 160, TALL_MM), 0.004),
        ((0, 0, 0), (11, 11, 11), 0.04),
    ],
    "wide rod with a core": [((0, 0, 0), (24, 24, TALL_MM), 0.003), ((0, 0, 0), (5, 5, TALL_MM), 0.15)],
    "rod that nearly fills the view": [((0, 0, 0), (15, 15, TALL_MM), 0.03)],
    "rod with three columns of air": [((0, 0, 0), (15.25, 15.25, TALL_MM), 0.03)],
    "wide rod": [((0, 0, 0), (24, 24, TALL_MM), 0.02)],
}


@lru_cache
def integrals_of(sample):
    """One projection at a time stays in the processor's cache. A sample that is round about the axis needs
    only one."""
    shapes = SAMPLES[sample]
    is_round = all(center_mm[0] == center_mm[1] == 0 and x == y for center_mm, (x, y, _), _ in shapes)
    integrals = np.zeros((1 if is_round else VIEWS, ROWS, COLUMNS))
    for image, pose in zip(integrals, poses_of(GEOMETRY), strict=False):
        source, ray = rays_of(pose[None], COLUMNS, ROWS)
        for center_mm, radii_mm, per_mm in shapes:
            image += per_mm * chords_of(source, ray, center_mm, np.diag(1 / np.float64(radii_mm)))[0]
    return np.broadcast_to(integrals, (VIEWS, ROWS, COLUMNS))


@lru_cache(8)
def light_of(sample, photons=None):
    """The transmission at each pixel. Tests share the array, so it is read-only."""
    light = np.exp(-integrals_of(sample))
    light = np.random.default_rng(1).poisson(photons * light) / photons if photons else light
    light.flags.writeable = False
    return light


def counts_of(light):
    return np.clip(np.round(DARK + (FLAT - DARK) * light), 0, 65535).astype(np.uint16)


def reconstruct_raw(views, flats=FLAT, darks=DARK, projections=None, accept=(), **corrections):
    with tempfile.TemporaryDirectory() as folder:
        section = {"files": views, "flats": flats, "darks": darks, **(projections or {})}
        if section.get("values", "intensity") != "intensity":
            del section["flats"], section["darks"]
        for key, value in section.items():
            if isinstance(value, np.ndarray):
                save_stack(Path(folder, f"{key}.tif"), value)
                section[key] = f"{key}.tif"
        sections = {"geometry": GEOMETRY, "volume": VOLUME, "corrections": corrections, "accept": accept}
        return run(write_config(folder, projections=section, **sections))


@lru_cache
def faultless(sample, photons=None):
    return reconstruct_raw(counts_of(light_of(sample, photons)), bad_pixels=False).volume


def error_of(result, sample, photons=None):
    return relative_rms(result.volume, faultless(sample, photons))
