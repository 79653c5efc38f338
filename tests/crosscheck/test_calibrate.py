"""`fdkrecon calibrate`, on scans of balls whose geometry is known."""

import json
import os
from dataclasses import replace

import numpy as np
import program
import pytest
import vendor_folders
from ball_scans import CROOKED, KEYS, BallScan, Cylinder, as_measured, helix
from phantoms import even_turn, positions_of, scanner

pytestmark = pytest.mark.host_only

TOLERANCES = dict(zip(KEYS, (0.2, 0.5, 0.02, 0.1, 0.01, 0.1, 0.4), strict=True))
TUBE = (Cylinder(9, heights_mm=(-30, 13)), Cylinder(7.5, -0.025, heights_mm=(-30, 13)))


def crooked(angles_deg, **keys):
    return scanner(angles_deg, 100, 250, keys.pop("pixel_mm", 0.5), **CROOKED | keys)


def calibrated(folder, scan, images, projections=None, **start):
    config = program.write_scan(folder, images, scan.rough_geometry(**start), projections)
    return program.report_of("calibrate", config, "--ball-distance", scan.farthest_mm())


def assert_true_geometry(report, scan):
    assert len(report["balls"]) == len(scan.balls)
    assert report["geometry"]["direction"] == scan.geometry.get("direction", "as-given")
    for key, tolerance in TOLERANCES.items():
        error = abs(report["geometry"][key] - scan.geometry[key])
        assert error < min(tolerance, 5 * report["uncertainty"][key]), key
    assert (report["undetermined"], report["warnings"]) == ([], [])


@pytest.fixture(scope="module")
def plain():
    scan = BallScan(crooked(even_turn(36)))
    return scan, scan.line_integrals()


def overlapping_balls():
    balls = np.concatenate([helix(4, height_mm=1, turns=0.75), helix(4, 6, 1, 0.75)])
    balls[:, 2] += np.repeat([-8, 9], 4)
    balls[:, 3] = [0.6, 1.2, 0.8, 1, 0.9, 0.7, 1.1, 0.6]
    return balls


SCANS = {
    "in a tube": BallScan(holder=TUBE),
    "on stalks": BallScan(
        crooked(even_turn(24)), holder=tuple(Cylinder(0.5, 0.04, b[:2], (-30, b[2] - 0.8)) for b in helix(7))
    ),
    "short and reversed": BallScan(crooked(np.arange(40) * 5 + 250, direction="reversed")),
    "two balls": BallScan(balls=helix(2)),
    "twelve projections": BallScan(crooked(even_turn(12))),
    "unequal and overlapping": BallScan(balls=overlapping_balls()),
    "leaving the field": BallScan(crooked(even_turn(60), axis_offset_px=45, row_offset_px=15), helix(8, 13)),
    "oblong pixels": BallScan(crooked(even_turn(36), pixel_mm=[0.5, 0.4]), size=(160, 190)),
}


@pytest.mark.parametrize("name", SCANS)
def test_the_geometry_is_found(name, folder):
    scan = SCANS[name]
    assert_true_geometry(calibrated(folder, scan, as_measured(scan.line_integrals(), 2e4)), scan)


def test_the_result_is_in_the_configs_units(folder):
    """Whatever the crop, the binning, the order of the angles and the detector's shifts."""
    random = np.random.default_rng(1)
    angles = random.permutation(even_turn(48))
    scan = BallScan(crooked(angles, pixel_mm=0.25), size=(300, 300), samples=2)
    shifts = random.integers(-6, 7, len(angles))
    images = [np.roll(image, -shift, 1) for image, shift in zip(scan.line_integrals(), shifts, strict=True)]
    assert_true_geometry(
        calibrated(folder, scan, images, {"crop": [13, 5, 2, 8], "bin": 2}, shifts_px=shifts), scan
    )


def test_a_scanner_file_takes_the_fitted_section(folder):
    """The file's distance to the detector is 7% short."""
    geometry = scanner(even_turn(vendor_folders.VIEWS), 60, 162, 0.8, **CROOKED | {"row_offset_px": 1})
    scan = BallScan(geometry, helix(3, 5, 7, 0.7, 1.1), size=(vendor_folders.COLUMNS, vendor_folders.ROWS))
    stored = vendor_folders.Scan()
    stored.images = lambda: np.round(vendor_folders.AIR * np.exp(-scan.line_integrals())).astype(np.uint16)
    path = vendor_folders.nikon(folder / "balls", stored)
    fitted = program.report_of("calibrate", path)["geometry"]
    for key, tolerance in TOLERANCES.items():
        assert fitted[key] == pytest.approx(geometry[key], abs=tolerance)
    config = program.write_config(folder, scanner=str(path), geometry=fitted)
    assert program.report_of("check", config)["geometry"] == fitted


