"""What `fdkrecon info` reports of images and volumes."""

import csv
import json
import struct

import numpy as np
import pytest
from image_files import IMAGES, save_metaimage, save_pfm, save_png
from phantoms import scanner
from program import call, report_of, save_stack, write_scan
from volume_files import write_volume

pytestmark = pytest.mark.host_only


def test_public_tiff_files(shared):
    with open(shared / "tiff/expected.tsv") as file:
        entries = list(csv.DictReader(file, delimiter="\t"))
    assert len(entries) >= 50
    for entry in entries:
        name = entry["file"]
        done = call("info", shared / "tiff" / name, "--json")
        if entry["verdict"] == "read":
            assert done.returncode == 0, done.stderr
            report = json.loads(done.stdout)
            for key in ["pages", "columns", "rows", "type"]:
                assert str(report[key]) == entry[key], name
            assert report["sum"] == pytest.approx(float(entry["sum"]), rel=1e-11), name
            assert bool(report["warnings"]) == ("MINISWHITE" in entry["notes"]), name
        elif entry["verdict"] == "refuse" or done.returncode != 0:
            assert done.returncode == 2, name
            assert name in done.stderr
            assert "colour" in done.stderr or "8 bits" in done.stderr


WIDE = np.uint32(IMAGES) * 65537
FILES = {
    "big.tif": (IMAGES, lambda path, images: save_stack(path, images, bigtiff=True, byteorder=">")),
    "tiles.tif": (IMAGES, lambda path, images: save_stack(path, images, tile=(16, 32))),
    "truncated.tif": (IMAGES, lambda path, images: save_stack(path, images, truncate=True)),
    "signed.tif": (
        np.int16(IMAGES),
        lambda path, images: save_stack(path, images, imagej=True, truncate=True, byteorder=">"),
    ),
    "wide.tif": (WIDE, lambda path, images: save_stack(path, images, extratags=[(274, "H", 1, 3)])),
    "wide.mha": (-np.float64(WIDE), lambda path, images: save_metaimage(path, images, True)),
    "one.png": (IMAGES[:1], lambda path, images: save_png(path, images[0])),
    "one.pfm": (np.float32(IMAGES[:1]), lambda path, images: save_pfm(path, images[0])),
}


@pytest.mark.parametrize("name", FILES)
def test_values_are_those_stored(name, folder):
    images, save = FILES[name]
    save(folder / name, images)
    report = report_of("info", folder / name)
    assert (report["pages"], report["rows"], report["columns"]) == images.shape
    assert report["type"] == images.dtype.name
    assert (report["min"], report["max"]) == (images[0].min(), images[0].max())
    assert report["sum"] == images[0].sum(dtype=float)
    assert f"sum {report['sum']}\n" in call("info", folder / name).stdout


def test_values_that_are_not_finite_are_counted_apart(folder):
    save_pfm(folder / "some.pfm", np.array([[1.5, np.nan], [-np.inf, 2]]))
    save_pfm(folder / "all.pfm", np.full((1, 3), np.nan))
    for name, wanted in {"some.pfm": [1.5, 2, 3.5, 2], "all.pfm": [None, None, 0, 3]}.items():
        report = report_of("info", folder / name)
        assert [report[key] for key in ["min", "max", "sum", "non_finite"]] == wanted


@pytest.mark.parametrize("output", ["volume.tif", "slices/"])
def test_volume_is_described_with_its_voxel_size(output, folder):
    volume = {"size": [6, 5, 4], "voxel_mm": [0.2, 0.3, 0.5]}
    report_of(
        write_scan(
            folder, np.zeros((36, 16, 16)), scanner(range(0, 360, 10)), volume=volume, output={"path": output}
        )
    )
    report = report_of("info", folder / output)
    assert [report["columns"], report["rows"], report["pages"]] == volume["size"]
    assert report["spacing_mm"] == volume["voxel_mm"]


def test_spacing_is_given_only_where_it_is_meant(folder):
    save_stack(folder / "dots.tif", IMAGES, resolution=(72, 72))
    save_metaimage(folder / "a.mhd", IMAGES[0], ElementSpacing="0.4 0.8")
    assert "spacing_mm" not in report_of("info", folder / "dots.tif")
    assert report_of("info", folder / "a.mhd")["spacing_mm"] == [0.4, 0.8]


def test_faults_of_a_series_are_warnings(folder):
    for number in [1, 2, 4, 5]:
        save_stack(folder / f"p{number}.tif", IMAGES[0, : 30 if number == 5 else 40])
    gap, size = report_of("info", folder / "p*.tif")["warnings"]
    assert "number 3 is missing" in gap
    assert "p5.tif is 50 x 30" in size


def test_origin_that_is_no_number_counts_as_absent(folder):
    path = write_volume(folder, "v.nii")
    header = bytearray(path.read_bytes())
    header[292:296] = struct.pack("f", np.nan)  # the end of srow_x
    path.write_bytes(header)
    done = call("info", path)
    assert done.returncode == 0
    assert "nan" not in done.stdout.lower()
