"""Scans that cannot give a right volume are warned of, and ordinary ones are not."""

import numpy as np
import pytest
from faulty_scan import (
    COLUMNS,
    FLAT,
    ROWS,
    counts_of,
    integrals_of,
    light_of,
    reconstruct_raw,
)

pytestmark = pytest.mark.host_only


def test_noise_is_no_truncation():
    assert reconstruct_raw(counts_of(0.5 * light_of("faint", 200)), 25100).warnings == ""


def test_saturation_is_warned_of():
    assert "saturated, at 65535" in reconstruct_raw(counts_of(1.32 * light_of("ball")), "auto").warnings
    twelve_bits = np.minimum(counts_of(light_of("ball")) // 12, 4095)
    assert "saturated, at 4095" in reconstruct_raw(twelve_bits, "auto", 0).warnings


@pytest.mark.parametrize("sample", ["ball", "head", "rod"])
def test_logged_data_is_warned_of(sample):
    logged = np.float32(integrals_of(sample) + np.random.default_rng(1).normal(0, 0.005, (ROWS, COLUMNS)))
    for flats in ["auto", FLAT]:
        assert (
            "line integrals already"
            in reconstruct_raw(logged, flats, 0, {"values": "intensity"}, "all").warnings
        )
    counts = counts_of(light_of(sample))
    assert (
        "raw counts" in reconstruct_raw(counts, projections={"values": "attenuation"}, accept="all").warnings
    )


def test_a_collimator_does_not_look_logged():
    light = light_of("ball").copy()
    light[..., :6] = light[..., -6:] = 0.02
    assert "line integrals already" not in reconstruct_raw(counts_of(light), "auto").warnings


def test_a_wide_pipe_does_not_look_logged():
    assert "line integrals already" not in reconstruct_raw(counts_of(light_of("wide tube"))).warnings
    integrals = np.float32(integrals_of("wide tube"))
    assert "raw counts" not in reconstruct_raw(integrals, projections={"values": "attenuation"}).warnings


def test_saturation_at_any_level():
    views = counts_of(light_of("ball", 20000))
    for flats in ["auto", 45000]:
        assert (
            "saturated, at 45000"
            in reconstruct_raw(np.minimum(views, 45000), flats, accept="saturation").warnings
        )


def test_a_negative_is_warned_of_once_accepted():
    negative = 65535 - counts_of(light_of("ball") ** 3)
    assert "look like negatives" in reconstruct_raw(negative, "auto", accept="all").warnings


def test_air_level_that_is_far_too_high():
    views = counts_of(0.3 * light_of("ball"))
    assert "only 30% of the air level" in reconstruct_raw(views, flux=False).warnings


@pytest.mark.parametrize("factor", [0, 1.2])
def test_one_view_does_not_set_the_air_level(factor):
    light = light_of("ball").copy()
    light[0] *= factor
    result = reconstruct_raw(counts_of(light), "auto")
    assert "truncated" not in result.warnings
    assert np.array_equal(result.volume, reconstruct_raw(counts_of(light)).volume)


def test_metal_hides_no_truncation():
    views = counts_of(light_of("wide rod with a pin"))
    assert "truncated" in reconstruct_raw(views).warnings
    assert "[no-air]" in reconstruct_raw(views, "auto", accept="no-air").warnings