def test_a_speck_on_the_detector_is_no_ball(plain, folder):
    scan, images = plain
    rows, columns = np.indices(images.shape[1:])
    speck = 0.8 * np.exp(-((columns - 25) ** 2 + (rows - 60) ** 2) / 12)
    report = calibrated(folder, scan, as_measured(images + speck, 2e4))
    assert "belong to none of the 7 balls" in report["warnings"].pop()
    assert_true_geometry(report, scan)


def test_without_a_ball_distance_the_axis_stays(plain, folder):
    scan, images = plain
    config = program.write_scan(folder, images, scan.rough_geometry())
    report = program.report_of("calibrate", config)
    assert report["geometry"]["source_to_axis_mm"] == 108
    assert report["geometry"]["source_to_detector_mm"] == pytest.approx(250, abs=0.2)
    assert (report["undetermined"], report["uncertainty"]["source_to_axis_mm"]) == (
        ["source_to_axis_mm"],
        None,
    )
    assert [ball["center_mm"] for ball in report["balls"]] == pytest.approx(
        1.08 * scan.balls[:, :3], abs=0.005
    )
    assert report == program.report_of(
        "calibrate", config, "--set=compute.threads=1", "--set=compute.host_memory_mb=24"
    )
    assert "not determined without --ball-distance; 108 is kept" in program.call("calibrate", config).stdout


def test_a_pitch_that_the_scan_cannot_show_is_kept(folder):
    """No yaw, and small noisy balls in a narrow cone."""
    geometry = scanner(even_turn(36), 500, 1250, 0.5, **CROOKED | {"detector_yaw_deg": 0})
    scan = BallScan(geometry, helix(4, ball_mm=0.6))
    report = calibrated(folder, scan, as_measured(scan.line_integrals(), 5e3), detector_pitch_deg=0.7)
    assert report["undetermined"] == ["detector_pitch_deg"]
    assert (report["geometry"]["detector_pitch_deg"], report["uncertainty"]["detector_pitch_deg"]) == (
        0.7,
        None,
    )
    assert "does not determine geometry.detector_pitch_deg" in report["warnings"][0]
    assert report["geometry"]["axis_tilt_deg"] == pytest.approx(0.8, abs=0.01)


def random_scan(seed):
    """A scanner, a phantom and a dose. Half of the scanners have no yaw."""
    random = np.random.default_rng(seed)
    views, arc_deg = random.integers(30, 90), random.choice([360, 360, 210])
    axis_mm = random.uniform(70, 200)
    keys = dict(zip(KEYS[2:], random.uniform(-1, 1, 5) * (20, 20, 3, 3 * (seed % 2), 3), strict=True))
    keys["direction"] = str(random.choice(["as-given", "reversed"]))
    geometry = scanner(np.arange(views) * arc_deg / views, axis_mm, 2.5 * axis_mm, 0.5, **keys)
    balls = helix(random.integers(3, 9), turns=random.uniform(0.6, 2.4))
    balls[:, 3] = random.uniform(0.7, 1.1, len(balls))
    scan = BallScan(geometry, balls, TUBE if seed % 3 == 2 else ())
    return scan, as_measured(scan.line_integrals(), 10 ** random.uniform(3, 5), seed)


def test_uncertainties_match_the_errors_over_seeds(folder):
    """With FDK_CALIBRATE_SEEDS and pytest's -s, it prints the table of docs/calibration.md."""
    errors, uncertainties = [], []
    for seed in range(int(os.environ.get("FDK_CALIBRATE_SEEDS", 8))):
        scan, images = random_scan(seed)
        report = calibrated(folder, scan, images)
        assert (len(report["balls"]), report["geometry"]["direction"]) == (
            len(scan.balls),
            scan.geometry["direction"],
        ), seed
        errors.append([report["geometry"][key] - scan.geometry[key] for key in KEYS])
        uncertainties.append([report["uncertainty"][key] or np.nan for key in KEYS])
    ratios = np.abs(errors) / uncertainties
    for key, error, ratio in zip(KEYS, np.abs(errors).T, ratios.T, strict=True):
        is_found = np.isfinite(ratio)
        rms = np.sqrt(np.mean(ratio[is_found] ** 2))
        median, largest = np.median(error[is_found]), ratio[is_found].max()
        print(f"| `{key}` | {is_found.sum()} | {median:.2g} | {rms:.2f} | {largest:.1f} |")
        assert 0.3 < rms < 1.8, key
    assert 0.6 < np.sqrt(np.nanmean(ratios**2)) < 1.35


