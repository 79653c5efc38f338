"""Each line through the sample counts once, however many rays measure it."""

from functools import lru_cache

import numpy as np
import pytest
from base_scan import PER_MM, SLICE, mean_near, middle_rows, middle_slice, plain_slice, rms_between
from phantoms import (
    Ball,
    attenuation_at,
    blobs,
    chords_of,
    even_turn,
    poses_of,
    positions_of,
    project,
    radii_of,
    rays_of,
    relative_rms,
    scanner,
)
from program import ROUNDING, reconstruct

DIRECTIONS = ["as-given", "reversed"]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("offset_px", [48, -48])
def test_offset_detector(offset_px, direction, figure):
    result = middle_slice(scanner(range(360), axis_offset_px=offset_px, direction=direction))
    assert result.scan == "full turn, offset detector"
    assert not result.warnings
    assert figure(rms_between(result.volume, plain_slice())) < 0.005


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("start", [0, 37, 300])
def test_short_scan(start, direction, figure):
    result = middle_slice(scanner(range(start, start + 200), direction=direction))
    assert result.scan == "short scan of 199 degrees"
    assert not result.warnings
    assert figure(rms_between(result.volume, plain_slice())) < 0.005


@pytest.mark.parametrize("overlap_px", [4.3, 5.2, 6.8, -7.3])
def test_narrow_overlap_leaves_no_rings_about_the_axis(overlap_px, figure):
    result = middle_slice(scanner(range(360), axis_offset_px=np.sign(overlap_px) * 64 - overlap_px))
    assert not result.warnings
    errors = result.volume[radii_of(positions_of(SLICE)) < 2.5] / PER_MM - 1
    assert figure(np.abs(errors).max()) < 0.05


@pytest.mark.parametrize(
    ("overlap_px", "tilt_deg", "masked_slices"),
    [
        (0.8, 0, 24),
        (-2.25, 0, 24),
        (3.7, 0, 24),
        (2, 0, 0),
        (3.5, 0, 0),
        (4.6, 8, 4),
        (-4.6, 8, 4),
        (9, 8, 0),
    ],
)
def test_voxels_that_lack_overlap_are_masked(overlap_px, tilt_deg, masked_slices, figure):
    """A rod of one attenuation: each voxel is either right or 0, and only a thin core is 0."""
    keys = {"axis_offset_px": np.sign(overlap_px) * 64 - overlap_px, "axis_tilt_deg": tilt_deg}
    geometry = scanner(range(360), direction="as-given", **keys)
    source, ray = rays_of(poses_of(geometry), 128, 32)
    views = PER_MM * chords_of(source, ray, (0, 0, 0), np.diag([1 / 12, 1 / 12, 1e-3]))
    grid = {"size": [25, 25, 24], "voxel_mm": [0.25] * 3, "center_mm": [0, 0, 0]}
    result = reconstruct(np.float32(views), geometry, volume=grid, corrections={"cone": False})
    is_masked = result.volume == 0
    assert figure(np.abs(result.volume[~is_masked] / PER_MM - 1).max()) < 0.05
    assert is_masked[:, 12, 12].sum() == pytest.approx(masked_slices, abs=1)
    assert not is_masked[radii_of(positions_of(grid)) > 1.6].any()
    assert ("volume.mask" in result.warnings) == (masked_slices > 0)


def test_slightly_offset_short_scan_is_level(figure):
    result = middle_slice(scanner(range(200), axis_offset_px=0.3))
    assert "offset" not in result.scan
    left, right = (mean_near(result.volume, (x, -4, 0), 2.5) for x in (-5, 5))
    assert figure(abs(left / right - 1)) < 0.005


@pytest.mark.parametrize("arc_deg", [170, 180, 185])
def test_arc_too_short(arc_deg):
    result = middle_slice(scanner(range(arc_deg + 1)))
    assert f"arc of {arc_deg} degrees is too short" in result.warnings
    assert "189.1" in result.warnings
    assert np.isfinite(result.volume).all()
    assert mean_near(result.volume, 0, 2) == pytest.approx(PER_MM, rel=0.08)


SAME_RAYS = {
    "end included": ({"range": 360, "includes_end": True}, np.arange(361)),
    "shuffled": (None, np.random.default_rng(0).permutation(360)),
    "descending": ({"start": 359, "step": -1}, np.arange(360)[::-1]),
    "wrapped": (None, np.roll(np.arange(360), 100)),
    "two turns": ({"range": 720}, np.arange(720)),
}


@pytest.mark.parametrize("name", SAME_RAYS)
def test_order_and_repeats_change_nothing(name, figure):
    form, angles = SAME_RAYS[name]
    geometry = scanner(angles)
    images = middle_rows(geometry)
    result = reconstruct(images, {**geometry, "angles_deg": form or geometry["angles_deg"]}, volume=SLICE)
    assert not result.warnings
    assert figure(rms_between(result.volume, plain_slice())) < ROUNDING


def test_two_step_sizes(figure):
    result = middle_slice(scanner([*np.arange(0, 90, 0.5), *range(90, 360)]))
    assert result.scan == "full turn, uneven angles"
    assert figure(rms_between(result.volume, plain_slice())) < 0.002


