"""The same filtered backprojection as an independent float64 FDK, down to rounding."""

import importlib.util
import sys

import numpy as np
import pytest
from independent_fdk import fdk
from phantoms import (
    ALIGNED,
    Ball,
    blobs,
    even_turn,
    poses_of,
    positions_of,
    project,
    radii_of,
    relative_rms,
    scanner,
)
from program import PLAIN_FDK, ROUNDING, reconstruct


def grid(size, voxel_mm, center_mm=(0, 0, 0)):
    return {"size": size, "voxel_mm": voxel_mm, "center_mm": center_mm}


TURN = even_turn(72)
CUBE = grid((41, 41, 23), 0.7)
ASKEW = {"axis_offset_px": 2.3, "row_offset_px": -3.6, "axis_tilt_deg": 1.2}

# Name: geometry, detector, volume, the most lanes allowed, the lanes expected.
CASES = {
    "four lanes": (scanner(TURN, pixel_mm=1), (64, 48), CUBE, 4, 4),
    "at most two lanes": (scanner(TURN, pixel_mm=1), (64, 48), CUBE, 2, 1),
    "one lane": (scanner(TURN, pixel_mm=1), (64, 48), CUBE, 1, 1),
    "even volume": (scanner(TURN, pixel_mm=1), (65, 47), grid((40, 40, 18), 0.7), 4, 4),
    "odd count": (scanner(even_turn(71), pixel_mm=1), (63, 45), CUBE, 4, 1),
    "odd count, askew": (scanner(even_turn(71), pixel_mm=1, **ASKEW), (69, 51), CUBE, 4, 1),
    "odd count, off centre": (
        scanner(even_turn(71), pixel_mm=1, row_offset_px=-4.5),
        (63, 45),
        grid((29, 29, 22), 0.7, (3.1, -4.2, -1.4)),
        4,
        1,
    ),
    "half-turn partners": (scanner(even_turn(70), pixel_mm=1), (63, 45), CUBE, 4, 4),
    "oblong pixels": (scanner(TURN, pixel_mm=[1, 1.7]), (67, 31), CUBE, 4, 4),
    "oblong voxels": (scanner(TURN, pixel_mm=1), (64, 48), grid((37, 52, 9), (0.8, 0.55, 1.9)), 4, 1),
    "off centre": (scanner(TURN, pixel_mm=1), (64, 48), grid((29, 29, 13), 0.6, (3.1, -4.2, 2.3)), 4, 1),
    "raised": (scanner(TURN, pixel_mm=1), (64, 48), grid((33, 33, 7), 0.8, (0, 0, -4.4)), 4, 4),
    "reversed": (scanner(TURN + 17.3, pixel_mm=1, direction="reversed"), (64, 48), CUBE, 4, 4),
    "falling": (scanner(211.7 - TURN, pixel_mm=1), (64, 48), CUBE, 4, 4),
    "askew": (scanner(TURN - 1000.1, pixel_mm=1, **ASKEW), (69, 51), CUBE, 4, 4),
    "askew, one lane": (scanner(TURN, pixel_mm=1, direction="reversed", **ASKEW), (69, 51), CUBE, 1, 1),
    "magnification 1.1": (scanner(TURN, 200, 220, 0.55), (64, 48), CUBE, 4, 4),
    "magnification 20": (scanner(TURN, 50, 1000, 10.5), (64, 48), CUBE, 4, 4),
    "magnification 1000": (scanner(TURN, 1, 1000, 2), (64, 48), grid((41, 41, 23), 0.0028), 4, 4),
    "wide cone": (scanner(TURN, 30, 60, 1.2), (64, 64), CUBE, 4, 4),
    "2000 x 4": (
        scanner(even_turn(120), 1, 1000, 0.2),
        (2000, 4),
        grid((91, 91, 2), (4e-3, 4e-3, 2e-4)),
        4,
        4,
    ),
}


def field_radius_mm(geometry, columns):
    half_width_mm = (columns / 2 - abs(geometry.get("axis_offset_px", 0))) * np.ravel(geometry["pixel_mm"])[0]
    return geometry["source_to_axis_mm"] * np.sin(
        np.arctan(half_width_mm / geometry["source_to_detector_mm"])
    )


