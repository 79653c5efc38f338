"""Bad pixels are filled and counted, and views that cannot be right are warned of."""

import numpy as np
import pytest
from faulty_scan import (
    COLUMNS,
    DARK,
    FLAT,
    ROWS,
    counts_of,
    error_of,
    integrals_of,
    light_of,
    reconstruct_raw,
)
from phantoms import relative_rms

PLACES = {
    "column": np.s_[:, 75],
    "middle column": np.s_[:, 64],
    "first column": np.s_[:, 0],
    "two columns": np.s_[:, 40:42],
    "two rows": np.s_[55:57, :],
    "cluster": np.s_[54:58, 80:84],
    "large cluster": np.s_[50:57, 76:83],
    "border": np.s_[:, :9],
    "pixel": np.s_[56, 62],
}


def mask_of(place):
    mask = np.zeros((ROWS, COLUMNS), bool)
    mask[PLACES[place]] = True
    return mask


def check_filled(result, mask, figure, photons=None):
    assert figure(error_of(result, "ball", photons)) <= 0.02
    assert result.report["corrections"]["bad_pixels"] == mask.sum()
    assert f"{mask.sum()} defective pixel" in result.findings
    assert "truncated" not in result.warnings


@pytest.mark.sampled("place")
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("source", ["flats", "views"])
def test_dead_pixels(source, place, figure):
    mask, views = mask_of(place), counts_of(light_of("ball"))
    views[:, mask] = DARK + 3
    flats = np.where(mask, DARK + 3, FLAT).astype(np.uint16) if source == "flats" else FLAT
    check_filled(reconstruct_raw(views, flats), mask, figure)


def test_every_kind_of_bad_count_at_once(figure):
    """Zero, below the dark, saturated, a flat that equals the dark, and a dead column."""
    mask, views = mask_of("column"), counts_of(light_of("ball"))
    flats = np.full((ROWS, COLUMNS), FLAT, np.uint16)
    views[:, mask] = DARK
    views[:, 56, 45], views[:, 56, 52], views[:, 56, 59] = 0, DARK - 9, 65535
    flats[56, 66] = DARK
    mask[56, [45, 52, 59, 66]] = True
    result = reconstruct_raw(views, flats)
    assert np.isfinite(result.volume).all()
    check_filled(result, mask, figure)


@pytest.mark.host_only
@pytest.mark.parametrize(("level", "photons"), [(65535, None), (12000, 20000)])
def test_stuck_rows(level, photons, figure):
    mask, views = mask_of("two rows"), counts_of(light_of("ball", photons))
    views[:, mask] = level
    check_filled(reconstruct_raw(views), mask, figure, photons)


@pytest.mark.host_only
def test_a_round_foil_is_no_stuck_row():
    assert reconstruct_raw(counts_of(light_of("foil"))).report["corrections"]["bad_pixels"] == 0


def test_clamping_is_no_repair(figure):
    views = counts_of(light_of("ball"))
    views[:, :, 75] = 0
    result = reconstruct_raw(views, bad_pixels=False)
    assert figure(error_of(result, "ball")) > 1
    assert "corrections.bad_pixels is off" in result.warnings


@pytest.mark.parametrize(("level", "photons"), [(65535, None), (20000, 10**6), (45000, 10**6)])
def test_stuck_column(level, photons, figure):
    mask, views = mask_of("column"), counts_of(light_of("ball", photons))
    mask[:30] = mask[-30:] = False
    views[:, mask] = level
    check_filled(reconstruct_raw(views), mask, figure, photons)


@pytest.mark.parametrize("fault", ["noisy above the dark", "weak", "stuck at the sample's level"])
def test_columns_that_are_neither_dead_nor_sound(fault, figure):
    mask, views = mask_of("column"), counts_of(light_of("ball", 10**6))
    noise = np.random.default_rng(1).normal(1500, 9, views[:, mask].shape)
    views[:, mask] = {"noisy above the dark": noise, "weak": 0.1 * views[:, mask]}.get(fault, 35000)
    check_filled(reconstruct_raw(views), mask, figure, 10**6)


def test_an_opaque_pin_on_the_axis_stays():
    views = counts_of(light_of("pin"))
    assert np.array_equal(reconstruct_raw(views).volume, reconstruct_raw(views, bad_pixels=False).volume)


