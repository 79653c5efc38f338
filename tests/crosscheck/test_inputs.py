"""However tifffile stores the views, flats and darks, the volume is that of the line integrals."""

import numpy as np
import pytest
import tifffile
from phantoms import relative_rms
from program import ROUNDING, reconstruct, refusal, run, save_stack, write_config
from small_scan import (
    COLUMNS,
    GEOMETRY,
    INTEGRALS,
    ROWS,
    TRANSMISSION,
    VIEWS,
    VOLUME,
    difference_of,
    plain_volume,
)

pytestmark = pytest.mark.every_case

EVEN_GEOMETRY = {**GEOMETRY, "angles_deg": {"range": 360}}
COUNTS = np.uint16(np.round(100 + 50000 * TRANSMISSION))
LEVELS = {"flats": 50100, "darks": 100}


def config_of(folder, **projections):
    projections = {"files": "scan.tif", **projections}
    return write_config(folder, projections=projections, geometry=EVEN_GEOMETRY, volume=VOLUME)


def save_series(folder, images, name="p{}.tif", first=1):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images, first):
        save_stack(folder / name.format(number), image)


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


NOISE = np.random.default_rng(1).normal(0, 0.002, INTEGRALS.shape)
MISTAKES = {
    "counts as transmission": (COUNTS, {"values": "transmission"}, "projections.values"),
    "percent as transmission": (100 * TRANSMISSION, {"values": "transmission"}, "projections.values"),
    "counts as attenuation": (COUNTS, {"values": "attenuation"}, "projections.values"),
    "transmission as attenuation": (TRANSMISSION, {"values": "attenuation"}, "projections.values"),
    "attenuation as counts": (np.float32(INTEGRALS + NOISE), {}, "projections.values"),
    "attenuation as transmission": (INTEGRALS, {"values": "transmission"}, "projections.values"),
    "negative image": (65535 - COUNTS, {}, "projections.values"),
    "air level far too low": (COUNTS, {"flats": 4095}, "projections.flats"),
    "air level far too high": (COUNTS // 16, {"flats": 65535}, "projections.flats"),
}


@pytest.mark.host_only
@pytest.mark.parametrize("name", MISTAKES)
def test_values_that_belie_the_config_are_warned_of(name, folder):
    images, projections, key = MISTAKES[name]
    save_stack(folder / "scan.tif", images)
    result = run(config_of(folder, **projections))
    assert key in result.warnings
    assert np.isfinite(result.volume).all()


HARMFUL = [0, -1, -3e38, 3e38, 1e-45, np.nan, np.inf, -np.inf]
FORMS = {
    "intensity": (np.float32(COUNTS), LEVELS),
    "auto": (np.float32(COUNTS), {"darks": 100}),
    "transmission": (TRANSMISSION, {"values": "transmission"}),
    "attenuation": (INTEGRALS, {"values": "attenuation"}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("setting", ["compute.lanes=4", "geometry.axis_tilt_deg=5", "projections.bin=2"])
def test_harmful_pixels_leave_every_voxel_finite(form, setting, folder):
    images, projections = FORMS[form]
    images = images.copy()
    for i, value in enumerate(HARMFUL):
        images[3 * i, 12 + i, 10 + 4 * i] = value
        images[3 * i + 1, 14:18, : 1 + i] = value
        images[:, 20, 20 + i] = value
    images[30], images[31] = 0, np.nan
    save_stack(folder / "scan.tif", images)
    result = run(config_of(folder, **projections), "--set", setting)
    assert np.isfinite(result.volume).all()
    assert result.report["corrections"]["clamped_samples"] > 0
    assert "not finite" in result.warnings


def test_harmful_flats_and_darks_spoil_only_their_rows(folder, figure):
    flat, dark = (np.full((ROWS, COLUMNS), level, np.float32) for level in LEVELS.values())
    flat[8, 5:21:2], dark[8, 25:41:2], flat[8, 45] = HARMFUL, HARMFUL, 100
    counts = COUNTS.copy()
    counts[:, 8, 22:25] = 0, 99, 65535
    for name, images in [("flat", flat), ("dark", dark), ("scan", counts)]:
        save_stack(folder / f"{name}.tif", images)
    result = run(config_of(folder, flats="flat.tif", darks="dark.tif"))
    assert np.isfinite(result.volume).all()
    assert "bad pixels" in result.warnings
    assert figure(relative_rms(result.volume[:8], plain_volume()[:8])) <= ROUNDING


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {
    "cut": ("p17.tif", cut_in_half),
    "empty": ("p17.tif", lambda path: path.write_bytes(b"")),
    "another size": ("p17.tif", lambda path: save_stack(path, COUNTS[0, 1:])),
    "another type": ("p17.tif", lambda path: save_stack(path, np.float32(COUNTS[0]))),
    "stray view": ("p180deg.tif", lambda path: save_stack(path, COUNTS[18])),
    "stray flat": ("flat.tif", lambda path: save_stack(path, COUNTS[0])),
}


@pytest.mark.host_only
@pytest.mark.parametrize("name", DAMAGE)
def test_damaged_series_is_refused_by_name(name, folder):
    file_name, damage = DAMAGE[name]
    save_series(folder / "raw", COUNTS)
    damage(folder / "raw" / file_name)
    assert file_name in refusal(config_of(folder, files="raw", **LEVELS))


@pytest.mark.host_only
def test_missing_file_is_refused_unless_the_angles_are_listed(folder):
    save_series(folder / "raw", COUNTS)
    (folder / "raw/p17.tif").unlink()
    config = config_of(folder, files="raw", **LEVELS)
    assert "number 17 is missing" in refusal(config)
    angles = np.delete(GEOMETRY["angles_deg"], 16).tolist()
    assert run(config, "--set", f"geometry.angles_deg={angles}").report["projections"]["count"] == VIEWS - 1
