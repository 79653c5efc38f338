"""Drift and jitter, planted in exact projections of ellipsoids. The saved config gives a run's shifts."""

import json
from pathlib import Path

import numpy as np
import pytest
from launchers import MPIRUN, launch, needs_mpi
from long_job import kill_halfway
from phantoms import chords_of, poses_of, rays_of, relative_rms, scanner
from program import PATH, edit, read_stack, run, write_scan

VIEWS, COLUMNS, ROWS, PIXEL_MM = 90, 80, 56, 0.6
VOLUME = {"size": [64, 64, 48], "voxel_mm": [0.3, 0.3, 0.25]}
TIME = np.linspace(-0.5, 0.5, VIEWS)[:, None]
JITTER_PX = np.random.default_rng(0).normal(0, 1, (VIEWS, 2))
CREEP_MM = TIME * [0.9, 0, 1.2]  # 3 and 4 pixels
TALL_MM = 1000

# Centre, half-axes and attenuation of ellipsoids.
BEADS = [(center, [0.7] * 3, 0.3) for center in [(-6, 0, -3), (5, 1, 3), (0, 6, -2), (1, -5, 2)]]
SAMPLES = {
    "beads": [((0, 0, 0), (9, 8, 7), 0.02), *BEADS],
    "metal": [((0, 0, 0), (9, 7, 7), 0.02), ((4, 1, 0), (1, 1, 1), 2), ((-3, -2, 0.5), (1.3, 1.3, 1.3), 2)],
    "rod": [((0, 0, 0), (8, 8, TALL_MM), 0.04)],
    "sphere": [((5, 2, 3), (2, 2, 2), 0.1)],
    "wide": [((2, 0, 0), (22, 16, 30), 0.01), *BEADS],
}


def write_job(
    folder, sample, shifts_px=None, motion_mm=None, arc=360, photons=40000, is_hardened=False, **keys
):
    """The config leaves the alignment to the run, unless the detector is offset."""
    geometry = scanner(np.arange(VIEWS) * arc / VIEWS, keys.pop("axis_mm", 100), 200, PIXEL_MM, **keys)
    poses = poses_of(geometry)
    if shifts_px is not None:
        poses[:, 1] -= np.einsum("vi,vij->vj", shifts_px, poses[:, 2:])
    if motion_mm is not None:
        poses[:, :2] -= motion_mm[:, None]
    source, ray = rays_of(poses, COLUMNS, ROWS)
    integrals = sum(
        per_mm * chords_of(source, ray, center_mm, np.diag(1 / np.float64(radii_mm)))
        for center_mm, radii_mm, per_mm in SAMPLES[sample]
    )
    light = (np.exp(-1.7 * integrals) + np.exp(-0.3 * integrals)) / 2 if is_hardened else np.exp(-integrals)
    images = -np.log(np.maximum(np.random.default_rng(1).poisson(photons * light), 0.5) / photons)
    Path(folder).mkdir(exist_ok=True)
    return write_scan(folder, images, geometry, volume=VOLUME)


def saved_config(result):
    return json.loads(Path(result.report["output"] + ".config.json").read_text())


def errors_px(result, true_px, arc=360):
    """RMS across and along the axis, without the parts that only move the volume."""
    saved = saved_config(result)
    errors = saved["corrections"]["drift"]["shifts_px"] - true_px
    angles = np.radians(np.arange(VIEWS) * arc / VIEWS)
    terms = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    across = errors[:, 0] + saved["geometry"]["axis_offset_px"]
    across -= terms @ np.linalg.lstsq(terms, across, rcond=None)[0]
    return np.sqrt(np.mean(across**2)), errors[:, 1].std()


@pytest.mark.parametrize(
    ("arc", "photons", "most_px"), [(360, 40000, 0.1), (360, 500, 0.2), (200, 40000, 0.15)]
)
def test_jitter_of_a_pixel_is_removed(tmp_path, arc, photons, most_px, figure):
    result = run(write_job(tmp_path, "beads", JITTER_PX, arc=arc, photons=photons))
    assert figure(max(errors_px(result, JITTER_PX, arc))) < most_px
    assert ("drift", "repaired") in [(found["name"], found["action"]) for found in result.report["findings"]]


