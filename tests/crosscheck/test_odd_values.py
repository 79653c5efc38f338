"""Values that are not what the config says, or no numbers at all, are told of and leave the volume finite."""

import numpy as np
import pytest
from phantoms import relative_rms
from program import ROUNDING, run, save_stack
from small_scan import COLUMNS, COUNTS, INTEGRALS, LEVELS, ROWS, TRANSMISSION, config_of, plain_volume

NOISE = np.random.default_rng(1).normal(0, 0.002, INTEGRALS.shape)
ACCEPT = ("--set", "accept=wrong-values")
MISTAKES = {
    "counts as transmission": (COUNTS, {"values": "transmission"}, "projections.values"),
    "percent as transmission": (100 * TRANSMISSION, {"values": "transmission"}, "projections.values"),
    "counts as attenuation": (COUNTS, {"values": "attenuation"}, "projections.values"),
    "transmission as attenuation": (TRANSMISSION, {"values": "attenuation"}, "projections.values"),
    "attenuation as counts": (np.float32(INTEGRALS + NOISE), {}, "projections.values"),
    "attenuation as transmission": (INTEGRALS, {"values": "transmission"}, "projections.values"),
    "negative image": (65535 - COUNTS, {}, "projections.values"),
    "air level far too low": (COUNTS, {"flats": 4095}, "projections.flats"),
    "air level far too high": (COUNTS // 16, {"flats": 65535}, "projections.flats"),
}


@pytest.mark.host_only
@pytest.mark.parametrize("name", MISTAKES)
def test_values_that_belie_the_config_are_told_of(name, folder):
    images, projections, key = MISTAKES[name]
    save_stack(folder / "scan.tif", images)
    result = run(config_of(folder, **projections), "--set", "corrections.flux=false", *ACCEPT)
    assert key in result.findings
    assert np.isfinite(result.volume).all()


@pytest.mark.host_only
@pytest.mark.parametrize(
    "name", ["counts as transmission", "percent as transmission", "air level far too low"]
)
def test_a_wrong_scale_is_mended_by_the_air(name, folder):
    images, projections, _ = MISTAKES[name]
    save_stack(folder / "scan.tif", images)
    # The counts still hold their dark level.
    assert relative_rms(run(config_of(folder, **projections), *ACCEPT).volume, plain_volume()) < 0.005


HARMFUL = [0, -1, -3e38, 3e38, 1e-45, np.nan, np.inf, -np.inf]
FORMS = {
    "intensity": (np.float32(COUNTS), LEVELS),
    "auto": (np.float32(COUNTS), {"darks": 100}),
    "transmission": (TRANSMISSION, {"values": "transmission"}),
    "attenuation": (INTEGRALS, {"values": "attenuation"}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("setting", ["compute.lanes=4", "geometry.axis_tilt_deg=5", "projections.bin=2"])
def test_harmful_pixels_leave_every_voxel_finite(form, setting, folder):
    images, projections = FORMS[form]
    images = images.copy()
    for i, value in enumerate(HARMFUL):
        images[3 * i, 12 + i, 10 + 4 * i] = value
        images[3 * i + 1, 14:18, : 1 + i] = value
        images[:, 20, 20 + i] = value
    images[30], images[31] = 0, np.nan
    images[::2, :6, :20] = np.nan
    save_stack(folder / "scan.tif", images)
    # Most of the first projections are ruined, which may well count as a break in the series.
    result = run(config_of(folder, **projections), "--set", setting, "--set", "accept=broken-series")
    assert np.isfinite(result.volume).all()
    assert result.report["corrections"]["clamped_samples"] > 0
    assert "not finite" in result.warnings


def test_harmful_flats_and_darks_spoil_only_their_rows(folder, figure):
    flat, dark = (np.full((ROWS, COLUMNS), level, np.float32) for level in LEVELS.values())
    flat[8, 5:21:2], dark[8, 25:41:2], flat[8, 45] = HARMFUL, HARMFUL, 100
    counts = COUNTS.copy()
    counts[:, 8, 22:25] = 0, 99, 65535
    for name, images in [("flat", flat), ("dark", dark), ("scan", counts)]:
        save_stack(folder / f"{name}.tif", images)
    result = run(config_of(folder, flats="flat.tif", darks="dark.tif"))
    assert np.isfinite(result.volume).all()
    assert "defective pixels" in result.findings
    assert figure(relative_rms(result.volume[:8], plain_volume()[:8])) <= ROUNDING
