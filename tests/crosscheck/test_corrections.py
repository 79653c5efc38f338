"""Each correction is judged by whole volumes, against the same scan without the fault."""

import numpy as np
import pytest
from faulty_scan import (
    COLUMNS,
    ROWS,
    VIEWS,
    counts_of,
    error_of,
    faultless,
    integrals_of,
    light_of,
    reconstruct_raw,
)
from phantoms import relative_rms
from program import ROUNDING

NOISE = pytest.mark.parametrize("photons", [None, 20000], ids=["clean", "noisy"])


def improvement(views, sample, photons, correction, **options):
    before = error_of(reconstruct_raw(views, **options, **{correction: False}), sample, photons)
    result = reconstruct_raw(views, **options, **{correction: True})
    return before / error_of(result, sample, photons), result


@pytest.mark.sampled("correction")
@NOISE
@pytest.mark.parametrize("sample", ["ball", "head", "rod", "tube"])
@pytest.mark.parametrize("correction", ["bad_pixels", "zingers", "rings", "flux"])
def test_faultless_data_is_left_alone(correction, sample, photons, figure):
    result = reconstruct_raw(counts_of(light_of(sample, photons)), **{correction: True})
    assert figure(error_of(result, sample, photons)) <= (0 if correction == "bad_pixels" else 0.02)
    assert result.warnings == ""


@pytest.mark.parametrize("sample", ["shells", "shaft"])
def test_round_parts_are_no_rings(sample, figure):
    assert figure(error_of(reconstruct_raw(counts_of(light_of(sample)), rings=True), sample)) <= 0.02


def ring_gains(kind):
    random = np.random.default_rng(2)
    if kind == "every column":
        return random.normal(1, 0.015, COLUMNS)
    if kind == "blurred columns":
        return 1 + np.convolve(random.normal(0, 0.025, COLUMNS), [0.25, 0.5, 0.25], "same")
    if kind == "every pixel":
        return random.normal(1, 0.02, (ROWS, COLUMNS))
    if kind == "columns and pixels":
        return random.normal(1, 0.02, COLUMNS) * random.normal(1, 0.007, (ROWS, COLUMNS))
    gains = np.ones(COLUMNS)
    for first, width, gain in [(20, 1, 1.04), (37, 2, 0.95), (52, 1, 0.97), (66, 1, 1.03), (81, 3, 1.05)]:
        gains[first : first + width] = gain
    return gains


@pytest.mark.sampled("kind")
@NOISE
@pytest.mark.parametrize(
    ("sample", "kind", "least_factor"),
    [
        ("ball", "every column", 4),
        ("ball", "a few columns", 4),
        ("head", "every column", 4),
        ("head", "a few columns", 4),
        ("ball", "columns and pixels", 4),
        ("head", "columns and pixels", 4),
        ("ball", "blurred columns", 4),
        ("wide rod", "a few columns", 4),
        ("rod", "a few columns", 4),
        ("rod", "every column", 2),
        ("ball", "every pixel", 3),
    ],
)
def test_rings_fade(sample, kind, least_factor, photons, figure):
    views = counts_of(light_of(sample, photons) * ring_gains(kind))
    assert figure(improvement(views, sample, photons, "rings")[0]) >= least_factor


@pytest.mark.parametrize("kind", ["every column", "a few columns", "every pixel"])
def test_rings_spare_a_centred_wall(kind, figure):
    result = reconstruct_raw(counts_of(light_of("tube") * ring_gains(kind)), rings=True)
    wall = faultless("tube") > 0.04
    assert figure(abs(result.volume[wall].mean() / faultless("tube")[wall].mean() - 1)) < 0.02


def test_rings_fade_in_attenuation_too(figure):
    views = np.float32(integrals_of("ball") - np.log(ring_gains("every column")))
    assert figure(improvement(views, "ball", None, "rings", projections={"values": "attenuation"})[0]) >= 4


