"""What the defaults repair unasked, and what they must leave bit for bit as it is."""

import numpy as np
import pytest
from faulty_scan import (
    COLUMNS,
    DARK,
    FLAT,
    ROWS,
    VIEWS,
    counts_of,
    error_of,
    light_of,
    reconstruct_raw,
)

OFF = {"flux": False, "zingers": False}
FADE = np.linspace(1, 0.75, VIEWS)[:, None, None]


def assert_left_alone(views, *fields):
    assert np.array_equal(
        reconstruct_raw(views, *fields).volume, reconstruct_raw(views, *fields, **OFF).volume
    )


@pytest.mark.parametrize("photons", [None, 300, 20000])
@pytest.mark.parametrize("sample", ["head", "faint", "wide rod", "wide tube", "bath", "wide oval"])
def test_a_faultless_scan_keeps_its_bits(sample, photons):
    assert_left_alone(counts_of(0.6 * light_of(sample, photons)), DARK + 0.6 * (FLAT - DARK))


@pytest.mark.parametrize("shading", ["stripe", "slope"])
def test_a_bright_part_of_the_detector_is_no_air_level(shading):
    gains = np.linspace(0.97, 1.03, COLUMNS) if shading == "slope" else np.ones(COLUMNS)
    gains[10:16] *= 1.04 if shading == "stripe" else 1
    assert_left_alone(counts_of(light_of("ball", 20000) * gains))


def test_phase_fringes_are_no_zingers():
    light = light_of("ball", 20000)
    bends = np.diff(np.log(light_of("ball")), 2, axis=2, prepend=0, append=0)
    light = light * np.exp(-0.25 * bends / abs(bends).max())
    assert light.max() > 1.15
    assert_left_alone(counts_of(light))


FLUXES = {
    "dim flats": 1.25,
    "bright flats": 0.93,
    "fade": FADE,
    "flicker": np.random.default_rng(4).normal(1, 0.03, (VIEWS, 1, 1)),
    "step": np.where(np.arange(VIEWS) < 40, 1, 0.7)[:, None, None],
    "one dim view": np.where(np.arange(VIEWS) == 53, 0.6, 1)[:, None, None],
}


@pytest.mark.parametrize("sample", ["ball", "rod"])
@pytest.mark.parametrize("fault", FLUXES)
def test_views_are_scaled_to_their_air(fault, sample, figure):
    result = reconstruct_raw(counts_of(light_of(sample, 20000) * FLUXES[fault]))
    assert figure(error_of(result, sample, 20000)) < 0.01
    assert result.warnings == ""
    wanted = [np.min(FLUXES[fault]), np.max(FLUXES[fault])]
    assert result.report["corrections"]["air_levels"] == pytest.approx(wanted, abs=0.003)


def test_a_fading_source_without_flats(figure):
    assert figure(error_of(reconstruct_raw(counts_of(light_of("ball") * FADE), "auto"), "ball")) < 0.01


@pytest.mark.host_only
def test_a_level_background_far_darker_than_the_flats_is_refused():
    with pytest.raises(AssertionError, match=r"at most 60% of the brightness of projections\.flats"):
        reconstruct_raw(counts_of(0.6 * light_of("ball", 20000)))


@pytest.mark.host_only
def test_dim_flats_and_no_air_are_refused():
    with pytest.raises(AssertionError, match=r"times as bright as projections\.flats"):
        reconstruct_raw(counts_of(light_of("wide rod")), 10000)


@pytest.mark.parametrize("size_px", [1, 2])
@pytest.mark.parametrize("sample", ["ball", "wide rod"])
def test_specks_above_the_air_are_replaced(sample, size_px, figure):
    hits = np.zeros((VIEWS, ROWS, COLUMNS), bool)
    hits[:, 4::8, 4::8] = np.random.default_rng(3).random(hits[:, 4::8, 4::8].shape) < 0.01
    for axis in (1, 2):
        hits |= np.roll(hits, size_px - 1, axis)
    result = reconstruct_raw(np.where(hits, 65535, counts_of(light_of(sample, 20000))).astype(np.uint16))
    assert figure(error_of(result, sample, 20000)) < 0.005
    assert 0.5 * hits.sum() < result.report["corrections"]["zingers"] <= hits.sum()


@pytest.mark.parametrize("shape_px", [(1, 4), (6, 1), (4, 4)])
def test_tracks_far_above_the_air_are_replaced_whole(shape_px, figure):
    hits = np.zeros((VIEWS, ROWS // 16, 16, COLUMNS // 16, 16), bool)
    is_hit = np.random.default_rng(3).random(hits[:, :, :1, :, :1].shape) < 0.02
    hits[:, :, 4 : 4 + shape_px[0], :, 4 : 4 + shape_px[1]] = is_hit
    views = np.where(hits.reshape(VIEWS, ROWS, COLUMNS), 65535, counts_of(light_of("ball", 20000)))
    assert figure(error_of(reconstruct_raw(views.astype(np.uint16)), "ball", 20000)) < 0.01


def test_a_single_zinger_is_replaced():
    views = counts_of(light_of("ball", 20000))
    views[77, 56, 60] = 65535
    assert reconstruct_raw(views).report["corrections"]["zingers"] == 1


def fields():
    random = np.random.default_rng(5)
    shape = (5, ROWS, COLUMNS)
    return {"flats": np.uint16(random.poisson(FLAT, shape)), "darks": np.uint16(random.poisson(DARK, shape))}


ODD_IMAGES = {
    "beam off": ("flats", lambda flat: DARK),
    "half the exposure": ("flats", lambda flat: flat // 2),
    "sample in view": ("flats", lambda flat: flat * light_of("ball")[0]),
    "torn": ("flats", lambda flat: flat * (np.arange(ROWS) < 90)[:, None]),
    "beam on": ("darks", lambda dark: FLAT),
}


@pytest.mark.host_only
@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize("fault", ODD_IMAGES)
def test_an_odd_flat_or_dark_is_left_out(fault, place):
    key, spoil = ODD_IMAGES[fault]
    views, images = counts_of(light_of("ball")), fields()
    wanted = reconstruct_raw(views, **{**images, key: np.delete(images[key], place, 0)})
    images[key][place] = spoil(images[key][place])
    result = reconstruct_raw(views, **images)
    assert np.array_equal(result.volume, wanted.volume)
    assert result.report["corrections"][f"odd_{key}"] == 1


@pytest.mark.host_only
def test_flats_from_before_and_after_a_scan_all_count():
    images = fields()
    images["flats"][3:] = 0.9 * images["flats"][3:]
    assert reconstruct_raw(counts_of(light_of("ball")), **images).report["corrections"]["odd_flats"] == 0