def worst_length_error_um(folder, scan, images, geometry):
    """Reconstructs the balls, and compares the distance between each two with the truth."""
    volume = {"size": [112, 112, 112], "voxel_mm": 0.2}
    values = program.run(program.write_scan(folder, images, geometry, volume=volume)).volume
    positions = positions_of(volume)[values > 0.1]
    centres = []
    for ball in scan.balls:
        is_near = np.linalg.norm(positions - ball[:3], axis=1) < 2 * ball[3]
        centres.append(np.average(positions[is_near], axis=0, weights=values[values > 0.1][is_near] - 0.1))
    found, true = (np.linalg.norm(p[:, None] - p, axis=2) for p in (np.array(centres), scan.balls[:, :3]))
    return 1000 * np.abs(found - true).max()


@pytest.mark.parametrize("yaw_deg", [0, 1.5])
def test_lengths_are_right_with_the_fitted_geometry(yaw_deg, folder):
    """A pitch of 2 degrees, and lengths of up to 22 mm."""
    geometry = scanner(even_turn(120), 200, 500, 0.4, **CROOKED | {"detector_yaw_deg": yaw_deg})
    scan = BallScan(geometry, helix(8, 9, 14, 3.5, 1.2))
    images = as_measured(scan.line_integrals(), 1e5)
    fitted = calibrated(folder, scan, images)["geometry"]
    assert worst_length_error_um(folder, scan, images, fitted) < 2
    assert worst_length_error_um(folder, scan, images, fitted | {"detector_pitch_deg": 0}) > 15


def test_balls_that_nearly_touch_are_warned_of(folder):
    scan = BallScan(crooked(even_turn(24)), np.array([[8, 2, z, 0.9] for z in np.arange(-3, 4) * 2.1]))
    assert "nearly touch" in calibrated(folder, scan, as_measured(scan.line_integrals(), 2e4))["warnings"][0]


def test_wrong_angles_are_noticed(plain, folder):
    scan, images = plain
    assert (
        "stray from the best geometry"
        in calibrated(folder, scan, images, angles_deg={"range": 355})["warnings"][0]
    )
    for range_deg in (330, 180):
        done = program.call(
            "calibrate", folder / "config.json", f"--set=geometry.angles_deg.range={range_deg}"
        )
        assert (done.returncode, "check geometry.angles_deg" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"balls": np.zeros((0, 4)), "holder": TUBE}, "found no balls"),
        ({"balls": helix(1)}, "found only one ball"),
        ({"balls": helix(3, radius_mm=0)}, "the balls do not move"),
    ],
)
def test_unfit_phantoms_are_refused(changes, cause, folder):
    scan = replace(BallScan(crooked(even_turn(16))), **changes)
    config = program.write_scan(folder, as_measured(scan.line_integrals(), 1e4), scan.rough_geometry())
    done = program.call("calibrate", config, "--json")
    assert done.returncode == 2
    assert cause in json.loads(done.stdout)["error"]


def test_bad_requests_are_refused(plain, folder):
    scan, images = plain
    config = program.write_scan(folder, images, scan.rough_geometry())
    for words, cause in [
        (["calibrate", "--ball-distance", "20mm"], "--ball-distance 20mm: give the distance in mm"),
        (["calibrate", "--ball-distance=-1"], "give the distance in mm"),
        (["calibrate", "--ball-distance=200"], "check geometry.pixel_mm and --ball-distance"),
        (["calibrate", "--ball-distanse"], "did you mean --ball-distance?"),
        (["calibrate", "--set=projections.rotate_deg=90"], "projections.rotate_deg"),
        (["align", "--ball-distance=20"], "cannot be used with this command"),
    ]:
        done = program.call(*words, config)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
