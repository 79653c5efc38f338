"""`fdkrecon info` on images: what it reports, very long stacks, and headers that lie."""

import csv
import json
import struct

import numpy as np
import pytest
import tifffile
from image_files import save_metaimage, save_pfm, save_png, save_repeated_tiff
from phantoms import scanner
from program import (
    IS_SANITIZED,
    call,
    cost_of,
    reconstruct,
    report_of,
    run,
    save_stack,
    write_config,
    write_scan,
)

pytestmark = [pytest.mark.host_only, pytest.mark.every_case]

IMAGES = np.random.default_rng(0).integers(0, 65536, (3, 40, 50), np.uint16)
FULL_TURN = {**scanner([]), "angles_deg": {"range": 360}}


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


def test_imagej_stack_over_4_gb(folder):
    """Only the middle rows of every 64th page are filled in and used, so the file is sparse."""
    shape, every = (2304, 1024, 1024), 64
    description = f"ImageJ=1.53t\nimages={shape[0]}\nslices={shape[0]}\n"
    save_stack(
        folder / "scan.tif", np.zeros(shape[1:], ">f4"), byteorder=">", description=description, metadata=None
    )
    with tifffile.TiffFile(folder / "scan.tif") as file:
        offset = file.pages[0].dataoffsets[0]
    stack = np.memmap(folder / "scan.tif", ">f4", "r+", offset, shape)
    used = np.random.default_rng(0).random((shape[0] // every, 4, 1024), np.float32)
    stack[::every, 510:514] = used
    del stack
    assert (folder / "scan.tif").stat().st_size > 2**33
    assert report_of("info", folder / "scan.tif")["pages"] == shape[0]

    geometry, volume = {**FULL_TURN, "pixel_mm": 0.05}, {"size": [16, 16, 1], "voxel_mm": 1}
    projections = {"files": "scan.tif", "values": "attenuation", "every": every, "crop": [0, 510, 0, 510]}
    result = run(write_config(folder, projections=projections, geometry=geometry, volume=volume))
    np.testing.assert_allclose(result.volume, reconstruct(used, geometry, volume=volume).volume, atol=1e-5)


VIEW = IMAGES[0, :4, :16]
LONG_STACKS = {
    "plain.tif": lambda path, pages: save_repeated_tiff(path, VIEW, pages, False),
    "deflated.tif": lambda path, pages: save_repeated_tiff(path, VIEW, pages, True),
    "deflated.mha": lambda path, pages: save_metaimage(
        path, np.random.default_rng(0).integers(1, 999, (pages, 4, 16), np.uint16), True
    ),
}


@pytest.mark.measures
@pytest.mark.parametrize("name", LONG_STACKS)
def test_70000_pages_take_linear_time(name, folder, figure):
    seconds = []
    for pages in [7000, 70000]:
        LONG_STACKS[name](folder / name, pages)
        projections = {"files": name, "flats": 65535, "count": pages}
        config = write_config(folder, projections=projections, geometry=FULL_TURN, volume={"size": [4, 4, 1]})
        status, message, spent_seconds, _ = cost_of(config)
        assert status == 0, message
        seconds.append(figure(spent_seconds, f"seconds for {pages}"))
    assert seconds[1] < 25 * seconds[0]


def save_lying_tiff(path, lies, **options):
    save_stack(path, IMAGES[0], byteorder="<", **options)
    with tifffile.TiffFile(path) as file:
        places = {name: file.pages[0].tags[name].valueoffset for name in lies}
    with open(path, "r+b") as file:
        for name, value in lies.items():
            file.seek(places[name])
            file.write(struct.pack("<I", value))


SIDE = 2**15  # the largest square that is not refused for its size alone
HUGE = {"ImageWidth": SIDE, "ImageLength": SIDE}
LIES = {
    "strip.tif": lambda path: save_lying_tiff(path, {**HUGE, "RowsPerStrip": SIDE}),
    "strips.tif": lambda path: save_lying_tiff(path, HUGE, rowsperstrip=1),
    "deflated.tif": lambda path: save_lying_tiff(path, {**HUGE, "RowsPerStrip": SIDE}, compression="zlib"),
    "lzma.tif": lambda path: save_lying_tiff(path, {**HUGE, "RowsPerStrip": SIDE}, compression="lzma"),
    "tiles.tif": lambda path: save_lying_tiff(path, HUGE, tile=(16, 16), compression="zlib"),
    "length.tif": lambda path: save_lying_tiff(path, {"StripByteCounts": 2**32 - 1}, compression="zlib"),
    "imagej.tif": lambda path: save_stack(
        path, IMAGES, truncate=True, description="ImageJ=1\nimages=2000000000\n"
    ),
    "a.png": lambda path: save_png(path, IMAGES[0], (SIDE, SIDE)),
    "a.pfm": lambda path: path.write_text(f"Pf\n{SIDE} {SIDE}\n-1\n...."),
    "plain.mha": lambda path: save_metaimage(path, IMAGES, DimSize=f"{SIDE} {SIDE} 4000000"),
    "deflated.mha": lambda path: save_metaimage(path, IMAGES, True, DimSize=f"{SIDE} {SIDE} 4000000"),
}


@pytest.mark.parametrize("name", LIES)
def test_header_that_lies_is_refused_cheaply(name, folder):
    LIES[name](folder / name)
    config = write_config(folder, projections={"files": name}, geometry=FULL_TURN)
    idle_mib = cost_of("--version")[3]
    for arguments in [("info", folder / name), (config,)]:
        status, message, seconds, peak_mib = cost_of(*arguments)
        assert status == 2
        assert name in message
        assert IS_SANITIZED or (seconds < 1 and peak_mib < idle_mib + 50)
