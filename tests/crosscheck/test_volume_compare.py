"""`fdkrecon compare` gives numpy's figures, and fails when it should."""

import json

import numpy as np
import pytest
from program import call, report_of, save_stack
from volume_files import KINDS, ORIGIN_MM, VOXEL_MM, WATER_PER_MM, scale_of, write_volume

pytestmark = pytest.mark.host_only
REFERENCE = np.random.default_rng(1).normal(3, 1, (5, 7, 9)).astype(np.float32)


def compare_arrays(folder, first, second, *options):
    """The exit status, the one JSON object and the messages."""
    save_stack(folder / "a.tif", first)
    save_stack(folder / "b.tif", second)
    done = call("compare", folder / "a.tif", folder / "b.tif", "--json", *options)
    return done.returncode, json.loads(done.stdout), done.stderr


@pytest.mark.parametrize("level", [0, 1e6])
def test_figures(level, folder):
    second = REFERENCE + np.float32(level)
    first = second + np.random.default_rng(2).normal(0.1, 0.2, second.shape).astype(np.float32)
    first[3, 2, 6] -= 4
    status, found, _ = compare_arrays(folder, first, second)
    first, second = first.astype(float), second.astype(float)
    rms = np.sqrt(np.mean((first - second) ** 2))
    wanted = {
        "rms": rms,
        "relative_rms": rms / np.sqrt(np.mean(second**2)),
        "max": np.abs(first - second).max(),
        "psnr_db": 20 * np.log10(np.ptp(second) / rms),
        "correlation": np.corrcoef(first.ravel(), second.ravel())[0, 1],
    }
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-9)
    assert (status, found["max_voxel"], found["warnings"]) == (0, [6, 2, 3], [])
    assert "at voxel (6, 2, 3)" in call("compare", folder / "a.tif", folder / "b.tif").stdout


@pytest.mark.parametrize(
    ("tolerance", "status"),
    [("0.011", 0), ("0.009", 1), ("rms=0.04", 0), ("rms=0.02", 1), ("max=0.07", 0), ("max=0.04", 1)],
)
def test_tolerance(tolerance, status, folder):
    found = compare_arrays(folder, REFERENCE * np.float32(1.01), REFERENCE, "--tolerance", tolerance)
    assert (found[0], found[1]["passed"]) == (status, status == 0)


def test_empty_volumes(folder):
    zeros = np.zeros_like(REFERENCE)
    status, found, _ = compare_arrays(folder, zeros, zeros, "--tolerance=0")
    assert (status, found["relative_rms"], found["correlation"], found["psnr_db"]) == (0, 0, None, None)
    assert compare_arrays(folder, REFERENCE, zeros, "--tolerance=1e30")[0] == 1


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("options", [[], ["--tolerance=1e30"]])
def test_what_is_not_finite_never_passes(value, options, folder):
    spoilt = REFERENCE.copy()
    spoilt[0, 0, 0] = value
    for first, second, counts in [
        (spoilt, REFERENCE, [1, 0]),
        (REFERENCE, spoilt, [0, 1]),
        (spoilt, spoilt, [1, 1]),
    ]:
        status, found, messages = compare_arrays(folder, first, second, *options)
        assert (status, found["passed"], found["non_finite"], found["rms"]) == (1, False, counts, 0)
        assert "NaN or infinite" in messages


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "9 x 7 x 5 voxels and"),
        (["--tolerance", "nan"], "give a non-negative number"),
        (["--tolerance", "-1"], "give a non-negative number"),
        (["--tolerance", "psnr=3"], "give a non-negative number"),
        (["--tolerance"], "give a non-negative number"),
        (["c.tif"], "a third"),
        (["--overwrite"], "cannot be used with"),
    ],
)
def test_refusals(options, words, folder):
    status, found, _ = compare_arrays(folder, REFERENCE, REFERENCE.reshape(5, 9, 7), *options)
    assert status == 2
    assert words in found["error"]


def test_every_format_equals_the_tiff(folder):
    reference = write_volume(folder, "reference.tif")
    for path in ["v/", "v.nrrd", "v.mha", "v.nii", "v.nii.gz", "v.vgi", "v.ome.zarr"]:
        found = report_of("compare", write_volume(folder, path), reference, "--tolerance=0")
        assert (found["max"], found["unit"], found["warnings"]) == (0, "1/mm", [])


def test_integers_and_hounsfield_units_are_compared_as_values(folder):
    paths = {kind: write_volume(folder, f"{kind}.nrrd", kind) for kind in KINDS}
    step_hu, step_per_mm = scale_of("int16-HU")[0], scale_of("uint8")[0]
    for first, second, unit, step in [
        ("uint8", "float32", "1/mm", step_per_mm),
        ("float32", "int16-HU", "HU", step_hu),
        ("int16", "float32", "1/mm", scale_of("int16")[0]),
        ("int16-HU", "float32", "1/mm", step_hu * WATER_PER_MM / 1000),
    ]:
        found = report_of("compare", paths[first], paths[second])
        assert found["unit"] == unit
        assert found["max"] == pytest.approx(step / 2, rel=0.02)


@pytest.mark.parametrize(
    ("volume", "words"),
    [({"voxel_mm": [0.2, 0.3, 0.501]}, "voxel size"), ({"center_mm": [5, -3.1, 2]}, "origin")],
)
def test_another_grid_draws_a_warning(volume, words, folder):
    found = report_of("compare", write_volume(folder, "a.vgi", **volume), write_volume(folder, "b.nii"))
    assert words in found["warnings"][0]


@pytest.mark.parametrize("form", ["sform", "qform"])
def test_another_programs_nifti(form, folder):
    nibabel = pytest.importorskip("nibabel")
    ours = write_volume(folder, "ours.nii")
    affine = np.diag([-1, -1, 1, 1]) @ nibabel.affines.from_matvec(np.diag(VOXEL_MM), ORIGIN_MM)
    for mirror, warned in [(1, False), (-1, True)]:
        image = nibabel.Nifti1Image(nibabel.load(ours).get_fdata(), None)
        image.set_data_dtype(np.int16)
        getattr(image, f"set_{form}")(affine @ np.diag([1, 1, mirror, 1]), code=1)
        nibabel.save(image, folder / "theirs.nii.gz")
        found = report_of("compare", folder / "theirs.nii.gz", ours)
        assert 0 < found["relative_rms"] < 1e-4
        assert ["mirrored" in warning for warning in found["warnings"]] == [True] * warned
