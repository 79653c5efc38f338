"""Integer types and Hounsfield units, against the float volume."""

import json

import numpy as np
import pytest
from faulty_scan import DARK, FLAT, GEOMETRY, counts_of, light_of
from phantoms import even_turn, positions_of, radii_of
from program import call, run, save_stack, write_config

VOLUME = {"size": [70, 66, 9], "voxel_mm": [0.5, 0.5, 4]}


def scan_in(folder, **sections):
    save_stack(folder / "scan.tif", counts_of(light_of("ball", 20000)))
    projections = {"files": "scan.tif", "flats": FLAT, "darks": DARK}
    return write_config(
        folder, **{"projections": projections, "geometry": GEOMETRY, "volume": VOLUME, **sections}
    )


def run_with(config, **output):
    return run(config, *(f"--set=output.{key}={json.dumps(value)}" for key, value in output.items()))


@pytest.mark.parametrize("water_per_mm", [None, 0.02])
@pytest.mark.parametrize("kind", ["uint16", "uint8"])
def test_automatic_range(kind, water_per_mm, folder):
    config = scan_in(folder)
    plain = np.float64(run(config).volume)
    values = 1000 * (plain / water_per_mm - 1) if water_per_mm else plain
    result = run_with(config, type=kind, water_per_mm=water_per_mm)
    low, high = result.report["encoding"]["range"]
    assert result.volume.dtype == kind and result.report["clipped_voxels"] == 0
    steps = np.iinfo(kind).max
    assert np.abs(result.volume - steps * (values - low) / (high - low)).max() < 0.501
    assert 1.25 < (high - low) / np.ptp(values) < 1.6


def test_automatic_range_holds_the_masks_air(folder):
    """A sample that fills the field of view has no other voxel near 0."""
    config = scan_in(folder)
    save_stack(folder / "scan.tif", counts_of(light_of("wide rod")))
    result = run_with(config, type="uint16")
    low, high = result.report["encoding"]["range"]
    assert result.report["clipped_voxels"] == 0
    masked = result.volume[radii_of(positions_of(VOLUME)) > 16]
    assert np.abs(masked + 65535 * low / (high - low)).max() <= 0.51


def test_many_views_are_thinned_for_the_range_alone(folder):
    geometry = {**GEOMETRY, "angles_deg": list(np.tile(even_turn(120), 7))}
    config = scan_in(folder, geometry=geometry, corrections={"flux": True})
    drift = np.linspace(1, 0.7, 840)[:, None, None]
    save_stack(folder / "scan.tif", counts_of(np.tile(np.float32(light_of("ball")), (7, 1, 1)) * drift))
    options = ["--set=volume.size=[48,48,1]", "--set=output.type=uint16"]
    found = run(config, *options)
    assert found.report["projections"]["count"] == 840
    assert found.report["encoding"]["range"][1] == pytest.approx(0.05, abs=0.005)
    given = run(config, *options, f"--set=output.range={found.report['encoding']['range']}")
    assert np.array_equal(given.volume, found.volume)


def test_one_range_serves_every_slab_and_clipping_is_counted(folder):
    config = scan_in(folder)
    plain = np.float64(run(config).volume)
    whole = run_with(config, type="uint8", range=[0.01, 0.03])
    numbers = 255 * (plain - 0.01) / 0.02
    clipped = (plain != 0) & ((numbers < -0.5) | (numbers >= 255.5))
    assert whole.report["clipped_voxels"] == clipped.sum() and f"{clipped.sum()} voxels" in whole.warnings
    automatic = [run(config, "--set=output.type=uint16", f"--set=compute.slabs={slabs}") for slabs in (1, 9)]
    assert np.array_equal(automatic[0].volume, automatic[1].volume)
    assert not plain[0].any() and np.ptp(automatic[1].volume[0]) == 0


@pytest.mark.parametrize(
    "output, omitted",
    [
        ({"path": "v.tif", "type": "uint8", "range": [0, 1]}, []),
        ({"path": "v.nii.gz"}, ["compression"]),
        ({"path": "v.tif", "type": "uint8", "compress": True}, ["compression", "coarse pass"]),
    ],
)
def test_check_says_what_its_estimate_leaves_out(output, omitted, folder):
    done = call("check", scan_in(folder, output=output))
    assert done.returncode == 0, done.stderr
    assert [words for words in ("compression", "coarse pass") if words in done.stderr] == omitted


def test_hounsfield_floats(folder):
    config = scan_in(folder)
    plain = np.float64(run(config).volume)
    result = run_with(config, water_per_mm=0.02)
    assert result.report["encoding"]["unit"] == "HU"
    assert np.allclose(result.volume, (plain - 0.02) / 0.02 * 1000, rtol=0, atol=1e-3)


def test_blank_volume_gets_a_range(folder):
    config = scan_in(folder)
    save_stack(folder / "scan.tif", np.zeros((120, 16, 128), np.float32))
    result = run(
        config, '--set=projections={"files":"scan.tif","values":"attenuation"}', "--set=output.type=uint8"
    )
    assert result.report["encoding"]["range"] == [-0.25, 0.25] and np.ptp(result.volume) == 0
