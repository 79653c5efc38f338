"""Which files of a folder are views. `check` names what spoils the series, so before any computing."""

import shutil

import numpy as np
import pytest
import small_scan
import tifffile
from image_files import save_png
from program import call, refusal, run, save_stack
from small_scan import COLUMNS, COUNTS, GEOMETRY, LEVELS, ROWS, VIEWS, save_series

pytestmark = pytest.mark.host_only

FLAT, DARK = (np.full((ROWS, COLUMNS), level, np.uint16) for level in (50100, 100))


def config_of(folder, files, **projections):
    return small_scan.config_of(folder, files, **{**LEVELS, **projections})


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    save_series(folder / "scan", COUNTS)
    return folder / "scan", run(config_of(folder, "scan")).volume


@pytest.fixture
def scan(clean, folder):
    return shutil.copytree(clean[0], folder / "scan")


def check_volume(config, clean):
    result = run(config)
    assert not result.warnings
    np.testing.assert_allclose(result.volume, clean[1], atol=1e-6)


@pytest.mark.parametrize("files", ["scan", "scan/*", ["scan/*.*"]])
def test_hidden_files_and_thumbnails_are_skipped(files, scan, clean):
    for name in ["._p1.tif", ".DS_Store", "Thumbs.db", "desktop.ini", "p2.tif:Zone.Identifier"]:
        (scan / name).write_bytes(b"\0\5\x16\7")
    save_png(scan / "p1_thumb.png", COUNTS[0, ::4, ::4])
    tifffile.imwrite(scan / "Preview.tif", np.uint8(np.arange(192).reshape(8, 8, 3)))
    with tifffile.TiffWriter(scan / "p3.tif") as file:
        file.write(COUNTS[2, ::4, ::4], subfiletype=1)
        file.write(COUNTS[2])
    check_volume(config_of(scan.parent, files), clean)


def test_darks_that_the_flats_pattern_matches_are_not_flats(scan, clean):
    save_stack(scan / "ref.tif", FLAT)
    save_stack(scan / "ref_dark.tif", DARK)
    check_volume(config_of(scan.parent, "scan", flats="scan/ref*.tif", darks="scan/ref_dark.tif"), clean)
    done = call("check", config_of(scan.parent, "scan", flats="scan/ref.tif", darks="scan/ref*.tif"))
    assert done.returncode == 2
    assert "projections.flats: projections.darks names the same files" in done.stderr


def test_flats_numbered_among_the_views_leave_no_gap(folder, clean):
    save_series(folder / "scan", np.insert(COUNTS, [0, 20], FLAT, axis=0))
    save_stack(folder / "scan/dark.tif", DARK)
    config = config_of(folder, "scan", flats=["scan/p1.tif", "scan/p22.tif"], darks="scan/dark.tif")
    check_volume(config, clean)
    (folder / "scan/p30.tif").unlink()
    assert call("check", config).returncode == 2


def test_flats_with_numbers_of_their_own_hide_no_gap(scan):
    (scan.parent / "white").mkdir()
    save_stack(scan.parent / "white/p17.tif", FLAT)
    (scan / "p17.tif").unlink()
    done = call("check", config_of(scan.parent, "*/p*.tif", flats="white"))
    assert done.returncode == 2
    assert "number 17 is missing" in done.stderr


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def blank_out(path):
    path.write_bytes(bytes(path.stat().st_size))


def link_to_nothing(path):
    path.unlink()
    path.symlink_to("elsewhere.tif")


FAULTS = {
    "stray view": ("p180deg.tif", lambda path: save_stack(path, COUNTS[18])),
    "stray flat": ("flat.tif", lambda path: save_stack(path, FLAT)),
    "copy": ("p7 (1).tif", lambda path: save_stack(path, COUNTS[6])),
    "same number": ("p07.tif", lambda path: save_stack(path, COUNTS[6])),
    "far number": ("p9999.tif", lambda path: save_stack(path, COUNTS[6])),
    "cut": ("p17.tif", cut_in_half),
    "last one cut": (f"p{VIEWS}.tif", cut_in_half),
    "empty": ("p17.tif", lambda path: path.write_bytes(b"")),
    "another size": ("p17.tif", lambda path: save_stack(path, COUNTS[0, 1:])),
    "zeros": ("p17.tif", blank_out),
    "broken link": ("p17.tif", link_to_nothing),
    "first of another size": ("p1.tif", lambda path: save_stack(path, COUNTS[0].T)),
    "another type": ("p17.tif", lambda path: save_stack(path, np.int16(COUNTS[0] // 2))),
    "two pages": ("p17.tif", lambda path: save_stack(path, COUNTS[:2])),
}


@pytest.mark.parametrize("files", ["scan/*.tif", ["scan"]], ids=["pattern", "folder in a list"])
@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_named(name, files, scan):
    file_name, spoil = FAULTS[name]
    spoil(scan / file_name)
    config = config_of(scan.parent, files)
    done = call("check", config)
    assert done.returncode == 2
    assert file_name in done.stderr
    assert file_name in refusal(config)


@pytest.mark.parametrize("files", ["scan/*.tif", ["scan/p?.tif", "scan/p??.tif"]], ids=["pattern", "list"])
def test_gap_is_refused_unless_allowed(files, scan):
    (scan / "p17.tif").unlink()
    config = config_of(scan.parent, files)
    done = call("check", config)
    assert done.returncode == 2
    assert "number 17 is missing" in done.stderr
    assert "number 17 is missing" in refusal(config)
    assert "number 17 is missing" in run(config, "--set", "projections.allow_gaps=true").warnings
    angles = np.delete(GEOMETRY["angles_deg"], 16).tolist()
    assert run(config, "--set", f"geometry.angles_deg={angles}").report["projections"]["count"] == VIEWS - 1


def test_file_lost_from_the_end_of_a_round_count_is_warned_of(folder):
    save_series(folder / "scan", np.repeat(COUNTS, 5, axis=0))
    config = config_of(folder, "scan")
    assert "one short" not in run(config).warnings
    (folder / "scan/p180.tif").unlink()
    assert "179 projections, one short of 180" in run(config).warnings
    assert "one short" not in run(config, "--set", "projections.count=179").warnings
