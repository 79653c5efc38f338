"""Helices, stacks, laminography, arcs, parallel beams and turned grids, against analytic phantoms."""

import json
import re
from functools import lru_cache

import numpy as np
import pytest
from launchers import MPIRUN, launch, needs_mpi
from long_job import start_halfway
from phantoms import ALIGNED, even_turn, poses_of, positions_of, relative_rms, scanner
from program import (
    DEVICE,
    PATH,
    call,
    cost_of,
    edit,
    read_stack,
    reconstruct,
    refusal,
    report_of,
    run,
    write_scan,
)
from solids import Solid, density_at, error_of, marrow, scan_of

COLUMNS, ROWS, VOXEL_MM = 56, 28, 1
TALL, SHORT = marrow(25, 50), marrow(25, 13, 4)
TURNS = 11 + np.arange(330) * 3.2


def orbit(angles_deg=TURNS, **keys):
    """The detector is 28 mm tall at the axis."""
    return scanner(angles_deg, 150, 300, 2, **{**ALIGNED, **keys})


def stacked(heights_mm, turn=None):
    turn = even_turn(100, 5) if turn is None else turn
    return orbit(np.tile(turn, len(heights_mm)), heights_mm=np.repeat(heights_mm, len(turn)).tolist())


CROOKED = {"axis_offset_px": 1.7, "axis_tilt_deg": 3, "detector_yaw_deg": 4, "detector_pitch_deg": -3}
EXACT, WEIGHTED = "Katsevich's exact formula", "weighted FBP"
ORBITS = {
    "helix": (orbit(feed_mm_per_turn=28), EXACT),
    "left hand": (orbit(feed_mm_per_turn=-28), EXACT),
    "reversed": (orbit(feed_mm_per_turn=28, direction="reversed"), EXACT),
    "falling angles": (orbit(-TURNS, feed_mm_per_turn=40), EXACT),
    "crooked": (orbit(feed_mm_per_turn=26, **CROOKED), EXACT),
    "nearly even": (orbit(heights_mm=(TURNS / 13 - 40 + np.sin(TURNS / 200)).tolist()), EXACT),
    "arc helix": (orbit(feed_mm_per_turn=28, detector_shape="arc"), EXACT),
    "low pitch": (orbit(feed_mm_per_turn=9), WEIGHTED),
    "uneven": (orbit(heights_mm=(TURNS / 25 - 20 + 3 * np.sin(TURNS / 200)).tolist()), WEIGHTED),
    "half fan": (orbit(feed_mm_per_turn=-12, axis_offset_px=16), WEIGHTED),
    "stack": (stacked([-17.0, 0, 17]), "stack of 3 parts"),
    "shuffled stack": (stacked([15.0, -16, 0]), "stack of 3 parts"),
    "short stack": (stacked([-8.0, 8], np.arange(0, 210, 3)), "each a short scan"),
    "circle": (orbit(even_turn(100)), "full turn"),
    "arc": (orbit(even_turn(100), detector_shape="arc", axis_offset_px=1.3), "resampled"),
    "laminography": (orbit(even_turn(100), laminography_deg=30), "laminography at 30"),
}


@lru_cache
def views_of(name):
    return scan_of(TALL, ORBITS[name][0], COLUMNS, ROWS)


@lru_cache
def result_of(name):
    return reconstruct(views_of(name), ORBITS[name][0])


@pytest.mark.parametrize("name", [name for name in ORBITS if name != "laminography"])
def test_default_volume_is_right(name, figure):
    result = result_of(name)
    assert ORBITS[name][1] in result.scan
    assert (result.warnings, result.report["findings"]) == ("", [])
    assert result.volume.any(axis=(1, 2)).all()
    assert figure(error_of(result, TALL, 2.5)) < 0.02
    truth = density_at(TALL, positions_of(result.report["volume"]))
    assert relative_rms(result.volume[result.volume != 0], truth[result.volume != 0]) < 0.16


