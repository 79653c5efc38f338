"""The display range in a volume's header suits the sample."""

import json

import numpy as np
import pytest
import tifffile
from phantoms import chords_of, even_turn, poses_of, rays_of, scanner
from program import report_of, write_scan

pytestmark = pytest.mark.host_only

GEOMETRY = scanner(even_turn(90), pixel_mm=1, axis_offset_px=0, axis_tilt_deg=0, direction="as-given")
VOLUME = {"size": [61, 60, 45], "voxel_mm": 0.5}
SAMPLE_PER_MM = 0.04
SAMPLE = ([1, -2, 0.5], 9, SAMPLE_PER_MM)
SPECKS = [([3, 1, 2], 0.6, 1.5), ([-4, -3, -1], 0.5, 1.5)]


def scan_of(balls, noise):
    source, ray = rays_of(poses_of(GEOMETRY), 64, 48)
    images = sum(
        value * chords_of(source, ray, center, np.eye(3) / radius) for center, radius, value in balls
    )
    return images + np.random.default_rng(3).normal(0, noise, images.shape)


def write(folder, images, path, **output):
    report_of(
        write_scan(folder, images, GEOMETRY, volume=VOLUME, output={"path": path, "report": False, **output})
    )
    return folder / path


def range_in_tiff(path):
    with tifffile.TiffFile(path) as file:
        return [file.imagej_metadata[key] for key in ("min", "max")]


@pytest.mark.parametrize(
    ("balls", "noise"),
    [
        ([SAMPLE], 0),
        ([SAMPLE], 0.03),
        ([SAMPLE, *SPECKS], 0.01),
        ([([5, 3, -4], 1.6, SAMPLE_PER_MM)], 0.005),
        ([([0, 0, 0], 14.5, SAMPLE_PER_MM)], 0.005),
    ],
    ids=["clean", "noisy", "metal specks", "a small sample", "a sample that fills the volume"],
)
def test_the_sample_is_a_light_grey(balls, noise, folder):
    black, white = range_in_tiff(write(folder, scan_of(balls, noise), "v.tif"))
    assert -0.6 * SAMPLE_PER_MM < black <= 0
    assert SAMPLE_PER_MM < white < 2 * SAMPLE_PER_MM


def test_a_blank_volume_has_a_range_too(folder):
    black, white = range_in_tiff(write(folder, np.zeros((90, 48, 64)), "v.tif"))
    assert black == 0 < white


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("output", [{}, {"type": "int16", "water_per_mm": 0.02}])
def test_all_formats_have_the_same_range(output, compress, folder):
    nibabel = pytest.importorskip("nibabel")
    images = scan_of([SAMPLE, *SPECKS], 0.01)
    wanted = range_in_tiff(write(folder, images, "plain.tif", **output))
    output = {**output, "compress": compress}
    assert range_in_tiff(write(folder, images, "v.tif", **output)) == wanted
    assert [range_in_tiff(path) for path in write(folder, images, "v/", **output).iterdir()] == [wanted] * 45
    # ImageJ counts signed numbers from the least.
    wanted = pytest.approx(np.subtract(wanted, 32768 if "type" in output else 0))
    header = nibabel.load(write(folder, images, "v.nii.gz" if compress else "v.nii", **output)).header
    assert [header["cal_min"], header["cal_max"]] == wanted
    attributes = json.loads((write(folder, images, "v.ome.zarr", **output) / ".zattrs").read_text())
    window = attributes["omero"]["channels"][0]["window"]
    assert [window["start"], window["end"]] == wanted
