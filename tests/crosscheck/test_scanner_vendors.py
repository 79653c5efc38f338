"""A scanner's own file must give the volume that a JSON config with the true geometry gives."""

import json
import re

import numpy as np
import pytest
from phantoms import relative_rms
from program import call, reconstruct, report_of
from vendor_folders import (
    AIR,
    COLUMNS,
    OPTIONS,
    ROWS,
    VIEWS,
    VOLUME,
    WRITERS,
    Scan,
    nikon,
    phoenix,
    run_scanner,
    rx_solutions,
    save_series,
    save_text,
    skyscan,
)

# The axis is found, not given. A tenth of a pixel's error in it would make more than this.
CLOSE = 0.005
UNEVEN_DEG = np.arange(VIEWS) * 3 + 4 * np.sin(np.arange(VIEWS) * np.pi / VIEWS) ** 2
JUMPS_PX = np.random.default_rng(5).integers(-4, 5, VIEWS).astype(float)


@pytest.mark.parametrize("direction", ["as-given", "reversed"])
@pytest.mark.parametrize("write", WRITERS)
def test_the_file_alone_reconstructs(write, direction, folder, figure):
    scan = Scan(direction)
    result = run_scanner(write(folder, scan))
    assert figure(scan.error_of(result)) < CLOSE
    assert result.report["geometry"]["direction"] == direction
    assert result.report["projections"]["count"] == VIEWS
    assert result.report["output"].startswith(f"{folder}/")


def test_a_tilt_a_start_and_a_raised_source(folder):
    scan = Scan(angles_deg=Scan().angles_deg + 327, keys={"axis_tilt_deg": 1.5, "row_offset_px": -3})
    assert scan.error_of(run_scanner(nikon(folder, scan, keys={"DetectorOffsetY": -2.4}))) < CLOSE


def test_a_short_skyscan_keeps_its_last_view(folder):
    scan = Scan("reversed", np.arange(76) * 3.0, keys={"row_offset_px": 2.5})
    result = run_scanner(skyscan(folder, scan))
    assert result.report["projections"]["count"] == 76
    assert scan.error_of(result) < 3 * CLOSE


@pytest.mark.parametrize(
    ("name", "heading", "row"),
    [
        ("bolt.ang", "Proj\tAngle(deg)\n", "{}: {:.5f}\n"),
        ("_ctdata.txt", "Projections\tFrames\n120\t4\nProj\tAngle(deg)\tTime(s)\n", "{}\t{:.5f}\t1.5\n\n"),
    ],
)
def test_nikon_angle_files_count_only_when_asked_for(name, heading, row, folder):
    scan = Scan(angles_deg=UNEVEN_DEG)
    save_text(folder / name, heading + "".join(row.format(*pair) for pair in enumerate(UNEVEN_DEG, 1)))
    assert scan.error_of(run_scanner(nikon(folder, scan, use_angle_file=True))) < CLOSE
    assert scan.error_of(run_scanner(nikon(folder, scan))) > 3 * CLOSE


@pytest.mark.parametrize(("table", "factor"), [("pcj", 1), ("pcj", 0), ("pcp", 1), ("pcp", -1)])
def test_phoenix_shifts_combine_with_auto(table, factor, folder, figure):
    scan = Scan("reversed" if factor == 1 else "as-given", shifts_px=factor * JUMPS_PX)
    path = phoenix(folder, scan, table=table, listed_shifts_px=JUMPS_PX)
    result = run_scanner(path)
    assert result.report["geometry"]["shift_factor"] == factor
    assert result.report["geometry"]["axis_offset_px"] == pytest.approx(3.4, abs=0.02)
    assert figure(scan.error_of(result)) < CLOSE


def test_rx_poses_keep_their_tilts_and_steps(folder):
    keys = {"row_offset_px": 4.2, "detector_yaw_deg": 3, "detector_pitch_deg": -4, "axis_tilt_deg": 0.8}
    scan = Scan(angles_deg=UNEVEN_DEG + 0.09, keys=keys)
    rx_solutions(folder, scan)
    assert scan.error_of(run_scanner(folder / "geom.csv")) < CLOSE


