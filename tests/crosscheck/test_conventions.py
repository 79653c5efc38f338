"""Markers come back where they were: a wrong sign or half a pixel's slip moves them."""

from functools import lru_cache

import numpy as np
import pytest
from base_scan import MARKERS, PER_MM, SAMPLE, middle_slice, plain_slice, rms_between
from phantoms import ALIGNED, even_turn, poses_of, positions_of, project, relative_rms, scanner
from program import ROUNDING, reconstruct

ANGLES = even_turn(120)
VOLUME = {"size": [76, 76, 60], "voxel_mm": 0.25}
PLACES = np.array([marker.center_mm for marker in MARKERS])


@lru_cache
def images_of(columns=128, rows=72, start=0, **keys):
    return project(SAMPLE, poses_of(scanner(ANGLES + start, **keys)), columns, rows)


def typed(angles_deg=ANGLES, **keys):
    """The alignment is typed, since a search for it could make up for a wrong convention."""
    return scanner(angles_deg, **{**ALIGNED, **keys})


def centroids_of(result, places=PLACES):
    """In voxels from the origin. The soft edge of the weights keeps the grid from biasing them."""
    positions = positions_of(result.report["volume"])
    found = []
    for marker, place in zip(MARKERS, places, strict=True):
        distances = np.linalg.norm(positions - place, axis=-1)
        weights = np.clip(2 * (marker.size_mm + 1.4 - distances), 0, 1) * (result.volume - PER_MM)
        found.append(np.tensordot(weights, positions, 3) / weights.sum())
    return np.array(found) / 0.25


def misplacement(result, places=PLACES):
    return np.linalg.norm(centroids_of(result, places) - places / 0.25, axis=1).max()


@pytest.mark.parametrize("direction", ["as-given", "reversed"])
@pytest.mark.parametrize("flip_columns", [False, True])
@pytest.mark.parametrize("flip_rows", [False, True])
def test_declared_flips_and_direction(direction, flip_columns, flip_rows, figure):
    images = images_of(direction=direction)[:, :: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    flips = {"flip_columns": flip_columns, "flip_rows": flip_rows}
    result = reconstruct(images, typed(direction=direction), projections=flips, volume=VOLUME)
    assert figure(misplacement(result)) < 0.1


def test_undeclared_flip_and_reversal_mirror_x(figure):
    plain = reconstruct(images_of(), typed(), volume=VOLUME)
    mirror = reconstruct(images_of()[..., ::-1], typed(direction="reversed"), volume=VOLUME)
    assert figure(relative_rms(mirror.volume[..., ::-1], plain.volume)) < ROUNDING


@pytest.mark.parametrize("offset_px", [3.3, -3.3])
def test_axis_off_centre(offset_px, figure):
    result = middle_slice(scanner(range(360), axis_offset_px=offset_px))
    assert figure(rms_between(result.volume, plain_slice())) < 0.03


@pytest.mark.host_only
@pytest.mark.parametrize("offset_px", [3.3, -3.3])
def test_automatic_offset_has_the_same_sign(offset_px, figure):
    geometry = scanner(ANGLES, axis_offset_px="auto")
    result = reconstruct(images_of(axis_offset_px=offset_px), geometry, volume=VOLUME)
    assert figure(abs(result.report["geometry"]["axis_offset_px"] - offset_px)) < 0.1


@lru_cache
def plain_centroids():
    return centroids_of(reconstruct(images_of(), typed(), volume=VOLUME))


GRIDS = {
    "127 columns": (127, VOLUME, {}),
    "odd volume": (128, {**VOLUME, "size": [75, 75, 59]}, {}),
    "bin 2": (128, VOLUME, {"bin": 2}),
    "bin 3": (128, VOLUME, {"bin": 3}),
    "crop left": (128, VOLUME, {"crop": [5, 0, 0, 0]}),
    "crop right and top": (128, VOLUME, {"crop": [0, 3, 5, 0]}),
}


@pytest.mark.parametrize("name", GRIDS)
def test_no_half_pixel_slip(name, figure):
    columns, volume, projections = GRIDS[name]
    result = reconstruct(images_of(columns), typed(), projections=projections, volume=volume)
    assert figure(np.linalg.norm(centroids_of(result) - plain_centroids(), axis=1).max()) < 0.05


@pytest.mark.parametrize(("tilt_deg", "start"), [(1, 0), (-1, 90)])
def test_tilt_and_start_angle(tilt_deg, start, figure):
    geometry = typed(ANGLES + start, axis_tilt_deg=tilt_deg)
    result = reconstruct(images_of(start=start, axis_tilt_deg=tilt_deg), geometry, volume=VOLUME)
    assert figure(misplacement(result)) < 0.1


@pytest.mark.parametrize(("level_row", "seen"), [(0, [2]), (40, [0, 1, 2])])
def test_zero_height_is_the_plane_of_the_source(level_row, seen, figure):
    offset_px = level_row - 35.5
    geometry = typed(row_offset_px=offset_px)
    result = reconstruct(images_of(row_offset_px=offset_px), geometry, volume=VOLUME)
    assert figure(np.linalg.norm(centroids_of(result) - PLACES / 0.25, axis=1)[seen].max()) < 0.1
