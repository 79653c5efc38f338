"""The cone's weights and its correction.

FDK is exact for a sample that is alike at every height, so there any drift with height is a wrong weight.
"""

import numpy as np
import pytest
from phantoms import ALIGNED, even_turn, poses_of, positions_of, rays_of, relative_rms, scanner
from program import reconstruct, run, write_scan
from solids import Solid, error_of, errors_of, marrow, scan_of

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


HEAD = [
    Solid((0, 0, 0), (21, 28, 27.5), 0.04),
    Solid((0, 0, 0), (20.2, 26.7, 26.8), -0.0196),
    Solid((-6.7, 0, -7.6), (4.9, 12.5, 6.4), -0.0004),
    Solid((0, 10.7, -7.6), (6.4, 7.6, 15), 0.0004),
]
ROD = [Solid((3, 0, 0), (21, 21, 1e4), 0.02, True)]


def steep(angles_deg, **keys):
    """With 64 rows, the half cone is 20 degrees."""
    return scanner(angles_deg, 100, 200, 2.275, **{**ALIGNED, **keys})


def without_and_with(folder, views, geometry, **sections):
    config = write_scan(folder, views, geometry, **sections)
    return run(config, "--set", "corrections.cone=false"), run(config)


@pytest.mark.parametrize(
    ("geometry", "columns", "limit"),
    [
        (steep(even_turn(150)), 64, 0.003),
        (steep(np.arange(0, 230, 2)), 64, 0.004),
        (steep(even_turn(150), axis_offset_px=12), 40, 0.005),
        (steep(even_turn(150), detector_pitch_deg=5, axis_tilt_deg=1.5), 68, 0.003),
    ],
    ids=["full turn", "short scan", "half fan", "crooked"],
)
def test_head_keeps_its_values_at_twenty_degrees(geometry, columns, limit, folder, figure):
    plain, corrected = without_and_with(folder, scan_of(HEAD, geometry, columns, 64), geometry)
    assert figure(error_of(plain, HEAD, 3), "plain") > 0.02
    assert figure(error_of(corrected, HEAD, 3), "corrected") < limit


@pytest.mark.parametrize("fault", ["none", "noise", "row gains", "truncation"])
def test_correction_leaves_a_rod_alone(fault, folder, figure):
    geometry, random = steep(even_turn(100)), np.random.default_rng(2)
    views = scan_of(ROD, geometry, 32 if fault == "truncation" else 64, 64)
    views += random.normal(0, 0.01 * (fault == "noise"), views.shape)
    views += random.normal(0, 0.002 * (fault == "row gains"), (64, 1))
    plain, corrected = without_and_with(folder, views, geometry)
    assert figure(error_of(corrected, ROD, 3) - error_of(plain, ROD, 3)) < 3e-4


def test_steep_half_fan_has_no_blots_on_the_axis(folder, figure):
    sample = marrow(50, 24, 4)
    geometry = scanner(
        even_turn(180), 220, 330, 2.1, **{**ALIGNED, "axis_offset_px": 19.6, "row_offset_px": -24}
    )
    source_level = [Solid(np.add(s.center_mm, (0, 0, -33)), s.radii_mm, s.per_mm) for s in sample]
    volume = {"size": [12, 12, 30], "voxel_mm": 1.4, "center_mm": [0, 0, -33]}
    results = without_and_with(
        folder, scan_of(source_level, geometry, 48, 56), geometry, volume=volume, accept="all"
    )
    plain, corrected = (np.abs(errors_of(result, source_level, 3.5)[0]).max() / 0.02 for result in results)
    assert figure(plain, "plain") > 0.3
    assert figure(corrected, "corrected") < 0.2


def test_region_gets_the_same_correction(folder):
    geometry = steep(even_turn(60))
    config = write_scan(
        folder, scan_of(HEAD, geometry, 64, 64), geometry, volume={"size": [40, 40, 40], "voxel_mm": 1}
    )
    region = run(config, "--set", "volume.size=[10,10,10]", "--set", "volume.center_mm=[5,-5,15]").volume
    assert relative_rms(region, run(config).volume[30:, 10:20, 20:30]) < 1e-3
