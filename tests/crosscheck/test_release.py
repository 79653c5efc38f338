"""What release 0.1.0 stored opens whole. tests/release/record.py says how it was written."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from journal_file import finished_slices, read_journal
from long_job import computed_slices
from phantoms import attenuation_at, blobs, positions_of
from program import call, report_of, save_stack

STORED = Path(__file__).parents[1] / "release" / "0.1.0"
INPUT_TIME_S = 1_700_000_000
INNER = {"size": [14, 12, 8], "voxel_mm": [1, 0.9, 0.8], "center_mm": [0.5, -1, 0.25]}
VOLUMES = ["stack.tif", "slices", "volume.nrrd", "volume.mha", "volume.nii", "volume.nii.gz", "volume.vgi"]
VOLUMES += ["volume.ome.zarr", "hounsfield.nrrd"]

pytestmark = pytest.mark.host_only


@pytest.fixture
def stored(folder):
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    for scan in folder.glob("*scan.tif"):
        os.utime(scan, (INPUT_TIME_S, INPUT_TIME_S))
    return folder


def largest_difference(first, second):
    """In 1/mm."""
    found = report_of("compare", first, second)
    return found["max"] * (0.02 / 1000 if found["unit"] == "HU" else 1)


@pytest.mark.parametrize("name", VOLUMES)
def test_volume_opens_with_its_grid_and_values(name, stored):
    facts = report_of("info", stored / name)
    assert facts["size"] == INNER["size"]
    assert facts["spacing_mm"] == pytest.approx(INNER["voxel_mm"], rel=1e-5)
    assert facts["center_mm"] == pytest.approx(INNER["center_mm"], abs=1e-4)
    truth = attenuation_at(blobs(11), positions_of(INNER))
    save_stack(
        stored / "truth.tif", np.float32(1000 * (truth / 0.02 - 1) if facts["unit"] == "HU" else truth)
    )
    assert report_of("compare", stored / name, stored / "truth.tif")["relative_rms"] < 0.2
    # Half a step of the coarsest type, uint8.
    assert largest_difference(stored / name, stored / "stack.tif") < 1e-4


@pytest.mark.parametrize("name", ["stack.tif", "volume.nrrd", "volume.nii", "coarse.tif"])
def test_saved_config_makes_its_voxels_again(name, stored):
    report_of(stored / f"{name}.config.json", "--set", f"output.path=again-{name}")
    assert largest_difference(stored / f"again-{name}", stored / name) < 2e-6


def test_finished_result_counts_as_done(stored):
    job, before = stored / "stack.tif.job.json", (stored / "stack.tif").stat().st_mtime_ns
    assert "finished already" in call(job, "--resume").stderr
    assert call("batch", job).returncode == 0
    assert (stored / "stack.tif").stat().st_mtime_ns == before
    for setting in "geometry.axis_offset_px=auto", "corrections.flux=true", "filter.window=hann":
        assert setting.split("=")[0] + " has changed" in call("batch", job, "--set", setting).stderr
        assert "other inputs or settings" in call(job, "--resume", "--set", setting).stderr


def resume_and_run_afresh(stored, name, cone="false"):
    job = stored / f"{name}.job.json"
    kept = finished_slices(stored / name)
    assert kept
    resumed = report_of(job, "--resume", f"--set=corrections.cone={cone}")
    assert not list(stored.glob(f"{name}.[pr][ae][rs][tu]*")), "the partial file and the journal are gone"
    report_of(job, "--set", f"output.path=fresh-{name}", f"--set=corrections.cone={cone}")
    return resumed, len(kept), largest_difference(stored / name, stored / f"fresh-{name}")


@pytest.mark.parametrize("name", ["inner.tif", "inner.nii.gz", "typed.nrrd", "corrected.nrrd"])
def test_unfinished_run_goes_on_where_its_voxels_are_the_same(name, stored):
    resumed, kept, difference = resume_and_run_afresh(stored, name)
    assert computed_slices(resumed) == INNER["size"][2] - kept
    assert difference < 1e-8
    if name.endswith(".tif"):
        with (
            tifffile.TiffFile(stored / name) as finished,
            tifffile.TiffFile(stored / f"fresh-{name}") as fresh,
        ):
            assert finished.imagej_metadata == pytest.approx(fresh.imagej_metadata)


@pytest.mark.parametrize("name", ["whole-field.nrrd", "axis-not-sought.nrrd"])
def test_unfinished_run_is_computed_afresh_where_they_differ(name, stored):
    resumed, _, difference = resume_and_run_afresh(stored, name)
    assert computed_slices(resumed) == resumed["volume"]["size"][2]
    assert "computes different voxels" in "".join(resumed["warnings"])
    assert difference == 0


def test_unfinished_run_is_computed_afresh_with_the_cone_correction(stored):
    resumed, _, difference = resume_and_run_afresh(stored, "inner.tif", cone="true")
    assert (computed_slices(resumed), difference) == (INNER["size"][2], 0)
    assert "computes different voxels" in "".join(resumed["warnings"])


def test_unfinished_run_of_an_earlier_gpu_filter_is_computed_afresh(stored):
    read_journal(stored / "inner.tif").replace_in_manifest(b'"CPU"', b'"GPU"')
    test_unfinished_run_is_computed_afresh_where_they_differ("inner.tif", stored)


@pytest.mark.parametrize(
    "setting", ["filter.window=hann", "corrections.flux=true", "geometry.axis_offset_px=1"]
)
def test_unfinished_run_of_another_job_is_left_alone(setting, stored):
    done = call(stored / "inner.tif.job.json", "--resume", "--set", setting)
    assert done.returncode == 2 and setting.split("=")[0] in done.stderr
    assert (stored / "inner.tif.resume").read_bytes() == (STORED / "inner.tif.resume").read_bytes()


def test_a_newer_key_at_its_default_is_the_same_job(stored):
    assert report_of("batch", stored / "stack.tif.job.json", "--set", "method.name=fbp")["skipped"] == 1


def test_job_stays_done_after_its_saved_config_is_run(stored):
    job = stored / "stack.tif.job.json"
    report_of(stored / "stack.tif.config.json", "--overwrite")
    assert json.loads((stored / "stack.tif.config.json").read_text())["_format"] == 2
    assert call("batch", job).returncode == 0


@pytest.mark.parametrize("config", ["stack.tif.job.json", "stack.tif.config.json"])
def test_deleted_result_is_made_again_and_its_companions_are_kept(config, stored):
    saved, report = stored / "stack.tif.config.json", stored / "stack.tif.report.html"
    saved.write_text(saved.read_text().replace('"_format"', '"_note": "mine", "_format"'))
    # The release's reports differ from today's in their first lines only by the checksum.
    report_of(stored / "stack.tif.job.json", "--set", "output.path=other.tif", "--set", "output.report=true")
    lines = (stored / "other.tif.report.html").read_text().splitlines(keepends=True)
    report.write_text("".join(line for line in lines if "fdkrecon-crc32" not in line))
    before = {path: path.read_text() for path in (saved, report)}
    for _ in range(2):
        (stored / "stack.tif").unlink()
        assert report_of(stored / config)["warnings"] == []
        assert {path: Path(f"{path}.0.1.0").read_text() for path in before} == before
    assert call("batch", stored / "stack.tif.job.json").returncode == 0


@pytest.mark.parametrize("key", ["corrections.truncation", "corrections.flux"])
def test_true_and_an_empty_object_are_the_same_job(key, stored):
    job, saved = stored / "stack.tif.job.json", stored / "stack.tif.config.json"
    fingerprints = set()
    for first, second in ("true", "{}"), ("{}", "true"):
        report_of(job, "--overwrite", "--set", f"{key}={first}")
        config = json.loads(saved.read_text())
        fingerprints.add(config["_fingerprint"])
        # The release saved flux as {}.
        config["corrections"][key.split(".")[1]] = json.loads(first)
        saved.write_text(json.dumps(config))
        before = (stored / "stack.tif").stat().st_mtime_ns
        assert call("batch", job, "--set", f"{key}={second}").returncode == 0
        assert (stored / "stack.tif").stat().st_mtime_ns == before
    assert len(fingerprints) == 1
