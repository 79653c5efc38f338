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
from phantoms import relative_rms

OFF = {"flux": False, "zingers": False}
FADE = np.linspace(1, 0.75, VIEWS)[:, None, None]


def assert_left_alone(views, *fields, **options):
    got, wanted = (reconstruct_raw(views, *fields, **options, **keys) for keys in ({}, OFF))
    assert np.array_equal(got.volume, wanted.volume)


@pytest.mark.sampled("sample")
@pytest.mark.parametrize("photons", [None, 300, 20000])
@pytest.mark.parametrize("sample", ["head", "faint", "wide rod", "wide tube", "bath", "wide oval"])
def test_a_faultless_scan_keeps_its_bits(sample, photons):
    assert_left_alone(counts_of(0.6 * light_of(sample, photons)), DARK + 0.6 * (FLAT - DARK))


@pytest.mark.sampled("sample")
@pytest.mark.host_only
@pytest.mark.parametrize("photons", [3000, 30000])
@pytest.mark.parametrize("sample", ["huge rod", "ball in a huge tube"])
def test_a_nearly_level_sample_is_no_air(sample, photons):
    assert_left_alone(counts_of(light_of(sample, photons)))


@pytest.mark.sampled
@pytest.mark.host_only
@pytest.mark.parametrize("level", [0.6, 0.93])
def test_a_given_diameter_explains_a_dark_background(level):
    result = reconstruct_raw(counts_of(level * light_of("ball", 20000)), truncation={"diameter_mm": 100})
    assert result.report["corrections"]["air_levels"] is None


