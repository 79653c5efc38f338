"""Two public scans, against slices from an independent float64 FDK."""

import json

import numpy as np
import pytest
import tifffile
from program import DEVICES, run

SLICES = {"cylinder": [20, 56, 130], "molar": [40, 75, 110]}


def reconstruct_scan(scan, folder, *settings):
    settings = [f"output.path={folder / 'volume.tif'}", f"compute.devices={json.dumps(DEVICES)}", *settings]
    return run(scan / "config.json", "--overwrite", *(word for text in settings for word in ("--set", text)))


def core_of(slices):
    width = slices.shape[-1]
    x = np.arange(width) - (width - 1) / 2
    return slices[:, np.hypot(x, x[:, None]) < 0.4 * width]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "least_correlation", "mode"), [("cylinder", 0.97, "full turn"), ("molar", 0.995, "short scan")]
)
@pytest.mark.parametrize("left_out", [[], ["axis_offset_px", "axis_tilt_deg"]], ids=["typed", "found"])
def test_correlates_with_expected_slices(name, least_correlation, mode, left_out, shared, folder, figure):
    scan = shared / "scans" / name
    result = reconstruct_scan(scan, folder, *(f"geometry.{key}=null" for key in left_out))
    assert mode in result.scan
    expected = core_of(tifffile.imread(scan / "expected-slices.tif"))
    found = core_of(result.volume[SLICES[name]])
    for index, got, wanted in zip(SLICES[name], found, expected, strict=True):
        assert figure(1 - np.corrcoef(got, wanted)[0, 1], f"slice {index}") <= 1 - least_correlation
    # Correlation is blind to scale.
    assert figure(abs(np.polyfit(expected.ravel(), found.ravel(), 1)[0] - 1), "scale") < 0.02


@pytest.mark.slow
def test_truncation_handling_leaves_the_molar_alone(shared, folder, figure):
    coarse = ["volume.size=[150,150,15]", "volume.voxel_mm=[0.2,0.2,2]"]
    on, off = (
        core_of(reconstruct_scan(shared / "scans/molar", folder, *coarse, switch).volume).mean()
        for switch in ("corrections.truncation=true", "corrections.truncation=false")
    )
    assert figure(abs(on / off - 1)) < 0.005


def test_rings_fade_and_the_wall_stays(shared, folder, figure):
    settings = ["volume.size=[120,120,12]", "volume.voxel_mm=[0.5,0.5,5]", "filter.antialias=false"]
    radii = np.hypot(*(np.indices((120, 120)) - 59.5)).round()
    profiles = []
    for switch in ["false", "true"]:
        result = reconstruct_scan(shared / "scans/cylinder", folder, *settings, f"corrections.rings={switch}")
        profiles.append(np.array([result.volume[:, radii == radius].mean(axis=1) for radius in range(1, 60)]))
    before, after = (np.linalg.norm(np.diff(profile[:30], 2, axis=0)) for profile in profiles)
    assert figure(before / after, "rings") > 2
    before, after = (profile[40:].mean(axis=1).max() for profile in profiles)
    assert figure(abs(after / before - 1), "wall") < 0.03