def test_a_creeping_sample_comes_out_sharp_at_its_mean_position(tmp_path, figure):
    still = run(write_job(tmp_path / "still", "beads"))
    config = write_job(tmp_path, "beads", motion_mm=CREEP_MM)
    blurred, result = run(config, "--set", "corrections.drift=false"), run(config)
    still_peak, blurred_peak, peak = (np.sort(r.volume, None)[-100:].mean() for r in (still, blurred, result))
    assert figure(blurred_peak / still_peak) < 0.95
    assert figure(peak / still_peak) > 0.98
    assert figure(relative_rms(result.volume, still.volume)) < 0.5 * relative_rms(
        blurred.volume, still.volume
    )
    assert result.report["fit"]["residual"] < blurred.report["fit"]["residual"]


def test_a_rod_is_not_moved_along_its_axis(tmp_path):
    result = run(write_job(tmp_path, "rod", JITTER_PX))
    assert errors_px(result, JITTER_PX)[0] < 0.2
    assert not np.any(np.array(saved_config(result)["corrections"]["drift"]["shifts_px"])[:, 1])


def test_known_shifts_of_the_detector_are_not_counted_twice(tmp_path):
    known_px = np.random.default_rng(2).integers(-3, 4, (VIEWS, 1)) * [1, 0]
    config = write_job(tmp_path, "beads", JITTER_PX - known_px + [1.5, 0])
    edit(config, "geometry", shifts_px=known_px[:, 0].tolist())
    assert max(errors_px(run(config), JITTER_PX + [1.5, 0])) < 0.2


def test_true_corrects_shifts_that_auto_leaves(tmp_path):
    config = write_job(tmp_path, "beads", 0.12 * JITTER_PX)
    assert saved_config(run(config))["corrections"]["drift"] == "auto"
    assert max(errors_px(run(config, "--set", "corrections.drift=true"), 0.12 * JITTER_PX)) < 0.08


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        ("beads", {"photons": 200}),
        ("beads", {"axis_offset_px": 30}),
        ("beads", {"axis_mm": 30}),
        ("beads", {"shifts_px": np.full((VIEWS, 2), [2, 0]), "axis_offset_px": 0}),
        ("metal", {"is_hardened": True, "arc": 200}),
        ("rod", {}),
        ("sphere", {"photons": 200}),
        ("wide", {}),
    ],
)
def test_a_still_sample_keeps_its_bits(tmp_path, sample, options):
    config = write_job(tmp_path, sample, **options)
    assert np.array_equal(run(config).volume, run(config, "--set", "corrections.drift=false").volume)


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    """A scan with drift, black projections and a dying column, and its result."""
    config = write_job(tmp_path_factory.mktemp("repaired"), "beads", 0.5 * JITTER_PX, CREEP_MM)
    light = np.exp(-read_stack(config.parent / "scan.tif"))
    light[[7, 8, 50]] = 0
    light[60:, :, 30:32] = 0
    geometry = json.loads(config.read_text())["geometry"]
    write_scan(
        config.parent, light, geometry, {"values": "transmission"}, volume=VOLUME, compute={"slabs": 48}
    )
    result = run(config)
    saved = saved_config(result)
    assert saved["projections"]["leave_out"] == [[7, 8], [50, 50]]
    assert saved["corrections"]["failed_columns"] == [[30, 31, 60, VIEWS - 1]]
    assert len(saved["corrections"]["drift"]["shifts_px"]) == VIEWS
    return config, result


def test_the_saved_config_repeats_the_repairs(repaired):
    _, result = repaired
    again = run(result.report["output"] + ".config.json", "--overwrite", "--set", "compute.slabs=1")
    assert np.array_equal(again.volume, result.volume)


def test_a_resumed_run_adopts_the_repairs(repaired):
    config, result = repaired
    kill_halfway(config, "--set", "compute.threads=1")
    resumed = run(config, "--resume")
    assert sum(worker["slices"] for worker in resumed.report["workers"]) < VOLUME["size"][2]
    assert np.array_equal(resumed.volume, result.volume)
    assert saved_config(resumed)["corrections"] == saved_config(result)["corrections"]


@needs_mpi
def test_other_ranks_adopt_the_repairs(repaired):
    config, result = repaired
    done = launch(*MPIRUN, 2, PATH, config)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(read_stack(result.report["output"]), result.volume)