@pytest.mark.parametrize("name", CASES)
def test_matches_independent_fdk(name, figure):
    geometry, (columns, rows), volume, most_lanes, lanes = CASES[name]
    radius_mm = field_radius_mm(geometry, columns)
    # The ball's sharp edge shows slips of a small fraction of a pixel.
    parts = [*blobs(radius_mm), Ball((0.2 * radius_mm, 0.3 * radius_mm, 0), 0.25 * radius_mm, 0.01)]
    images = project(parts, poses_of(geometry), columns, rows)
    result = reconstruct(images, geometry, volume=volume, compute={"lanes": most_lanes}, **PLAIN_FDK)
    assert result.report["lanes"] == lanes

    positions = positions_of(volume)
    inside = radii_of(positions) < 0.98 * radius_mm
    wanted = fdk(images, poses_of(geometry), positions[inside][::3])
    assert figure(relative_rms(result.volume[inside][::3], wanted)) <= ROUNDING
    assert not result.volume[radii_of(positions) > 1.02 * radius_mm].any()


def test_unmasked_corners_and_ends_match(figure):
    geometry, volume = scanner(TURN, pixel_mm=1), {**grid((25, 25, 21), 1.5), "mask": False}
    images = project(blobs(15), poses_of(geometry), 64, 32)
    wanted = fdk(images, poses_of(geometry), positions_of(volume))
    assert (
        figure(relative_rms(reconstruct(images, geometry, volume=volume, **PLAIN_FDK).volume, wanted))
        <= ROUNDING
    )


# With this much offset, the program's weights are Wang's.
WEIGHTED = {
    "short scan": scanner(37 + 3 * np.arange(68), pixel_mm=1),
    "short scan, falling, askew": scanner(300 - 3 * np.arange(91), pixel_mm=1, **ASKEW),
    "offset to the right": scanner(TURN, pixel_mm=1, axis_offset_px=20.4),
    "offset to the left": scanner(TURN, pixel_mm=1, axis_offset_px=-17),
    "uneven angles": scanner(TURN + np.random.default_rng(1).uniform(-1, 1, len(TURN)), pixel_mm=1),
    "yaw": scanner(TURN, pixel_mm=1, detector_yaw_deg=5),
    "pitch": scanner(TURN, pixel_mm=1, detector_pitch_deg=-8),
    "tilt": scanner(TURN, pixel_mm=1, axis_tilt_deg=1.9),
}
CORE = grid((21, 21, 9), (0.85, 0.85, 1.4))


def weighted_scan(name):
    geometry = {**ALIGNED, **WEIGHTED[name]}
    return geometry, project([*blobs(14), Ball((2.8, 4.2, 0), 3.5, 0.01)], poses_of(geometry), 64, 48)


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_match_independent_fdk(name, figure):
    geometry, images = weighted_scan(name)
    got = reconstruct(images, geometry, volume=CORE, **PLAIN_FDK).volume
    assert figure(relative_rms(got, fdk(images, poses_of(geometry), positions_of(CORE)))) <= ROUNDING


@pytest.fixture(scope="module")
def outside_reference(shared):
    """A second float64 FDK, from outside the repository, as a module."""
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location("reference", shared / "reference" / "reference.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.host_only
@pytest.mark.parametrize("name", WEIGHTED)
def test_independent_fdk_matches_the_outside_reference(name, outside_reference):
    geometry, images = weighted_scan(name)
    positions = positions_of(CORE)[::4]
    wanted = outside_reference.fdk(images, outside_reference.views_of(geometry, len(images)), positions)
    assert relative_rms(fdk(images, poses_of(geometry), positions), wanted) < 1e-6


@pytest.mark.host_only
def test_poses_of_these_tests_follow_the_same_conventions(outside_reference):
    geometry = scanner(TURN, pixel_mm=[1, 2], detector_yaw_deg=7, detector_pitch_deg=-11, **ASKEW)
    np.testing.assert_allclose(poses_of(geometry), outside_reference.views_of(geometry, len(TURN)), atol=1e-9)