def with_zingers(light, kind):
    random = np.random.default_rng(3)
    hits = random.random(light.shape) < (1e-3 if kind != "clusters" else 3e-4)
    if kind == "clusters":
        hits |= np.roll(hits, 1, 1)
        hits |= np.roll(hits, 1, 2)
    return np.where(hits, 2 if kind != "faint" else light * random.uniform(1.1, 1.6, light.shape), light)


@pytest.mark.sampled("kind")
@NOISE
@pytest.mark.parametrize("sample", ["ball", "head"])
@pytest.mark.parametrize("kind", ["saturated", "faint", "clusters"])
def test_zingers_go(kind, sample, photons, figure):
    light = with_zingers(light_of(sample, photons), kind)
    factor, result = improvement(counts_of(light), sample, photons, "zingers")
    # The steep flanks of a thin skull hide some faint ones.
    assert figure(factor) >= (5 if (kind, sample) == ("faint", "head") else 10)
    assert result.report["corrections"]["zingers"] > 500


DRIFTS = {
    "decay": np.linspace(1, 0.85, VIEWS),
    "flicker": np.random.default_rng(4).normal(1, 0.03, VIEWS),
    "step": np.where(np.arange(VIEWS) < 50, 0.7, 0.75),
}


@pytest.mark.sampled("drift")
@NOISE
@pytest.mark.parametrize("sample", ["ball", "rod"])
@pytest.mark.parametrize("drift", DRIFTS)
def test_flux_is_evened_out(drift, sample, photons, figure):
    views = counts_of(light_of(sample, photons) * DRIFTS[drift][:, None, None])
    factor, result = improvement(views, sample, photons, "flux")
    assert figure(factor) >= 10
    assert "truncated" not in result.warnings
    wanted = 1 - DRIFTS[drift].min() / DRIFTS[drift].max()
    assert result.report["corrections"]["flux_drift"] == pytest.approx(wanted, abs=0.003)


def test_flux_goes_by_the_patch_that_is_named(figure):
    light = light_of("ball") * DRIFTS["decay"][:, None, None]
    light[:, :10, :20] = light_of("ball")[:, :10, :20]
    wrong = reconstruct_raw(counts_of(light), flux={"air_px": [0, 0, 20, 10]})
    assert wrong.report["corrections"]["flux_drift"] == 0
    right = reconstruct_raw(counts_of(light), flux={"air_px": [110, 0, 18, 100]})
    assert figure(error_of(right, "ball")) < 0.002


@pytest.mark.parametrize("sample", ["wide rod", "bath"])
def test_flux_is_left_out_without_air(sample):
    result = reconstruct_raw(counts_of(light_of(sample)), flux=True)
    assert "corrections.flux.air_px" in result.warnings
    assert np.array_equal(result.volume, faultless(sample))


@pytest.mark.parametrize("coefficients", [[1, 0.3], [0.001], [1, 0.1, 0.02, 0, 0, 0, 0, 0.01]], ids=str)
def test_beam_hardening_is_the_polynomial(coefficients, figure):
    integrals = integrals_of("head")
    corrected = np.float32(np.polynomial.polynomial.polyval(integrals, [0, *coefficients]))
    wanted = reconstruct_raw(corrected, projections={"values": "attenuation"}).volume
    for values, views in [("attenuation", integrals), ("transmission", np.exp(-integrals))]:
        result = reconstruct_raw(
            np.float32(views), projections={"values": values}, beam_hardening=coefficients
        )
        assert figure(relative_rms(result.volume, wanted)) < ROUNDING


def test_all_faults_at_once_without_flats(figure):
    light = light_of("ball", 20000) * ring_gains("every column") * DRIFTS["decay"][:, None, None]
    views = counts_of(with_zingers(light, "saturated"))
    views[:, :, 70] = 0
    before = error_of(reconstruct_raw(views, "auto", zingers=False, flux=False), "ball", 20000)
    result = reconstruct_raw(views, "auto", zingers=True, rings=True, flux=True)
    assert figure(before / error_of(result, "ball", 20000)) > 10
