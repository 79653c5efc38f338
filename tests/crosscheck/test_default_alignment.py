"""docs/alignment.md: with no alignment keys, a run gives the volume of the true geometry."""

import numpy as np
import pytest
from phantoms import Ball, blobs, even_turn, poses_of, project, relative_rms, scanner
from program import reconstruct

COLUMNS, ROWS = 80, 56
SAMPLE = [Ball((0, 0, 0), 8, 0.02), Ball((5, 1, 2), 1.5, 0.05), Ball((-2, -5, -3), 1.2, 0.06), *blobs(8)]
VOLUME = {"size": [56, 56, 12], "voxel_mm": [0.3, 0.3, 0.6], "center_mm": [0, 0, 0]}
DEFAULTS = {"axis_offset_px": 0, "axis_tilt_deg": 0, "direction": "as-given"}
SCANS = {
    "full turn": scanner(even_turn(120), 80, 160, 0.6),
    "short scan": scanner(np.arange(0, 220, 2), 80, 160, 0.6),
    "parallel half turn": scanner(np.arange(0, 180, 1.5), 1e5, 1e5, 0.3),
}


def volumes_of(scan, true_keys, sample=SAMPLE):
    """The volumes without alignment keys and with the true ones."""
    true = SCANS[scan] | DEFAULTS | true_keys
    images = project(sample, poses_of(true), COLUMNS, ROWS)
    images += np.random.default_rng(1).normal(0, 0.005, images.shape)
    return [reconstruct(images, geometry, volume=VOLUME).volume for geometry in (SCANS[scan], true)]


@pytest.mark.parametrize("sample", [SAMPLE, SAMPLE[:1]], ids=["uneven", "round"])
@pytest.mark.parametrize("scan", SCANS)
def test_a_faultless_scan_keeps_its_bits(scan, sample):
    assert np.array_equal(*volumes_of(scan, {}, sample))


@pytest.mark.parametrize("scan", SCANS)
def test_a_misaligned_scan_gives_the_true_geometrys_volume(scan, figure):
    true_keys = {"axis_offset_px": 4, "axis_tilt_deg": -1.5}
    if "parallel" not in scan:
        true_keys["direction"] = "reversed"
    assert figure(relative_rms(*volumes_of(scan, true_keys))) < 0.02