@pytest.mark.parametrize("sample", ["wire", "thin wire", "wire near the axis", "thin wire near the axis"])
def test_a_wire_through_all_rows_stays(sample):
    views, flats = counts_of(light_of(sample, 20000)), counts_of(np.ones((ROWS, COLUMNS)))
    results = [reconstruct_raw(views, flats, bad_pixels=switch) for switch in (True, False)]
    assert np.array_equal(results[0].volume, results[1].volume)


@pytest.mark.sampled("level")
@pytest.mark.parametrize("level", [DARK, 65535])
@pytest.mark.parametrize("sample", ["wire", "thin wire"])
def test_a_column_that_failed_after_the_flats_is_filled_beside_a_wire(sample, level, figure):
    views, flats = counts_of(light_of(sample, 20000)), counts_of(np.ones((ROWS, COLUMNS)))
    views[:, :, 30] = level
    result = reconstruct_raw(views, flats)
    assert result.report["corrections"]["bad_pixels"] == ROWS
    assert figure(error_of(result, sample, 20000)) < 0.02


def test_hot_pixels_show_in_the_darks(figure):
    mask = np.random.default_rng(1).random((ROWS, COLUMNS)) < 0.005
    views = counts_of(light_of("ball"))
    views[:, mask] = np.random.default_rng(2).integers(30000, 65535, (len(views), mask.sum()))
    check_filled(reconstruct_raw(views, darks=np.where(mask, 9000, DARK).astype(np.uint16)), mask, figure)


def test_uneven_flats_are_no_fault(figure):
    gains = np.random.default_rng(1).normal(0.8, 0.04, (ROWS, COLUMNS))
    gains[:, 70:] *= 0.6
    gains[:7] *= 0.2
    result = reconstruct_raw(counts_of(light_of("ball") * gains), counts_of(gains))
    assert result.report["corrections"]["bad_pixels"] == 0
    assert figure(error_of(result, "ball")) < 0.005


@pytest.mark.parametrize("values", ["intensity", "attenuation"])
def test_samples_that_fail_in_single_views(values, figure):
    views = np.float32(counts_of(light_of("ball")) if values == "intensity" else integrals_of("ball"))
    harmful = [np.nan, np.inf, -np.inf, *([0, DARK, -7] if values == "intensity" else [])]
    for i, value in enumerate(harmful):
        views[7 * i + 1, 56, 40 + 5 * i] = value
        views[7 * i + 2, 50:60, 70] = value
    result = reconstruct_raw(views, projections={"values": values})
    assert figure(error_of(result, "ball")) < 0.002
    counts = result.report["corrections"]
    assert (counts["filled_samples"], counts["clamped_samples"]) == (11 * len(harmful), 0)


@pytest.mark.sampled("sample")
@pytest.mark.parametrize("sample", ["pin", "foil", "plate", "lead ball"])
@pytest.mark.parametrize("bits", [8, 16])
def test_dense_parts_are_not_filled_in(sample, bits):
    light = light_of(sample)
    light = (np.roll(light, 1, 2) + 2 * light + np.roll(light, -1, 2)) / 4  # as a scintillator blurs
    light = (np.roll(light, 1, 2) + 6 * light + np.roll(light, -1, 2)) / 8
    views, levels = counts_of(light), (FLAT, DARK)
    if bits == 8:
        views, levels = np.uint8(np.round(240 * light)), (240, 0)
    filled, clamped = (reconstruct_raw(views, *levels, bad_pixels=switch) for switch in (True, False))
    assert np.array_equal(filled.volume, clamped.volume)


@pytest.mark.sampled("level")
@pytest.mark.parametrize("level", [0, 65535])
@pytest.mark.parametrize("size", [2, 3])
def test_binning_hides_no_fault(size, level, figure):
    views = counts_of(light_of("ball"))
    wanted = reconstruct_raw(views, projections={"bin": size}).volume
    views[:, :, 75] = level
    result = reconstruct_raw(views, projections={"bin": size})
    assert result.report["corrections"]["bad_pixels"] == ROWS // size
    assert figure(relative_rms(result.volume, wanted)) < 0.02