def test_lone_gap_is_filled_from_the_far_side(figure):
    result = middle_slice(scanner([*range(101), *range(118, 360)]))
    assert result.scan == "short scan of 342 degrees"
    assert "gap of 18 degrees after 100" in result.warnings
    assert figure(rms_between(result.volume, plain_slice())) < 0.005


@pytest.mark.parametrize(
    ("missing", "offset_px", "gap"),
    [(range(101, 104), 0, 4), ([*range(101, 110), *range(200, 207)], 0, 10), (range(101, 118), 30, 18)],
    ids=["narrow", "two", "offset detector"],
)
def test_other_gaps_are_bridged(missing, offset_px, gap):
    result = middle_slice(scanner(np.setdiff1d(range(360), missing), axis_offset_px=offset_px))
    assert result.scan.startswith("full turn")
    assert f"gap of {gap} degrees after 100" in result.warnings
    assert mean_near(result.volume, 0, 2) == pytest.approx(PER_MM, rel=0.02)


def test_short_scan_with_offset_detector_has_the_narrow_field():
    small = [Ball((0.5, -1, 0), 2, PER_MM)]
    result = middle_slice(scanner(range(200), axis_offset_px=48), small, volume={})
    assert "field of view shrinks" in result.warnings
    assert result.report["volume"]["size"][:2] == [32, 32]
    positions = positions_of(result.report["volume"])
    assert mean_near(result.volume, small[0].center_mm, 1, positions) == pytest.approx(PER_MM, rel=0.01)


def test_offset_detector_widens_the_default_volume(figure):
    wide = [Ball((0, 0, 0), 26, PER_MM)]
    result = middle_slice(scanner(range(360), axis_offset_px=-48), wide, volume={})
    assert not result.warnings
    assert result.report["volume"]["size"][:2] == [222, 222]
    inside = radii_of(positions_of(result.report["volume"]))[1] < 24
    assert figure(np.abs(result.volume[1][inside] / PER_MM - 1).mean()) < 0.005


@pytest.mark.parametrize("views", [23, 7])
def test_few_views_are_still_a_full_turn(views):
    result = middle_slice(scanner(even_turn(views)))
    assert result.scan == "full turn"
    assert not result.warnings


WIDE_SLICE = {"size": [61, 61, 1], "voxel_mm": 0.45}


def smooth_slice(geometry):
    """The result for a smooth phantom, the voxels that are judged, and their error."""
    parts, positions = blobs(14, height=0), positions_of(WIDE_SLICE)
    result = middle_slice(geometry, parts, volume=WIDE_SLICE)
    inside = radii_of(positions) < 13
    return result, relative_rms(result.volume[inside], attenuation_at(parts, positions[inside]))


@lru_cache
def plain_error():
    return smooth_slice(scanner(range(360)))[1]


@pytest.mark.parametrize("arc_deg", [270, 340, 341, 350, 354, 355, 358])
def test_no_jump_from_short_scan_to_full_turn(arc_deg, figure):
    result, error = smooth_slice(scanner(range(arc_deg + 1)))
    assert ("short scan" in result.scan) == (arc_deg < 355)
    assert figure(error) < 1.1 * plain_error()


@pytest.mark.parametrize("offset_px", [0, 0.3, 3, 7, 7.2, 20, 48, 60])
def test_no_jump_from_centred_to_offset_detector(offset_px, figure):
    result, error = smooth_slice(scanner(range(360), axis_offset_px=offset_px))
    assert ("offset detector" in result.scan) == (offset_px > 7.1)
    assert figure(error, "smooth") < 1.1 * plain_error()
    volume = middle_slice(scanner(range(360), axis_offset_px=offset_px)).volume
    for place, per_mm in [((0, 0, 0), 0.02), ((-6, -3, 0), 0.02), ((5, 2, 0), 0.04)]:
        assert figure(abs(mean_near(volume, place, 1.2) / per_mm - 1), str(place[0])) < 0.005


@pytest.mark.parametrize("offset_px", [3, 7, 7.2])
def test_sample_that_leaves_by_the_narrow_side_alone(offset_px, figure):
    """It is whole in the data, so it must not be treated as truncated."""
    radius_mm = 0.25 * (64 + 0.6 * offset_px)
    result = middle_slice(scanner(range(360), axis_offset_px=offset_px), [Ball((0, 0, 0), radius_mm, PER_MM)])
    assert not result.warnings
    assert figure(rms_between(result.volume, PER_MM)) < 0.005


@lru_cache
def tilted_volume(tilt_deg):
    volume = {"size": [23, 23, 15], "voxel_mm": 0.8}
    geometry = scanner(even_turn(96), axis_tilt_deg=tilt_deg)
    return reconstruct(project(blobs(14), poses_of(geometry), 128, 96), geometry, volume=volume)


@pytest.mark.parametrize("tilt_deg", [1, 2, 2.01, 10])
def test_no_jump_where_rows_begin_to_be_levelled(tilt_deg, figure):
    result = tilted_volume(tilt_deg)
    assert ("rows levelled" in result.scan) == (tilt_deg > 2)
    assert figure(relative_rms(result.volume, tilted_volume(0).volume)) < 0.003