TWO_TURNS_DEG = np.arange(VIEWS) * 6.0
HEIGHTS_MM = {"helix": TWO_TURNS_DEG / 90, "stack": TWO_TURNS_DEG // 360 * 4}


@pytest.mark.parametrize("name", HEIGHTS_MM)
def test_rx_hands_over_its_heights(name, folder, figure):
    scan = Scan(angles_deg=TWO_TURNS_DEG, keys={"heights_mm": HEIGHTS_MM[name].tolist()})
    result = run_scanner(rx_solutions(folder, scan), "--set=volume.center_mm=[0,0,0]")
    assert result.report["geometry"]["axis_offset_px"] == pytest.approx(3.4, abs=0.1)
    assert figure(relative_rms(result.volume, reconstruct_poses(scan))) < 2 * CLOSE


def reconstruct_poses(scan):
    volume = VOLUME | {"center_mm": [0, 0, 0]}
    return reconstruct(-np.log(scan.images() / AIR), {"vectors": scan.poses()}, volume=volume).volume


def test_a_helix_of_unknown_pitch_needs_only_its_feed(folder, figure):
    scan = Scan(angles_deg=TWO_TURNS_DEG, keys={"feed_mm_per_turn": 5})
    path = nikon(folder, scan, keys={"AngularStep": 6})
    path.write_bytes(path.read_bytes().replace(b"[XTekCT]", b"[XTekHelixCT]"))
    assert "give geometry.feed_mm_per_turn" in call(path).stderr
    result = run_scanner(path, "--set=geometry.feed_mm_per_turn=5", "--set=volume.center_mm=[0,0,0]")
    assert figure(relative_rms(result.volume, reconstruct_poses(scan))) < 2 * CLOSE


def test_rx_without_its_table(folder):
    result = run_scanner(rx_solutions(folder, Scan(), has_csv=False))
    assert Scan().error_of(result) < CLOSE
    assert "geom.csv is not there" in result.warnings


@pytest.mark.host_only
def test_findings_stand_beside_the_files_figures(folder):
    told = call("check", nikon(folder, Scan("reversed"), keys={"ObjectOffsetX": 0.64}), *OPTIONS).stderr
    assert re.search(r"found geometry.axis_offset_px = 3\.[34].*the scanner file says -2\n", told)
    assert 'found geometry.direction = "reversed"; the scanner file says "as-given"' in told


BLANK = np.full((VIEWS + 1, ROWS, COLUMNS), AIR, np.uint16)


@pytest.mark.host_only
@pytest.mark.parametrize(("sense", "direction"), [("CC", "as-given"), ("CW", "reversed")])
def test_a_skyscans_figures_serve_where_the_views_are_blank(sense, direction, folder):
    path = skyscan(folder, Scan())
    log = path.read_bytes().replace(b"Direction=CC", f"Direction={sense}".encode())
    path.write_bytes(log + b"[Reconstruction]\r\nPostalignment=-2.50\r\n")
    save_series(folder, "bone_{:08}.tif", BLANK)
    report = report_of("check", path, *OPTIONS)
    assert (report["geometry"]["axis_offset_px"], report["geometry"]["direction"]) == (-2.5, direction)


@pytest.mark.host_only
@pytest.mark.parametrize(
    "keys",
    [{"ObjectOffsetX": 0.64}, {"CentreOfRotationTop": 1.6, "CentreOfRotationBottom": 1.6}],
    ids=["new", "old"],
)
def test_a_nikons_figures_serve_where_the_views_are_blank(keys, folder):
    path = nikon(folder, Scan(), keys=keys)
    save_series(folder, "bolt_{:04}.tif", BLANK, 1)
    assert report_of("check", path, *OPTIONS)["geometry"]["axis_offset_px"] == pytest.approx(-2)


def test_a_nikon_that_steps_backwards(folder):
    scan = Scan(angles_deg=-Scan().angles_deg)
    result = run_scanner(nikon(folder, scan, keys={"AngularStep": -360 / VIEWS}))
    assert result.report["geometry"]["direction"] == "as-given"
    assert scan.error_of(result) < CLOSE


@pytest.mark.parametrize("write", [skyscan, phoenix, rx_solutions])
def test_a_draft_and_a_resolved_config_give_the_same_bits(write, folder):
    place = folder / "Prüfung [2]"
    place.mkdir()
    if write is phoenix:
        path = phoenix(place, Scan(shifts_px=JUMPS_PX), "Stück [a]", "pcj", JUMPS_PX)
    else:
        path = write(place, Scan(), "Stück [a]")
    direct = run_scanner(path)
    (folder / "elsewhere").mkdir()
    config = folder / "elsewhere" / "job.json"
    config.write_text(call("init", path).stdout)
    assert json.loads(config.read_text())["geometry"]["axis_offset_px"] == "auto"
    assert np.array_equal(run_scanner(config).volume, direct.volume)

    config.write_text(
        json.dumps({"scanner": f"../{place.name}/{path.name}", "geometry": direct.report["geometry"]})
    )
    assert np.array_equal(run_scanner(config).volume, direct.volume)


@pytest.mark.host_only
@pytest.mark.parametrize("write", [nikon, rx_solutions])
def test_a_scanners_file_can_be_simulated_and_aligned(write, folder):
    path = write(folder, Scan())
    for image in list(folder.rglob("*.tif")):
        image.unlink()
    report_of("simulate", path, "--set", "geometry.axis_offset_px=-2")
    assert report_of("align", folder)["axis_offset_px"] == pytest.approx(-2, abs=0.2)
