"""The config that is saved beside a result makes that result again."""

import json
import shutil

import numpy as np
import pytest
from faulty_scan import FLAT, GEOMETRY, counts_of, light_of
from phantoms import poses_of
from program import call, read_stack, run, save_stack, write_config

VOLUME = {"size": [70, 66, 9], "voxel_mm": [0.5, 0.5, 4]}


def series_with_everything_automatic(folder):
    for view, image in enumerate(counts_of(light_of("head", 20000))):
        save_stack(folder / f"p{view}.tif", image)
    np.savetxt(folder / "angles.txt", GEOMETRY["angles_deg"])
    automatic = dict.fromkeys(["axis_offset_px", "axis_tilt_deg", "direction"], "auto")
    return {
        "projections": {"files": "p*.tif", "bin": 2},
        "geometry": {**GEOMETRY, **automatic, "angles_deg": "angles.txt"},
        "corrections": {"rings": True, "beam_hardening": [1, 1 / 30]},
    }


def stack_with_poses(folder):
    save_stack(folder / "scan.tif", counts_of(light_of("ball")))
    save_stack(folder / "auto", counts_of(np.ones_like(light_of("ball")[0])))
    np.savetxt(folder / "poses.txt", poses_of(GEOMETRY).reshape(-1, 12))
    projections = {"files": ["scan.tif"], "flats": "./auto", "every": 3}
    return {"projections": projections, "geometry": {"vectors": "poses.txt"}, "volume": VOLUME}


@pytest.mark.parametrize("place", [".", "../results & more"])
@pytest.mark.parametrize("make", [series_with_everything_automatic, stack_with_poses])
def test_saved_config_reproduces_the_volume(make, place, folder):
    scan = folder / "first" / 'scan [1] "é*"'
    scan.mkdir(parents=True)
    config = write_config(scan, **make(scan), output={"path": f"{place}/out.tif", "type": "uint16"})
    first = run(config, "--overwrite")
    config.unlink()

    moved = shutil.move(folder / "first", folder / "archive")
    saved = moved / scan.name / place / "out.tif.config.json"
    text = saved.read_text()
    assert call("--version").stdout.strip() == json.loads(text)["_made_by"]
    assert "auto" not in json.dumps(
        [json.loads(text)[section] for section in ("geometry", "volume", "output")]
    )
    assert call(saved).returncode == 2, "it must not overwrite unasked"
    assert np.array_equal(run(saved, "--overwrite").volume, first.volume)
    # These notes depend on the config that was run, which is now another.
    before, after = (
        {**json.loads(words), "_asked": 0, "_fingerprint": 0, "_checksum": 0}
        for words in (text, saved.read_text())
    )
    assert after == before


def test_a_config_that_cannot_be_saved_is_only_a_warning(folder):
    (folder / "volume.tif.config.json").mkdir()
    config = write_config(folder, **stack_with_poses(folder))
    assert "its config was not saved" in run(config).warnings


def test_saved_config_of_a_validation_makes_its_scan_again(folder):
    projections = {"files": "raw/deep/p_*.tif", "flats": FLAT, "count": 90}
    geometry = {**GEOMETRY, "angles_deg": {"range": 360}}
    simulation = {"phantom": "quality", "detector": [64, 48], "photons": 1e5, "seed": 3}
    config = write_config(folder, projections=projections, geometry=geometry, simulation=simulation)
    assert "not saved" not in call("validate", config).stderr
    wanted, saved = read_stack(folder / "volume.tif"), folder / "volume.tif.config.json"
    assert call("simulate", saved).returncode == 0
    assert np.array_equal(run(saved, "--overwrite").volume, wanted)
