"""More lanes cost no quality: near symmetry against one lane, on sharp edges sampled at points."""

from functools import lru_cache

import numpy as np
import pytest
from phantoms import Ball, even_turn, poses_of, positions_of, project, relative_rms, scanner
from program import reconstruct

COLUMNS, ROWS = 96, 96

VOLUME = {"size": [88, 88, 80], "voxel_mm": 0.23}
REGION = {"size": [76, 82, 79], "voxel_mm": 0.23, "center_mm": [1, -0.7, 0]}

# How sharp an edge comes out depends on where it and the voxels fall between the pixels. So the ball is
# large, voxels are not one pixel apart, and the MTF is taken from thin slices.
BALL = Ball((1.3, -0.9, 0.4), 6.6, 0.02)
THIN_SLICE_MM = 0.09

# An edge rings, and cutting that off would smear the MTF over its steep fall at the Nyquist frequency.
REACH_PX = 7

# Even so small a detector then has its columns and its rows shifted by every fraction of a pixel.
ASKEW = {"axis_offset_px": 2.3, "row_offset_px": 4.3, "axis_tilt_deg": 1.9}
UNEVEN = even_turn(150) + np.random.default_rng(3).uniform(-0.8, 0.8, 150)

# Name: geometry, volume, lanes.
CASES = {
    "twice an odd count": (scanner(even_turn(150, 5.8), **ASKEW), VOLUME, 4),
    "inexact step": (scanner(327 + 2.4016 * np.arange(150), **ASKEW), VOLUME, 4),
    "short scan": (scanner(2 * np.arange(101), **ASKEW), VOLUME, 4),
    "uneven angles": (scanner(UNEVEN, **{**ASKEW, "axis_tilt_deg": -1.9}), VOLUME, 2),
    "region off the axis": (scanner(even_turn(152), detector_yaw_deg=3, **ASKEW), REGION, 2),
    "upright, between rows": (scanner(even_turn(151), row_offset_px=-4.25), VOLUME, 2),
}


def both_ways(images, geometry, volume):
    return [
        reconstruct(images, geometry, volume=volume, compute=compute)
        for compute in ({"symmetry": "near"}, {"lanes": 1})
    ]


def near_and_plain(name, volume):
    geometry, _, lanes = CASES[name]
    near, plain = both_ways(images_of(name), geometry, volume)
    assert (near.report["lanes"], plain.report["lanes"]) == (lanes, 1)
    assert "levelled" in near.scan and "levelled" not in plain.scan
    return near.volume, plain.volume


@lru_cache
def images_of(name):
    return project([BALL], poses_of(CASES[name][0]), COLUMNS, ROWS)


def mtf_50(voxels, distances_px):
    """In cycles a pixel, from voxels at these distances outside an edge."""
    bins = (8 * (distances_px + REACH_PX)).astype(int)
    spread = np.diff(np.bincount(bins, voxels) / np.bincount(bins))
    transfer = abs(np.fft.rfft(spread, 8000))
    return np.argmax(transfer < transfer[0] / 2) / 1000


@pytest.mark.sampled
@pytest.mark.parametrize("name", CASES)
def test_error_grows_by_at_most_five_percent(name, figure):
    volume = CASES[name][1]
    # Each voxel's mean, to first order: the edge is a ramp one voxel wide.
    depths = (BALL.size_mm - np.sqrt(BALL.squared_distance(positions_of(volume)))) / volume["voxel_mm"]
    truth = BALL.per_mm * np.clip(depths + 0.5, 0, 1)
    near, plain = (relative_rms(voxels, truth) for voxels in near_and_plain(name, volume))
    assert plain < 0.1
    assert figure(near / plain - 1) < 0.05


@pytest.mark.sampled
@pytest.mark.parametrize("name", CASES)
def test_mtf_stays_within_three_percent(name, figure):
    volume = CASES[name][1]
    volume = {**volume, "size": [*volume["size"][:2], 200], "voxel_mm": [0.23, 0.23, THIN_SLICE_MM]}
    offsets = positions_of(volume) - BALL.center_mm
    radii = np.linalg.norm(offsets, axis=-1)
    distances_px, steepness = (radii - BALL.size_mm) / 0.25, abs(offsets[..., 2]) / radii
    results = near_and_plain(name, volume)
    for label, region in [("across", steepness < 0.3), ("along z", steepness > 0.9)]:
        chosen = region & (abs(distances_px) < REACH_PX)
        near, plain = (mtf_50(voxels[chosen], distances_px[chosen]) for voxels in results)
        assert 0.4 < plain < 0.48
        assert abs(figure(near / plain - 1, label)) < 0.03


def test_noise_grows_by_at_most_five_percent(figure):
    geometry, volume, _ = CASES["twice an odd count"]
    near, plain = both_ways(np.random.default_rng(4).normal(0, 0.01, (150, ROWS, COLUMNS)), geometry, volume)
    assert near.report["lanes"] == 4
    assert abs(figure(near.volume.std() / plain.volume.std() - 1)) < 0.05


def test_a_small_job_is_not_resampled_unless_it_asks():
    geometry, volume, _ = CASES["inexact step"]
    result = reconstruct(np.ones((150, ROWS, COLUMNS)), geometry, volume=volume)
    assert result.report["lanes"] == 1
    assert "levelled" not in result.scan
