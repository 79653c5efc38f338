"""Samples that are wider than the detector."""

import numpy as np
import pytest
from base_scan import PER_MM, SLICE, SLICE_POSITIONS, mean_near, middle_rows, middle_slice, plain_slice
from phantoms import Ball, positions_of, radii_of, scanner
from program import reconstruct

WIDE = [Ball((0, 0, 0), 24, PER_MM)]
RIM = np.abs(radii_of(SLICE_POSITIONS) - 11.5) < 0.25


def errors_of(result):
    return mean_near(result.volume, 0, 1) / PER_MM - 1, result.volume[RIM].mean() / PER_MM - 1


@pytest.mark.parametrize("views", [360, 200])
def test_rows_are_extended(views, figure):
    result = middle_slice(scanner(range(views)), WIDE)
    assert "truncated rows extended" in result.scan
    assert "truncated" in result.warnings
    assert "approximate" in result.warnings
    centre, rim = errors_of(result)
    assert abs(figure(centre, "centre")) < 0.06
    assert abs(figure(rim, "rim")) < 0.09


def test_without_extension_the_rim_is_bright(figure):
    result = middle_slice(scanner(range(360)), WIDE, corrections={"truncation": False})
    assert "corrections.truncation" in result.warnings
    assert "extended" not in result.scan
    centre, rim = errors_of(result)
    assert figure(centre, "centre") == pytest.approx(0.18, abs=0.01)
    assert figure(rim, "rim") == pytest.approx(0.39, abs=0.02)


def test_offset_detector_is_extended_on_its_wide_side(figure):
    geometry, wider = scanner(range(360), axis_offset_px=40), [Ball((0, 0, 0), 36, PER_MM)]
    result = middle_slice(geometry, wider)
    assert "past the first column" in result.warnings
    centre, rim = errors_of(result)
    assert abs(figure(centre, "centre")) < 0.09
    assert abs(figure(rim, "rim")) < 0.09


def test_sample_that_fits_is_left_alone():
    result = middle_slice(scanner(range(360)), corrections={"truncation": False})
    assert not result.warnings
    np.testing.assert_array_equal(result.volume, plain_slice())


def test_unseen_voxels_are_masked():
    volume = {"size": [80, 80, 1], "voxel_mm": 0.5}
    result = middle_slice(scanner(range(360)), WIDE, volume=volume)
    np.testing.assert_array_equal(result.volume != 0, radii_of(positions_of(volume)) < 15.949)


@pytest.mark.host_only
@pytest.mark.parametrize("radius_mm", [13, 15, 18, 24, 40])
def test_air_level_is_doubted_where_there_is_hardly_any_air(radius_mm):
    geometry = scanner(range(0, 360, 4))
    counts = 50000 * np.exp(-middle_rows(geometry, [Ball((0.3, 0, 0), radius_mm, PER_MM)]))
    counts = np.random.default_rng(0).poisson(np.repeat(counts, 8, axis=1))
    result = reconstruct(counts, geometry, projections={"values": "intensity"}, volume=SLICE)
    assert ("little or no air" in result.warnings) == (radius_mm > 14)
    if radius_mm < 15.9:
        assert mean_near(result.volume, 0, 8) == pytest.approx(PER_MM, rel=0.005)
