"""Images that are not what the config says are refused or repaired, and ordinary ones like them are not."""

import json
from functools import lru_cache

import numpy as np
import pytest
import tifffile
from phantoms import chords_of, even_turn, poses_of, rays_of, scanner
from program import call, write_config

pytestmark = pytest.mark.host_only

VIEWS, COLUMNS, ROWS, AIR, TALL = 48, 64, 32, 40000, 1e4
ACROSS = np.linspace(-1, 1, COLUMNS)
OWN = {"wrong-layout", "wrong-values", "no-air", "saturation"}
# Centre, half-axes and attenuation of ellipsoids, in a field that is 32 mm wide and 16 mm tall.
INSERTS = [((5, 2, 2), (2, 2, 2), 0.04), ((-3, 6, -3), (1.5, 1.5, 1.5), 0.06)]
SAMPLES = {
    "body": [((1, 0, 0), (12, 10, 11), 0.04), *INSERTS],
    "faint": [((1, 0, 0), (12, 10, 11), 0.002)],
    "ball": [((0, 0, 0), (9, 9, 9), 0.04)],
    "thin rod": [((0, 0, 0), (5, 5, TALL), 0.04)],
    "rod off the axis": [((7, 0, 0), (4, 4, TALL), 0.04)],
    "tube": [((0, 0, 0), (13, 13, TALL), 0.2), ((0, 0, 0), (10, 10, TALL), -0.2)],
    "two beads": [((9, 0, 0), (2, 2, 2), 0.2), ((-9, 0, 0), (2, 2, 2), 0.2)],
    "hollow sphere": [((0, 0, 0), (13, 13, 13), 0.15), ((0, 0, 0), (12, 12, 12), -0.15)],
    "ball with inserts": [((0, 0, 0), (12, 12, 12), 0.04), *INSERTS],
    "plate": [((0, 0, 0), (40, 0.8, TALL), 0.04)],
    "flat disc": [((0, 0, 0), (30, 30, 4), 0.02)],
    "wide rod": [((0, 0, 0), (20, 20, TALL), 0.04), *INSERTS],
    "wide oval": [((0, 0, 0), (200, 100, TALL), 0.004), *INSERTS],
    "wide tube": [((0, 0, 0), (19, 19, TALL), 0.2), ((0, 0, 0), (17, 17, TALL), -0.2)],
    "bath with a bubble": [((0, 0, 0), (90, 90, TALL), 0.01), ((4, 0, 0), (2, 2, 2), -0.01)],
}


def geometry_of(offset_px):
    return scanner(even_turn(VIEWS), 400, 800, 1, axis_offset_px=offset_px)


@lru_cache
def integrals_of(sample, offset_px=0):
    source, ray = rays_of(poses_of(geometry_of(offset_px)), COLUMNS, ROWS)
    return sum(
        per_mm * chords_of(source, ray, center_mm, np.diag(1 / np.float64(radii_mm)))
        for center_mm, radii_mm, per_mm in SAMPLES[sample]
    )


def counts_of(sample, beam=1, offset_px=0):
    """The beam hardens, and has 10,000 photons in a pixel."""
    integrals = integrals_of(sample, offset_px)
    light = beam * (0.4 * np.exp(-1.8 * integrals) + 0.6 * np.exp(-0.6 * integrals))
    return np.uint16(np.minimum(AIR / 10000 * np.random.default_rng(1).poisson(10000 * light), 65535))


def verdict_of(folder, images, offset_px=0, **projections):
    tifffile.imwrite(folder / "scan.tif", images, photometric="minisblack")
    geometry = {**geometry_of(offset_px), "angles_deg": {"range": 360}}
    sections = {"projections": {"files": "scan.tif", **projections}, "volume": {"size": [8, 8, 1]}}
    done = call("check", write_config(folder, geometry=geometry, **sections), "--json")
    findings = json.loads(done.stdout)["findings"]
    return {each["name"]: each["action"] for each in findings if each["name"] in OWN}


@pytest.mark.parametrize("sample", SAMPLES)
def test_an_ordinary_scan_has_no_such_finding(folder, sample):
    is_wide = sample.startswith(("wide", "bath"))
    assert verdict_of(folder, counts_of(sample), flats=AIR if is_wide else "auto") == {}


BEAMS = {
    "vignetting": 1 - 0.04 * ACROSS**2,
    "heel": 1 + 0.1 * ACROSS,
    "blades": np.where(abs(ACROSS) > 0.85, 0.03, 1),
    "fading source": np.linspace(1, 0.8, VIEWS)[:, None, None],
}


@pytest.mark.parametrize("beam", BEAMS)
def test_an_uneven_beam_behind_a_faint_sample_is_ordinary(folder, beam):
    assert verdict_of(folder, counts_of("faint", BEAMS[beam])) == {}


@pytest.mark.parametrize("flats", ["auto", AIR])
@pytest.mark.parametrize("sample", ["body", "rod off the axis", "tube", "wide rod"])
def test_negatives_are_refused(folder, sample, flats):
    assert verdict_of(folder, ~counts_of(sample), flats=flats) == {"wrong-values": "refused"}


def test_negatives_of_a_faint_sample_or_an_offset_detector_are_refused(folder):
    assert verdict_of(folder, ~counts_of("faint")) == {"wrong-values": "refused"}
    assert verdict_of(folder, ~counts_of("two beads")) == {"wrong-values": "refused"}
    assert verdict_of(folder, ~counts_of("body", offset_px=22), 22) == {"wrong-values": "refused"}


@pytest.mark.parametrize(
    ("sample", "action"),
    [("faint", "repaired"), ("tube", "repaired"), ("two beads", "repaired"), ("wide rod", "refused")],
)
def test_line_integrals_are_adopted_if_they_show_air(folder, sample, action):
    assert verdict_of(folder, np.float32(-np.log(counts_of(sample) / AIR))) == {"wrong-values": action}


@pytest.mark.parametrize("sample", ["wide rod", "wide oval"])
def test_a_background_that_belongs_to_the_sample_is_no_air(folder, sample):
    assert verdict_of(folder, counts_of(sample)) == {"no-air": "refused"}


@pytest.mark.parametrize(("air", "action"), [(66000, "warned"), (90000, "refused"), (300000, "refused")])
def test_beam_hardening_hides_no_saturation(folder, air, action):
    assert verdict_of(folder, counts_of("body", air / AIR)) == {"saturation": action}


def test_saturation_of_the_beams_middle_is_only_warned_of(folder):
    assert verdict_of(folder, counts_of("thin rod", 1.72 - 0.12 * ACROSS**2)) == {"saturation": "warned"}


@pytest.mark.parametrize("sample", ["body", "thin rod", "ball with inserts"])
def test_images_on_their_side_are_refused(folder, sample):
    assert verdict_of(folder, np.rot90(counts_of(sample), 1, (1, 2))) == {"wrong-layout": "refused"}


@pytest.mark.parametrize(("sample", "action"), [("rod off the axis", "repaired"), ("ball", "refused")])
def test_sinograms_are_adopted_if_they_show_motion(folder, sample, action):
    assert verdict_of(folder, counts_of(sample).swapaxes(0, 1)) == {"wrong-layout": action}


def test_the_byte_order_of_a_noisy_image_of_low_contrast_is_found(folder):
    counts = counts_of("bath with a bubble")
    counts.astype(">u2").tofile(folder / "scan.raw")
    stated = {"files": "scan.raw", "raw": {"size": [COLUMNS, ROWS]}, "flats": AIR}
    assert verdict_of(folder, counts, **stated) == {"wrong-layout": "repaired"}