@pytest.mark.parametrize("feed_mm", [35, -35])
def test_defrise_discs_at_ten_degrees(feed_mm, figure):
    discs = [Solid((0.5, 0, z_mm), (12, 12, 1.8), 0.02, True) for z_mm in np.arange(-2, 3) * 6.0]
    geometry = scanner(np.arange(400) * 1.8, 100, 200, 0.875, feed_mm_per_turn=feed_mm, **ALIGNED)
    views = scan_of(discs, geometry, 80, 80)
    volume = {"size": [64, 5, 72]}
    assert figure(error_of(reconstruct(views, geometry, volume=volume), discs, 1), "exact") < 0.02


def test_helix_from_poses_whose_detector_jumps(figure):
    poses = poses_of(ORBITS["helix"][0])
    same = reconstruct(views_of("helix"), {"vectors": poses})
    assert relative_rms(same.volume, result_of("helix").volume) < 1e-3
    poses[:, 1] += np.random.default_rng(1).integers(-2, 3, (len(poses), 1)) * poses[:, 2]
    result = reconstruct(scan_of(TALL, {}, COLUMNS + 4, ROWS, poses), {"vectors": poses})
    assert EXACT in result.scan
    assert figure(error_of(result, TALL, 2.5)) < 0.02


def test_truncated_helix_is_extended(figure):
    rod = [Solid((0, 0, 0), (33, 33, 1e3), 0.02, True), *TALL[1:]]
    geometry = ORBITS["helix"][0]
    result = reconstruct(scan_of(rod, geometry, COLUMNS, ROWS), geometry)
    assert "rows extended" in result.scan
    assert figure(error_of(result, rod, 2.5)) < 0.04


@pytest.mark.parametrize("keys", [{}, {"axis_offset_px": 16}], ids=str)
def test_pitch_that_leaves_gaps_is_refused_with_the_greatest(keys, folder):
    geometry = orbit(feed_mm_per_turn=70, **keys)
    message = refusal(write_scan(folder, scan_of(TALL, geometry, COLUMNS, ROWS), geometry))
    assert "[steep-pitch]" in message
    geometry["feed_mm_per_turn"] = float(re.search(r"would do is ([\d.]+) mm", message)[1])
    assert error_of(reconstruct(scan_of(TALL, geometry, COLUMNS, ROWS), geometry), TALL, 2.5) < 0.05


@pytest.mark.host_only
@pytest.mark.measures
def test_memory_does_not_grow_with_the_length(folder):
    peaks_mib = []
    for turns in 4, 12:
        geometry = orbit(np.arange(turns * 24) * 15, feed_mm_per_turn=28)
        volume = {"voxel_mm": 0.25}
        config = write_scan(
            folder,
            np.zeros((turns * 24, ROWS, COLUMNS)),
            geometry,
            volume=volume,
            accept="all",
            output={"path": "volume.nrrd", "overwrite": True, "report": False},
        )
        status, message, _, peak_mib = cost_of(config)
        assert status == 0, message
        peaks_mib.append(peak_mib)
    assert peaks_mib[1] < peaks_mib[0] + 20  # the longer volume has 170 MiB more


TILTED = {"rotate_deg": [25, -40, 70], "size": [40, 36, 30], "voxel_mm": 1, "center_mm": [2, -1, 3]}


@pytest.mark.parametrize("name", ["circle", "helix", "low pitch", "stack"])
def test_turned_grid_holds_the_same_sample(name, figure):
    result = reconstruct(views_of(name), ORBITS[name][0], volume=TILTED)
    assert figure(error_of(result, TALL, 2.5)) < 0.02
    quarter = {**result_of(name).report["volume"], "rotate_deg": [0, 0, 90]}
    turned = reconstruct(views_of(name), ORBITS[name][0], volume=quarter).volume
    assert relative_rms(np.rot90(turned, -1, (1, 2)), result_of(name).volume) < 5e-3