def test_a_bright_stripe_is_no_air_level():
    assert_left_alone(counts_of(light_of("ball", 20000) * np.where(np.arange(COLUMNS) // 6 == 2, 1.04, 1)))


ACROSS, DOWN = np.linspace(-1, 1, COLUMNS), np.linspace(-1, 1, ROWS)[:, None]
SHADINGS = {
    "slope": 1 + 0.03 * ACROSS,
    "heel across": 1 + 0.12 * ACROSS,
    "heel down": 1 + 0.15 * DOWN,
    "curved heel": 1.1 - 0.3 * np.exp(-1.2 * (1 - ACROSS)),
    "heel and vignetting": (1 - 0.1 * ACROSS) * (1 - 0.03 * (ACROSS**2 + DOWN**2)),
}


@pytest.mark.parametrize(("sample", "flats"), [("ball", "auto"), ("ball", FLAT), ("rod", "auto")])
@pytest.mark.parametrize("shading", SHADINGS)
def test_the_heel_effect_is_evened_out_without_flat_images(shading, sample, flats, figure):
    result = reconstruct_raw(counts_of(light_of(sample, 20000) * SHADINGS[shading]), flats)
    # Behind the sample, a curved shading can only be interpolated. Left alone, it costs 9% or more.
    assert figure(error_of(result, sample, 20000)) < (0.025 if shading == "curved heel" else 0.01)
    assert result.warnings == ""


@pytest.mark.host_only
@pytest.mark.parametrize("sample", ["wide rod", "wide tube", "bath", "huge rod"])
def test_a_wide_sample_is_no_shading(sample):
    """The detector is cropped on one side, so the sample's profile slopes across it."""
    assert_left_alone(
        counts_of(light_of(sample, 20000)), "auto", projections={"crop": [24, 0, 0, 0]}, accept="no-air"
    )


@pytest.mark.host_only
@pytest.mark.parametrize(
    "step", [np.where(DOWN > -0.2, 0.8, 1), np.where(ACROSS > -0.6, 0.8, 1)], ids=["down", "across"]
)
def test_a_step_in_the_background_is_no_shading(step):
    """Such as the surface of a wide bath, or a level sample that leaves an offset detector by one side."""
    assert_left_alone(counts_of(light_of("ball", 2000) * step))


@pytest.mark.host_only
def test_a_background_with_upright_layers_is_no_air():
    assert_left_alone(counts_of(0.7 * light_of("rod", 20000) * (1 + 0.004 * np.cos(60 * ACROSS))))


@pytest.mark.parametrize("factor", [1, 2])
def test_phase_fringes_are_no_zingers(factor):
    light = light_of("ball", 20000)
    bends = np.diff(np.log(light_of("ball")), 2, axis=2, prepend=0, append=0)
    light = light * np.exp(-0.25 * bends / abs(bends).max())
    assert light.max() > 1.15
    assert_left_alone(counts_of(light), projections={"bin": factor})


FLUXES = {
    "dim flats": 1.25,
    "bright flats": 0.93,
    "far too bright flats": 0.6,
    "fade": FADE,
    "flicker": np.random.default_rng(4).normal(1, 0.03, (VIEWS, 1, 1)),
    "step": np.where(np.arange(VIEWS) < 40, 1, 0.7)[:, None, None],
    "one dim view": np.where(np.arange(VIEWS) == 53, 0.6, 1)[:, None, None],
}


@pytest.mark.sampled("fault")
@pytest.mark.parametrize("sample", ["ball", "rod"])
@pytest.mark.parametrize("fault", FLUXES)
def test_views_are_scaled_to_their_air(fault, sample, figure):
    result = reconstruct_raw(counts_of(light_of(sample, 20000) * FLUXES[fault]))
    assert figure(error_of(result, sample, 20000)) < 0.01
    assert result.warnings == ""
    wanted = [np.min(FLUXES[fault]), np.max(FLUXES[fault])]
    assert result.report["corrections"]["air_levels"] == pytest.approx(wanted, abs=0.003)


@pytest.mark.host_only
@pytest.mark.parametrize(("photons", "excess"), [(10000, 1.03), (2000, 1.05), (1000, 1.08)])
def test_flats_a_little_too_bright_are_found_in_noise(photons, excess):
    result = reconstruct_raw(counts_of(light_of("ball", photons) / excess))
    assert result.report["corrections"]["air_levels"] == pytest.approx([1 / excess] * 2, abs=0.003)


@pytest.mark.parametrize("sample", ["ball", "rod that nearly fills the view"])
def test_a_fading_source_without_flats(sample, figure):
    assert figure(error_of(reconstruct_raw(counts_of(light_of(sample) * FADE), "auto"), sample)) < 0.01


TIME = np.linspace(0, 1, VIEWS)[:, None, None]
RECOVERIES = {
    "dip": 1 - 0.2 * np.sin(np.pi * TIME),
    "top-ups": 1 - 0.1 * (4 * TIME % 1),
    "two steps": 1 - 0.15 * (abs(TIME - 0.45) < 0.15),
}


@pytest.mark.host_only
@pytest.mark.parametrize("fault", RECOVERIES)
def test_a_source_that_recovers_behind_a_faint_sample(fault):
    views = counts_of(light_of("faint") * RECOVERIES[fault])
    assert error_of(reconstruct_raw(views, "auto"), "faint") < 0.01


@pytest.mark.host_only
def test_a_wide_oval_is_no_change_of_the_source():
    assert_left_alone(counts_of(light_of("wide oval", 20000)), "auto", accept="no-air")


@pytest.mark.host_only
@pytest.mark.parametrize("excess", [1.1, 1.4])
def test_three_columns_of_air_show_flats_that_are_too_bright(excess, figure):
    sample = "rod with three columns of air"
    assert (
        figure(error_of(reconstruct_raw(counts_of(light_of(sample, 20000) / excess)), sample, 20000)) < 0.01
    )


@pytest.mark.host_only
def test_far_too_bright_flats_are_found_behind_a_faint_sample():
    result = reconstruct_raw(counts_of(0.6 * light_of("faint", 50000)))
    assert result.report["corrections"]["air_levels"] == pytest.approx([0.6, 0.6], abs=0.001)


@pytest.mark.host_only
def test_glare_does_not_hide_the_air():
    """The detector spreads 0.5% of the light by 12 pixels, which curves the air beside a rod like a bath."""
    spread = np.exp(-0.5 * ((np.arange(COLUMNS) - np.arange(COLUMNS)[:, None]) / 12) ** 2)
    light = light_of("rod", 20000)
    result = reconstruct_raw(counts_of(0.7 * (0.995 * light + 0.005 * light @ (spread / spread.sum(0)))))
    assert result.report["corrections"]["air_levels"] == pytest.approx([0.7, 0.7], abs=0.002)


def noisy_flat(photons):
    return counts_of(np.random.default_rng(2).poisson(photons, (1, ROWS, COLUMNS)) / photons)


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("sample", "photons", "per_mm"),
    [("ball in a tube of five fields", 3000, 0.04), ("ball in a bath of ten fields", 1000, 0.022)],
)
def test_a_wide_container_that_passes_for_air_is_more_accurate_for_it(sample, photons, per_mm):
    views, flat = counts_of(light_of(sample, photons)), noisy_flat(photons)
    scaled, left = reconstruct_raw(views, flat), reconstruct_raw(views, flat, flux=False)
    assert scaled.report["corrections"]["air_levels"]
    middle = np.s_[2:5, 42:70, 42:70]
    assert abs(scaled.volume[middle].mean() - per_mm) < abs(left.volume[middle].mean() - per_mm)


@pytest.mark.host_only
def test_slightly_bright_flats_are_found_on_a_noisy_detector():
    levels = reconstruct_raw(counts_of(light_of("ball", 1000) / 1.05), noisy_flat(1000)).report[
        "corrections"
    ]["air_levels"]
    assert levels == pytest.approx([1 / 1.05] * 2, abs=0.005)


@pytest.mark.host_only
def test_a_wide_bath_round_a_dense_sample_is_no_glare():
    assert_left_alone(counts_of(light_of("dense ball in a bath of ten fields", 5000)), noisy_flat(25000))


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("sample", "photons", "excess"),
    [("faint", 400, 1.8), ("rod with three columns of air", 1000, 1.4)],
)
def test_air_that_noise_leaves_uncertain_is_refused_with_its_cure(sample, photons, excess):
    images = counts_of(light_of(sample, photons) / excess), noisy_flat(photons)
    with pytest.raises(AssertionError, match=r"set corrections\.flux to true.*diameter_mm"):
        reconstruct_raw(*images)
    levels = reconstruct_raw(*images, flux=True).report["corrections"]["air_levels"]
    assert levels == pytest.approx([1 / excess] * 2, rel=0.02)


@pytest.mark.host_only
def test_flicker_does_not_make_a_faint_zoom_scan_air():
    """Its brightest projections reach the flat field's brightness."""
    light = light_of("huge rod", 3000)
    light = 0.88 * light / light.mean() * np.random.default_rng(3).normal(1, 0.06, (VIEWS, 1, 1))
    assert reconstruct_raw(counts_of(light)).report["corrections"]["air_levels"] is None


@pytest.mark.host_only
def test_a_noisy_zoom_scan_is_no_air():
    """Its own material is the background, and its few small inclusions have no outline."""
    light = light_of("huge rod", 300) * np.where((abs(DOWN) < 0.05) & (abs(ACROSS) < 0.02), 0.7, 1)
    assert_left_alone(counts_of(light), noisy_flat(300))


@pytest.mark.host_only
@pytest.mark.parametrize("columns", [3, 7])
def test_level_outer_columns_of_a_truncated_sample_are_no_air(columns):
    """Layers near the edge of the field can make a rod's profile level there."""
    inner = light_of("wide rod with a core")[:, :, columns - 1 : 1 - columns]
    light = np.pad(inner, [(0, 0), (0, 0), (columns - 1, columns - 1)], "edge")
    light[:, :, columns:-columns] *= 0.97
    assert_left_alone(counts_of(np.random.default_rng(1).poisson(20000 * light) / 20000))


@pytest.mark.host_only
def test_a_level_sample_is_no_air_if_a_gap_in_it_is_brighter():
    """The gap lies between the bands of rows in which each projection's air is measured."""
    assert_left_alone(counts_of(light_of("rod", 20000) * np.where(abs(DOWN + 0.7) < 0.14, 1, 0.8)))


@pytest.mark.host_only
def test_dim_flats_and_no_air_are_refused():
    with pytest.raises(AssertionError, match=r"times as bright as projections\.flats"):
        reconstruct_raw(counts_of(light_of("wide rod")), 10000)


@pytest.mark.sampled("size_px")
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


@pytest.mark.parametrize(("factor", "values"), [(2, "intensity"), (3, "intensity"), (2, "attenuation")])
def test_zingers_are_left_out_of_bins(factor, values):
    light = light_of("ball", 20000)
    struck = np.where(np.random.default_rng(3).random(light.shape) < 5e-4, 1.3, light)
    store = counts_of if values == "intensity" else lambda light: np.float32(-np.log(light))
    got, wanted = (
        reconstruct_raw(store(views), projections={"bin": factor, "values": values}).volume
        for views in (struck, light)
    )
    assert relative_rms(got, wanted) < 0.003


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


@pytest.mark.sampled("fault")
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
