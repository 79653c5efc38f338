"""A sample that runs past the first and the last row: every voxel is right, or else is 0."""

import numpy as np
import pytest
from phantoms import Blob, even_turn, matrices_of, poses_of, positions_of, radii_of, rays_of, scanner
from program import reconstruct

COLUMNS, ROWS = 48, 24
# Upright rods, whose Gaussian cross-sections FDK reconstructs exactly at any cone angle.
RODS = [Blob((0.3, -0.2), 1.7, 0.02), Blob((2.6, 1.1), 0.8, 0.03), Blob((-1.4, -2.7), 0.7, 0.025)]


def wide_cone(angles=None, **keys):
    return scanner(even_turn(72) if angles is None else angles, 25, 50, 0.6, **keys)


SCANNERS = {
    "narrow cone": scanner(even_turn(72), pixel_mm=0.6),
    "wide cone": wide_cone(),
    "raised detector": wide_cone(row_offset_px=9.3),
    "detector beside the source's plane": wide_cone(row_offset_px=-19),
    "slight tilt": wide_cone(axis_tilt_deg=0.7),
    "steep tilt": wide_cone(axis_tilt_deg=-5, row_offset_px=2.5),
    "pitch and yaw": wide_cone(detector_pitch_deg=4, detector_yaw_deg=-3),
    "short scan": wide_cone(np.arange(30, 260, 4)),
    "offset detector": wide_cone(axis_offset_px=9),
}


def views_of_rods(geometry, rows):
    source, ray = rays_of(poses_of(geometry), COLUMNS, rows)
    level = np.hypot(ray[0], ray[1])
    misses = [
        (ray[0] * (rod.center_mm[1] - source[1]) - ray[1] * (rod.center_mm[0] - source[0])) / level
        for rod in RODS
    ]
    return (
        sum(rod.along(miss**2) for rod, miss in zip(RODS, misses, strict=True))
        * np.linalg.norm(ray, axis=0)
        / level
    )


def run(geometry, rows=ROWS, **volume):
    """The voxels, their positions, and their errors as shares of the densest rod's attenuation."""
    result = reconstruct(views_of_rods(geometry, rows), geometry, volume=volume)
    positions = positions_of(result.report["volume"])
    truth = sum(rod.at(rod.squared_distance(positions[..., :2])) for rod in RODS)
    return result.volume, positions, (result.volume - truth) / truth.max()


def rows_beyond_edge(geometry, positions):
    """For each voxel, how far it falls beyond the detector's rows in the worst view."""
    points = np.concatenate([positions, np.ones_like(positions[..., :1])], axis=-1)
    hits = np.einsum("vij,...j->i...v", matrices_of(poses_of(geometry), COLUMNS, ROWS), points)
    return np.abs(hits[1] / hits[2] - (ROWS - 1) / 2).max(axis=-1) - ROWS / 2


@pytest.mark.parametrize("name", SCANNERS)
def test_voxels_that_every_view_sees_are_right_and_the_others_are_masked(name, figure):
    volume, positions, errors = run(SCANNERS[name])
    beyond = rows_beyond_edge(SCANNERS[name], positions)
    assert volume.any(axis=(1, 2)).all()
    assert figure(np.abs(errors[volume != 0]).max(), "largest error") < 0.04
    assert not volume[beyond > 0.1].any()
    assert volume[(beyond < -0.1) & (radii_of(positions) < 6)].all()


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5])
@pytest.mark.parametrize(
    "keys", [{}, {"row_offset_px": 0.3}, {"row_offset_px": -3}, {"axis_tilt_deg": 0.5}], ids=str
)
def test_few_rows_give_the_samples_own_values(rows, keys):
    volume, positions, errors = run(scanner(even_turn(72), pixel_mm=0.6, **keys), rows)
    assert rows - 1 <= len(volume) <= rows
    assert volume[radii_of(positions) < 3].any()
    assert volume.any(axis=(1, 2)).all()
    assert np.abs(errors[volume != 0]).max() < 0.04


def test_without_the_mask_end_slices_are_plain_fdk():
    volume, _, errors = run(wide_cone(), mask=False)
    assert volume[0, 10:-10, 10:-10].all()
    assert errors[0].min() < -0.3
