"""Very long stacks, and headers that only claim to be large."""

import struct

import numpy as np
import pytest
import tifffile
from image_files import IMAGES, save_metaimage, save_png, save_repeated_tiff
from phantoms import scanner
from program import assert_cheap_refusal, cost_of, reconstruct, report_of, run, save_stack, write_config

pytestmark = pytest.mark.host_only

FULL_TURN = {**scanner([]), "angles_deg": {"range": 360}}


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


@pytest.mark.sampled
@pytest.mark.measures
@pytest.mark.parametrize("name", LONG_STACKS)
def test_70000_pages_take_linear_time(name, folder, figure):
    seconds = []
    for pages in [7000, 70000]:
        LONG_STACKS[name](folder / name, pages)
        projections = {"files": name, "flats": 65535, "count": pages}
        config = write_config(
            folder, projections=projections, geometry=FULL_TURN, volume={"size": [4, 4, 1]}, accept="all"
        )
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
    assert_cheap_refusal("info", folder / name, cause=name)
    assert_cheap_refusal(config, cause=name)
