"""The accuracy of neighbouring slices in a texel against one lane's, on sharp edges sampled at points."""

import numpy as np
import pytest
from phantoms import Ball, even_turn, poses_of, positions_of, project, relative_rms, scanner
from program import reconstruct

COLUMNS, ROWS, PIXEL_MM = 96, 96, 0.25

# Packing pays only for slices of many voxels. Every third of them is enough to judge by.
WIDTH, STEP = 303, 3

# How sharp an edge comes out depends on where it and the slices fall between the rows. So the results of a
# large ball are pooled over places that cover both evenly. A place is its centre and a shift of the rows.
RADIUS_MM, PER_MM = 6.6, 0.02
PLACES = [((1.3 - 0.21 * i, -0.9 + 0.17 * i, -0.8 + 0.15625 * i), i % 4 / 4) for i in range(8)]

# An edge rings, and cutting that off would smear the MTF over its steep fall at the Nyquist frequency.
REACH_PX = 7

ASKEW = {"axis_offset_px": 2.3, "row_offset_px": 4.3, "axis_tilt_deg": 1.9}
ODD = even_turn(151, 5.8)
UNEVEN = even_turn(150) + np.random.default_rng(3).uniform(-0.8, 0.8, 150)

# Name: geometry, the slices' distance in mm, the volume's centre.
CASES = {
    "odd count": (scanner(ODD, **ASKEW), 0.25, (0, 0, 0)),
    "thin slices": (scanner(ODD, **ASKEW), 0.09, (0, 0, 0)),
    "slices two thirds of a row apart": (scanner(ODD, row_offset_px=-4.25), 0.17, (0, 0, 0)),
    "thick slices": (scanner(ODD, row_offset_px=-4.25), 0.37, (0, 0, 0)),
    "short scan": (scanner(2.03 * np.arange(101), **ASKEW), 0.23, (0, 0, 0)),
    "uneven angles": (scanner(UNEVEN, **{**ASKEW, "axis_tilt_deg": -1.9}), 0.23, (0, 0, 0)),
    "region off the axis": (scanner(even_turn(152), detector_yaw_deg=3, **ASKEW), 0.23, (1, -0.7, 0.03)),
    "pitched": (scanner(ODD, detector_pitch_deg=15), 0.23, (0, 0, 0)),
    "steeply tilted": (scanner(ODD, axis_tilt_deg=20), 0.23, (0, 0, 0)),
}


def volume_of(name):
    _, slice_mm, center_mm = CASES[name]
    return {
        "size": [WIDTH, WIDTH, int(19 / slice_mm)],
        "voxel_mm": [0.067, 0.067, slice_mm],
        "center_mm": center_mm,
    }


def both_ways(images, geometry, name):
    results = [
        reconstruct(images, geometry, volume=volume_of(name), compute=compute)
        for compute in ({"symmetry": "near"}, {"lanes": 1})
    ]
    assert [result.report["lanes"] for result in results] == [4, 1]
    assert not np.array_equal(results[0].volume, results[1].volume)
    return [result.volume[:, ::STEP, ::STEP] for result in results]


def balls_of(name):
    """For each place: the two volumes, and each voxel's offset from the ball's centre."""
    positions, volumes = positions_of(volume_of(name))[:, ::STEP, ::STEP], []
    for center, shift_px in PLACES:
        geometry = {**CASES[name][0], "row_offset_px": CASES[name][0].get("row_offset_px", 0) + shift_px}
        volumes.append(
            both_ways(
                project([Ball(center, RADIUS_MM, PER_MM)], poses_of(geometry), COLUMNS, ROWS), geometry, name
            )
        )
    return np.stack(volumes, axis=1), np.stack([positions - center for center, _ in PLACES])


def mtf_50(voxels, distances_px):
    """In cycles a pixel, from voxels at these distances outside an edge."""
    bins = (8 * (distances_px + REACH_PX)).astype(int)
    spread = np.diff(np.bincount(bins, voxels) / np.bincount(bins))
    transfer = abs(np.fft.rfft(spread, 8000))
    return np.argmax(transfer < transfer[0] / 2) / 1000


@pytest.mark.gpu_only
@pytest.mark.parametrize("name", CASES)
def test_error_is_within_five_percent_and_mtf_within_three(name, figure):
    volumes, offsets = balls_of(name)
    radii = np.linalg.norm(offsets, axis=-1)
    distances_px, steepness = (radii - RADIUS_MM) / PIXEL_MM, abs(offsets[..., 2]) / radii
    # Each voxel's mean, to first order: the edge is a ramp one pixel wide.
    near, plain = (relative_rms(voxels, PER_MM * np.clip(0.5 - distances_px, 0, 1)) for voxels in volumes)
    assert plain < 0.1
    assert figure(near / plain - 1, "error") < 0.05

    for label, region in [("across", steepness < 0.3), ("along z", steepness > 0.9)]:
        chosen = region & (abs(distances_px) < REACH_PX)
        near, plain = (mtf_50(voxels[chosen], distances_px[chosen]) for voxels in volumes)
        assert 0.25 < plain < 0.5
        assert abs(figure(near / plain - 1, label)) < 0.03


@pytest.mark.gpu_only
@pytest.mark.parametrize("name", ["odd count", "thin slices", "steeply tilted"])
def test_noise_grows_by_at_most_five_percent(name, figure):
    near, plain = both_ways(
        np.random.default_rng(4).normal(0, 0.01, (len(ODD), ROWS, COLUMNS)), CASES[name][0], name
    )
    assert figure(near.std() / plain.std() - 1) < 0.05


def test_a_small_job_gets_neighbouring_slices_only_if_it_asks():
    geometry = scanner(even_turn(31), **ASKEW)
    images, volume = np.zeros((31, ROWS, COLUMNS)), {**volume_of("odd count"), "size": [WIDTH, WIDTH, 16]}
    assert reconstruct(images, geometry, volume=volume).report["lanes"] == 1
    assert reconstruct(images, geometry, volume=volume, compute={"symmetry": "near"}).report["lanes"] == 4
