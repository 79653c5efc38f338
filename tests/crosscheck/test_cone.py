"""FDK is exact for a sample that is alike at every height, so any drift with height is a wrong weight."""

import numpy as np
import pytest
from phantoms import even_turn, poses_of, positions_of, rays_of, scanner
from program import reconstruct

CENTER_MM, SIGMA_MM, PER_MM = np.array([2.0, -1.5]), 3, 0.02
COLUMNS, ROWS = 160, 200


def project_rod(poses):
    source, ray = rays_of(poses, COLUMNS, ROWS)
    level = np.hypot(ray[0], ray[1])
    miss = ((CENTER_MM[0] - source[0]) * ray[1] - (CENTER_MM[1] - source[1]) * ray[0]) / level
    slant = np.hypot(level, ray[2]) / level
    return PER_MM * (2 * np.pi) ** 0.5 * SIGMA_MM * np.exp(-0.5 * (miss / SIGMA_MM) ** 2) * slant


@pytest.mark.parametrize(
    "pose", [{}, {"detector_pitch_deg": 15}, {"detector_pitch_deg": -15, "row_offset_px": 9}], ids=str
)
def test_rod_reads_the_same_at_every_height(pose, figure):
    geometry = scanner(even_turn(48), 60, 120, **pose)
    volume = {"size": [16, 16, 5], "voxel_mm": [0.5, 0.5, 8], "center_mm": [*CENTER_MM, 0]}
    got = reconstruct(project_rod(poses_of(geometry)), geometry, volume=volume).volume
    squared = np.square(positions_of(volume)[..., :2] - CENTER_MM).sum(axis=-1)
    assert figure(np.abs(got / PER_MM - np.exp(-0.5 * squared / SIGMA_MM**2)).max()) < 0.005