@pytest.mark.parametrize(
    ("name", "volume"),
    [
        ("helix", {}),
        ("crooked", {}),
        ("low pitch", {}),
        ("shuffled stack", {}),
        ("arc", {}),
        ("laminography", {}),
        ("helix", TILTED),
        ("stack", TILTED),
    ],
    ids=str,
)
@pytest.mark.parametrize("symmetry", ["exact", "near"])
@pytest.mark.sampled("name")
def test_every_split_gives_the_same_bits(name, volume, symmetry, folder):
    views = views_of(name).copy()
    views[::7, 9, 20] = np.nan
    devices = [0, 0, 0] if DEVICE == "gpu" else ["cpu"] * 3
    config = write_scan(folder, views, ORBITS[name][0], volume=volume, compute={"symmetry": symmetry})
    whole = run(config)
    split = run(config, "--set", "compute.slabs=7", "--set", f"compute.devices={json.dumps(devices)}")
    np.testing.assert_array_equal(split.volume, whole.volume)
    if name in ("helix", "low pitch"):
        assert split.findings == whole.findings


@needs_mpi
@pytest.mark.parametrize("name", ["helix", "stack"])
def test_ranks_resume_a_killed_run(name, folder):
    config = write_scan(folder, views_of(name), ORBITS[name][0], compute={"slabs": 12})
    process = start_halfway(config)
    process.kill()
    process.communicate()
    done = launch(*MPIRUN, 2, PATH, config, "--resume", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["earlier_slices"] > 0
    assert np.array_equal(read_stack(folder / "volume.tif"), result_of(name).volume)


@pytest.mark.gpu_only
@pytest.mark.parametrize("name", list(ORBITS))
@pytest.mark.parametrize(
    "volume", [{}, TILTED, {"voxel_mm": 0.2, "size": [256, 256, 64]}], ids=["default", "tilted", "fine"]
)
def test_gpu_agrees_with_the_cpu(name, volume, folder, figure):
    config = write_scan(folder, views_of(name), ORBITS[name][0], volume=volume)
    cpu = run(config, "--set", "compute.devices=cpu").volume
    for setting in "compute.lanes=1", "compute.symmetry=near":
        gpu = run(config, "--set", setting).volume
        np.testing.assert_array_equal(gpu == 0, cpu == 0)
        assert figure(relative_rms(gpu, cpu), setting) < (1e-3 if "lanes" in setting else 0.02)


@pytest.mark.parametrize("name", ["helix", "low pitch", "stack"])
@pytest.mark.host_only
def test_instruction_sets_agree(name, monkeypatch):
    wanted = result_of(name).volume
    monkeypatch.setenv("FDKRECON_CPU", "plain")
    assert relative_rms(reconstruct(views_of(name), ORBITS[name][0]).volume, wanted) < 1e-5


def test_seams_of_a_stack_do_not_show(figure):
    rod = [Solid((2, 1, 0), (20, 18, 1e3), 0.02, True)]
    geometry = ORBITS["stack"][0]
    volume = reconstruct(scan_of(rod, geometry, COLUMNS, ROWS), geometry).volume[4:-4, 22:34, 22:34]
    assert figure(np.ptp(volume.mean(axis=(1, 2))) / 0.02) < 1e-3


def test_parts_that_hardly_overlap_leave_only_right_voxels():
    geometry = stacked([-12.5, 12.5])
    result = reconstruct(scan_of(TALL, geometry, COLUMNS, ROWS), geometry)
    assert "overlap too little" in result.warnings
    assert error_of(result, TALL, 2.5) < 0.025
    middle = result.volume[len(result.volume) // 2]
    assert 0 < np.count_nonzero(middle) < 0.5 * np.count_nonzero(result.volume[len(result.volume) // 4])


@pytest.mark.parametrize("angle_deg", [30, 45, -60, 70])
@pytest.mark.parametrize("panel", ["facing", "level"])
@pytest.mark.sampled("angle_deg")
def test_ball_reads_the_cosine_in_laminography(angle_deg, panel, figure):
    ball, geometry = [Solid((3, -2, 0), (9, 9, 9), 0.02)], orbit(even_turn(90), laminography_deg=angle_deg)
    poses = poses_of(geometry)
    if panel == "level":
        poses[:, 2:] = [[2, 0, 0], [0, 2, 0]]
        geometry = {"vectors": poses}
    result = reconstruct(scan_of(ball, {}, 72, 72, poses), geometry)
    columns, _, slices = result.report["volume"]["size"]
    assert slices <= columns / 4 + 2
    is_inside = Solid((3, -2, 0), (5, 5, 3), 1).holds(positions_of(result.report["volume"]))
    assert figure(abs(result.volume[is_inside].mean() / 0.02 / np.cos(np.radians(angle_deg)) - 1)) < 0.01


@pytest.mark.host_only
def test_report_gives_the_cosine(folder):
    report = report_of(write_scan(folder, views_of("laminography"), ORBITS["laminography"][0]))
    assert "0.866" in (folder / f"{report['output']}.report.html").read_text()


@pytest.mark.parametrize("range_deg", [180, 205, 360])
def test_parallel_beam(range_deg, figure):
    geometry = {"beam": "parallel", "pixel_mm": 1, "angles_deg": (np.arange(100) * range_deg / 100).tolist()}
    result = reconstruct(scan_of(SHORT, {**geometry, "axis_offset_px": 1.4}, COLUMNS + 4, ROWS), geometry)
    assert result.warnings == ""
    assert figure(error_of(result, SHORT, 2.5)) < 0.02


@pytest.mark.parametrize("shape", ["flat", "arc"])
def test_wide_fan_of_one_row(shape, figure):
    geometry = scanner(even_turn(180), 55, 110, 1, detector_shape=shape)
    result = reconstruct(scan_of(TALL, {**geometry, "axis_offset_px": -2.2}, 128, 1), geometry)
    assert len(result.volume) == 1
    assert figure(error_of(result, TALL, 1.5)) < 0.015


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"feed_mm_per_turn": 9, "heights_mm": [0.0] * len(TURNS)}, ["feed_mm_per_turn", "heights_mm"]),
        ({"feed_mm_per_turn": 9, "laminography_deg": 30}, ["feed_mm_per_turn", "laminography_deg"]),
        ({"beam": "parallel"}, ["beam", "source_to_axis_mm"]),
        ({"heights_mm": [0.0, 1.0]}, ["heights_mm"]),
    ],
    ids=str,
)
def test_keys_that_contradict_each_other_are_named(keys, names, folder):
    message = refusal(write_scan(folder, views_of("helix"), orbit(**keys)))
    assert all(name in message for name in names), message


@pytest.mark.parametrize("name", ["helix", "low pitch", "stack", "arc", "laminography"])
@pytest.mark.parametrize("turn", [[0, 0, 0], [20, 0, 35]], ids=str)
@pytest.mark.sampled("name")
def test_simulate_and_validate(name, turn, folder):
    shapes = [
        {"center_mm": s.center_mm, "radii_mm": s.radii_mm, "attenuation_per_mm": s.per_mm} for s in TALL
    ]
    simulation = {"detector": [COLUMNS, ROWS], "phantom": shapes}
    config = write_scan(
        folder, views_of(name), ORBITS[name][0], simulation=simulation, volume={"rotate_deg": turn}
    )
    report_of("simulate", config, "--overwrite")
    assert relative_rms(read_stack(folder / "scan.tif"), views_of(name)) < 0.02
    edit(config, "simulation", phantom=None)
    report_of("simulate", config, "--overwrite")
    done = call("validate", config)
    assert done.returncode == 0, done.stdout + done.stderr
    if name != "laminography":  # whose blur along z leaves no marker to place
        edit(config, "geometry", source_to_axis_mm=160)
        assert call("validate", config).returncode == 1
