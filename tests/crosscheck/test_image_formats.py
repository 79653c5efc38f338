"""The same counts give the same volume from every format."""

import shutil
import subprocess
import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest
from image_files import save_metaimage, save_pfm, save_png
from phantoms import scanner
from program import call, refusal, report_of, run, save_stack, write_config
from small_scan import COLUMNS, EVEN_GEOMETRY, ROWS, TRANSMISSION, VIEWS, config_of

RANDOM = np.random.default_rng(0)
DARK = np.uint16(RANDOM.integers(100, 200, (ROWS, COLUMNS)))
FLAT = np.uint16(RANDOM.integers(30000, 30100, (ROWS, COLUMNS)))
COUNTS = np.uint16(np.round(DARK + (FLAT - DARK) * TRANSMISSION))
RAW = {"size": [COLUMNS, ROWS]}


def save_scan(folder, ending, save, is_stack=False):
    """All in one folder, which the config names as a whole."""
    (folder / "scan").mkdir()
    views = {"views": COUNTS} if is_stack else {f"p{view + 1}": COUNTS[view] for view in range(VIEWS)}
    for name, images in {**views, "flat": FLAT, "dark": DARK}.items():
        save(folder / f"scan/{name}{ending}", images)
    return {"files": "scan", "flats": f"scan/flat{ending}", "darks": f"scan/dark{ending}"}


@lru_cache
def tiff_volume():
    with tempfile.TemporaryDirectory() as folder:
        return run(config_of(folder, **save_scan(Path(folder), ".tif", save_stack))).volume


def check_volume(config, *options):
    result = run(config, *options)
    assert not result.warnings
    np.testing.assert_array_equal(result.volume, tiff_volume())


