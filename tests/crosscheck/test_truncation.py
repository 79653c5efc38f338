"""Samples that are wider than the detector."""

import numpy as np
import pytest
from base_scan import (
    INSIDE,
    PER_MM,
    SLICE,
    SLICE_POSITIONS,
    mean_near,
    middle_rows,
    middle_slice,
    plain_slice,
)
from phantoms import Ball, Blob, attenuation_at, positions_of, radii_of, scanner
from program import reconstruct, refusal, write_scan

WIDE = [Ball((0, 0, 0), 24, PER_MM)]
RIM = np.abs(radii_of(SLICE_POSITIONS) - 11.5) < 0.25


def errors_of(result):
    return mean_near(result.volume, 0, 1) / PER_MM - 1, result.volume[RIM].mean() / PER_MM - 1


FULL_TURN, SHORT_SCAN = scanner(range(0, 360, 2)), scanner(range(0, 200, 2))
OFFSET_DETECTOR = scanner(range(0, 360, 2), axis_offset_px=40)
INSERT = Blob((5, 2, 0), 1.5, PER_MM)


def largest_error(geometry, center_mm, radius_mm, **corrections):
    """Of a sample with an insert, anywhere in the slice, as a share of the sample's attenuation."""
    parts = [Ball((*center_mm, 0), radius_mm, PER_MM), INSERT]
    result = middle_slice(geometry, parts, corrections=corrections)
    assert "truncated rows extended" in result.scan
    assert "values are approximate" in result.warnings
    errors = (result.volume - attenuation_at(parts, SLICE_POSITIONS)) / PER_MM
    return np.abs(errors[INSIDE]).max()


@pytest.mark.parametrize("geometry", [FULL_TURN, SHORT_SCAN], ids=["full turn", "short scan"])
@pytest.mark.parametrize(
    ("center_mm", "radius_mm"), [((0, 0), 17), ((0, 0), 24), ((1, -2), 18), ((0, 0), 40)]
)
def test_slope_at_the_edge_gives_a_cylinder_its_values(geometry, center_mm, radius_mm, figure):
    assert figure(largest_error(geometry, center_mm, radius_mm), "error") < 0.03


@pytest.mark.parametrize(
    ("geometry", "center_mm", "radius_mm"),
    [
        (FULL_TURN, (0, 0), 90),
        (FULL_TURN, (30, -20), 60),
        (SHORT_SCAN, (0, 0), 70),
        (OFFSET_DETECTOR, (0, 0), 100),
    ],
)
def test_diameter_gives_a_zoom_scan_its_values(geometry, center_mm, radius_mm, figure):
    assert largest_error(geometry, center_mm, radius_mm) > 0.2
    given = {"diameter_mm": 2 * radius_mm}
    assert figure(largest_error(geometry, center_mm, radius_mm, truncation=given), "error") < 0.03


def test_dense_core_near_the_edge_does_not_end_the_sample_too_soon(figure):
    parts = [Ball((0, 0, 0), 21, PER_MM), Ball((0, 0, 0), 13.5, 2 * PER_MM)]
    assert abs(figure(mean_near(middle_slice(FULL_TURN, parts).volume, 0, 12) / (3 * PER_MM) - 1)) < 0.02


@pytest.mark.parametrize(("per_mm", "truncation"), [(6e-4, True), (5e-5, {"diameter_mm": 48})])
def test_faint_sample_is_extended_too(per_mm, truncation):
    counts = 50000 * np.exp(-middle_rows(FULL_TURN, [Ball((0, 0, 0), 24, per_mm)]))
    projections = {"values": "intensity", "flats": 50000}
    sections = {"projections": projections, "volume": SLICE, "corrections": {"truncation": truncation}}
    assert reconstruct(counts, FULL_TURN, **sections).volume[RIM].mean() == pytest.approx(per_mm, rel=0.03)


def test_diameter_within_the_field_leaves_it_to_the_slope():
    assert largest_error(FULL_TURN, (0, 0), 24, truncation={"diameter_mm": 20}) < 0.03


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("axis_mm", "diameter_mm", "cause"),
    [
        (200, 410, "the source is only 200 mm from the axis"),
        (2000, 600, "at most 16 times the field of view"),
    ],
)
def test_impossible_diameter_is_refused(folder, axis_mm, diameter_mm, cause):
    geometry = scanner(range(0, 360, 4), axis_mm, 2 * axis_mm)
    corrections = {"truncation": {"diameter_mm": diameter_mm}}
    assert cause in refusal(
        write_scan(folder, middle_rows(geometry, WIDE), geometry, corrections=corrections)
    )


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
    assert abs(figure(centre, "centre")) < 0.01
    assert abs(figure(rim, "rim")) < 0.01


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
    result = reconstruct(counts, geometry, projections={"values": "intensity"}, volume=SLICE, accept="no-air")
    assert ("[no-air]" in result.warnings) == (radius_mm > 15.9)
    if radius_mm < 15.9:
        assert mean_near(result.volume, 0, 8) == pytest.approx(PER_MM, rel=0.005)
