"""However tifffile stores the views, flats and darks, the volume is that of the line integrals."""

import numpy as np
import pytest
import tifffile
from phantoms import relative_rms
from program import ROUNDING, reconstruct, run, save_stack
from small_scan import (
    COLUMNS,
    COUNTS,
    GEOMETRY,
    LEVELS,
    ROWS,
    TRANSMISSION,
    VIEWS,
    VOLUME,
    config_of,
    difference_of,
    save_series,
)


@pytest.mark.parametrize(
    ("dtype", "dark", "flat"),
    [
        ("uint8", 5, 250),
        ("uint16", 100, 65535),
        ("int16", -2000, 30000),
        ("uint32", 1000, 3_000_000_000),
        ("float32", 0.01, 0.7),
        ("float64", -3, 1e7),
    ],
)
def test_sample_types(dtype, dark, flat, folder, figure):
    samples = dark + (flat - dark) * np.float64(TRANSMISSION)
    samples = (samples if "float" in dtype else np.round(samples)).astype(dtype)
    save_stack(folder / "scan.tif", samples)
    result = run(config_of(folder, flats=flat, darks=dark))
    wanted = reconstruct(-np.log((np.float64(samples) - dark) / (flat - dark)), GEOMETRY, volume=VOLUME)
    assert not result.warnings
    assert figure(relative_rms(result.volume, wanted.volume)) <= ROUNDING


LAYOUTS = {
    "plain": {},
    "big-endian": {"byteorder": ">"},
    "BigTIFF": {"bigtiff": True},
    "ImageJ": {"imagej": True},
    "ImageJ with one directory": {"imagej": True, "truncate": True},
    "OME": {"ome": True},
    "strips": {"rowsperstrip": 5},
    "tiles": {"tile": (16, 32)},
    "deflate": {"compression": "zlib"},
    "deflate with predictor": {"compression": "zlib", "predictor": True, "rowsperstrip": 7},
    "deflated tiles": {"compression": "zlib", "tile": (32, 16), "byteorder": ">"},
    "LZMA": {"compression": "lzma"},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_multi_page_layouts(name, folder, figure):
    save_stack(folder / "scan.tif", COUNTS, **LAYOUTS[name])
    assert figure(difference_of(run(config_of(folder, **LEVELS)))) <= ROUNDING


@pytest.mark.parametrize(
    "files",
    ["raw/p*.tif", "raw", [f"raw/p{view + 1}.tif" for view in range(VIEWS)]],
    ids=["pattern", "folder", "list"],
)
def test_series_in_natural_order(files, folder, figure):
    save_series(folder / "raw", COUNTS)
    (folder / "raw/._p1.tif").write_bytes(b"\0\5\x16\7 what macOS leaves on a memory stick")
    assert figure(difference_of(run(config_of(folder, files=files, **LEVELS)))) <= ROUNDING


def test_series_of_multi_page_files(folder, figure):
    save_series(folder, np.split(COUNTS, [12, 24, 34]), first=8)
    assert figure(difference_of(run(config_of(folder, files="p*.tif", **LEVELS)))) <= ROUNDING


def test_grey_stored_as_rgb(folder, figure):
    tifffile.imwrite(folder / "scan.tif", np.stack([COUNTS] * 3, axis=-1), photometric="rgb")
    assert figure(difference_of(run(config_of(folder, **LEVELS)))) <= ROUNDING


@pytest.mark.parametrize("flats", ["flat_*.tif", 40000])
@pytest.mark.parametrize("darks", ["darks.tif", 150])
def test_flats_and_darks_as_images_or_numbers(flats, darks, folder, figure):
    random = np.random.default_rng(0)
    flat = random.integers(30000, 50000, (ROWS, COLUMNS)) if isinstance(flats, str) else flats
    dark = random.integers(100, 900, (ROWS, COLUMNS)) if isinstance(darks, str) else darks
    scatter = np.multiply.outer([-3, 1, 2], random.integers(0, 30, (ROWS, COLUMNS)))
    save_series(folder, np.uint16(flat + 50 * scatter), "flat_{}.tif")
    save_stack(folder / "darks.tif", np.uint16(dark + scatter))
    save_stack(folder / "scan.tif", np.uint16(np.round(dark + (flat - dark) * TRANSMISSION)))
    assert figure(difference_of(run(config_of(folder, flats=flats, darks=darks)))) <= ROUNDING


def test_flats_and_darks_among_the_views_are_left_out(folder, figure):
    save_series(folder / "raw", COUNTS)
    for name, level in LEVELS.items():
        save_stack(folder / f"raw/{name}.tif", np.full((ROWS, COLUMNS), level, np.uint16))
    config = config_of(folder, files="raw", flats="raw/flats.tif", darks="raw/darks.tif")
    assert figure(difference_of(run(config))) <= ROUNDING


def test_air_level_is_measured(folder, figure):
    save_stack(folder / "scan.tif", COUNTS)
    assert figure(difference_of(run(config_of(folder, darks=100)))) < 0.002


def test_transmission(folder, figure):
    save_stack(folder / "scan.tif", TRANSMISSION)
    result = run(config_of(folder, values="transmission"))
    assert not result.warnings
    assert figure(difference_of(result)) <= ROUNDING