FORMATS = {
    "PNG": (".png", save_png),
    "PFM": (".pfm", save_pfm),
    "mha": (".mha", save_metaimage),
    "mhd": (".mhd", save_metaimage),
    "mha stack": (".mha", lambda path, images: save_metaimage(path, images.astype(">f8")), True),
    "zlib mha stack": (".mha", lambda path, images: save_metaimage(path, np.float32(images), True), True),
    "zlib mhd stack": (".mhd", lambda path, images: save_metaimage(path, images.astype(">i2"), True), True),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("slabs", [1, 3])
def test_format(name, slabs, folder):
    check_volume(config_of(folder, **save_scan(folder, *FORMATS[name])), "--set", f"compute.slabs={slabs}")


@pytest.mark.parametrize("ending", [".mha", ".mhd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_metaimage_by_itk(ending, compressed, folder):
    itk = pytest.importorskip("SimpleITK")

    def save(path, images):
        itk.WriteImage(itk.GetImageFromArray(images), str(path), compressed)

    check_volume(config_of(folder, **{**save_scan(folder, ending, save, True), "files": "scan/*"}))


@pytest.mark.parametrize("ending", [".pfm", ".png"])
def test_files_by_opencv(ending, folder):
    opencv = pytest.importorskip("cv2")

    def save(path, image):
        assert opencv.imwrite(str(path), np.float32(image) if ending == ".pfm" else image)

    check_volume(config_of(folder, **save_scan(folder, ending, save)))


@pytest.mark.parametrize(
    ("dtype", "header_bytes", "is_stack"), [("<u2", 0, False), (">i4", 7, False), (">f4", 512, True)]
)
def test_raw(dtype, header_bytes, is_stack, folder):
    def save(path, images):
        path.write_bytes(b"h" * header_bytes + images.astype(dtype).tobytes())

    raw = {**RAW, "type": np.dtype(dtype).name, "big_endian": dtype[0] == ">", "header_bytes": header_bytes}
    check_volume(config_of(folder, raw=raw, **save_scan(folder, ".raw", save, is_stack)))


def test_raw_views_beside_flats_and_darks_with_headers(folder):
    COUNTS.tofile(folder / "views.raw")
    save_stack(folder / "flat.tif", FLAT)
    save_metaimage(folder / "dark.mhd", DARK)
    projections = {"files": ".", "flats": "flat.tif", "darks": "dark.mhd"}
    assert "projections.raw" in refusal(config_of(folder, **projections))
    check_volume(config_of(folder, raw=RAW, **projections))


@pytest.mark.host_only
def test_raw_files_need_a_layout_that_divides_them(folder):
    projections = save_scan(folder, ".raw", lambda path, images: images.tofile(path))
    assert "p1.raw has no header" in refusal(config_of(folder, files="scan/p*"))
    assert "projections.raw" in refusal(config_of(folder, **projections))
    message = refusal(config_of(folder, raw={"size": [COLUMNS, ROWS - 1]}, **projections))
    assert (
        "dark.raw has 3800 bytes: a header of 0, 1 image of 50 x 37 x 2 = 3700, and 100 left over" in message
    )


@pytest.mark.host_only
def test_raw_file_cut_between_two_images(folder):
    for number, images in enumerate(np.split(COUNTS, [10, 19, 29])):
        images.tofile(folder / f"p{number}.raw")
    config = config_of(folder, files="p*.raw", raw=RAW)
    assert "p1.raw holds 9 images" in refusal(config)
    assert report_of("check", config, "--set", f"projections.count={VIEWS}")["projections"]["count"] == VIEWS


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("dtype", "raw", "key"),
    [
        (">u2", RAW, "big_endian"),
        ("<f4", {**RAW, "type": "float32", "big_endian": True}, "big_endian"),
        ("<u4", RAW, "type"),
        ("<f4", RAW, "type"),
        ("<u2", {**RAW, "type": "uint8"}, "type"),
        ("<u2", {"size": [ROWS, COLUMNS]}, "size"),
    ],
)
def test_wrong_layout_that_divides_the_file_is_warned_of(dtype, raw, key, folder):
    COUNTS.astype(dtype).tofile(folder / "views.raw")
    assert f"projections.raw.{key}" in call("check", config_of(folder, files="views.raw", raw=raw)).stderr


@pytest.mark.host_only
@pytest.mark.skipif(not shutil.which("plastimatch"), reason="needs plastimatch")
def test_plastimatch_stores_the_top_row_first(folder):
    for command in [
        [
            "synth",
            "--pattern",
            "sphere",
            "--center",
            "0 0 40",
            "--radius",
            "20",
            "--dim",
            "40 40 40",
            "--output",
            "ball.mha",
        ],
        ["drr", "-t", "pfm", "-a", "24", "-r", "48 32", "-z", "400 400", "-O", "view", "-I", "ball.mha"],
    ]:
        subprocess.run(["plastimatch", *command], cwd=folder, check=True, capture_output=True)
    geometry = {
        "source_to_axis_mm": 1000,
        "source_to_detector_mm": 1500,
        "pixel_mm": [400 / 48, 400 / 32],
        "angles_deg": {"range": 360},
    }
    projections = {"files": "view*.pfm", "values": "attenuation"}
    config = write_config(
        folder, projections=projections, geometry=geometry, volume={"size": [1, 1, 3], "voxel_mm": 40}
    )
    assert "projections.flip_rows" in refusal(config)
    result = run(config, "--set", "projections.flip_rows=true")
    below, _, above = result.volume.ravel()
    assert above > 10 * abs(below)


@pytest.mark.host_only
def test_pfm_beside_plastimatchs_matrix_needs_its_row_order_stated(folder):
    for view in range(24):
        (folder / f"view{view:02}.pfm").write_bytes(b"Pf\n8 4\n-1\n" + np.zeros(32, "<f4").tobytes())
    projections = {"files": "view*.pfm", "values": "attenuation"}
    config = write_config(folder, projections=projections, geometry=scanner(range(0, 360, 15)))
    (folder / "view00.txt").write_text("80 kV\n")
    assert call("check", config).returncode == 0
    (folder / "view00.txt").write_text("3.5 1.5\n0 1 0 0\n0 0 -1 0\n-0.001 0 0 0.6\n1000\n1500\n")
    assert "comes from Plastimatch" in refusal(config)
    run(config, "--set", "projections.flip_rows=false")


@pytest.mark.host_only
@pytest.mark.parametrize(
    "projections",
    [
        *({"files": f"scan/p*{ending}"} for ending in [".png", ".pfm", ".raw", ".jpg"]),
        {"files": "scan/views.mha"},
        {"files": "scan/", "darks": "scan/dark.mhd"},
        {"files": "scan/", "raw": RAW},
    ],
)
def test_simulation_refuses_other_formats_than_tiff(projections, folder):
    simulation = {"detector": [COLUMNS, ROWS]}
    config = write_config(
        folder, projections={"count": 4, **projections}, geometry=EVEN_GEOMETRY, simulation=simulation
    )
    done = call("simulate", config)
    assert done.returncode == 2
    assert "simulated images are TIFF files" in done.stderr
    assert not (folder / "scan").exists()
