"""An automatic integer range holds every voxel, and uses at least half of uint8's grey levels."""

import json
import shutil

import base_scan
import numpy as np
import pytest
from launchers import MPIRUN, launch, needs_mpi
from long_job import await_slices, files_in, start_held
from phantoms import chords_of, even_turn, poses_of, rays_of, scanner
from program import PATH, call, edit, read_stack, report_of, run, write_config, write_scan

GEOMETRY = scanner(even_turn(120), pixel_mm=0.5, axis_offset_px=0, axis_tilt_deg=0, direction="as-given")
VOLUME = {"size": [72, 72, 66], "voxel_mm": 0.25}
BODY = ([0.5, -1, 0.3], 7, 0.03)
# On the centres of voxels, which lie midway between those of the coarse pass.
DENSE, HOLLOW = ([3.125, 2.125, -4.125], 0.15, 4), ([-2.375, 1.125, 5.375], 0.15, -4)


def write_speckled_scan(folder, *specks, **output):
    source, ray = rays_of(poses_of(GEOMETRY), 80, 72)
    balls = [BODY, *specks]
    images = sum(
        value * chords_of(source, ray, center, np.eye(3) / radius) for center, radius, value in balls
    )
    images += np.random.default_rng(5).normal(0, 0.002, images.shape)
    # The hollow speck is brighter than air in the views, as no real sample's is.
    sections = {
        "volume": VOLUME,
        "corrections": {"zingers": False},
        "output": {"path": "out/v.tif", **output},
    }
    return write_scan(folder, images, GEOMETRY, **sections)


def assert_holds(config, kind):
    """Gives the integer run's log."""
    floats = run(config, "--set=output.type=float32", "--overwrite").volume.astype(float)
    done = call(config, f"--set=output.type={kind}", "--overwrite", "--json")
    report, numbers = json.loads(done.stdout), np.iinfo(kind)
    assert (done.returncode, "clipped" in done.stderr) == (0, False), done.stderr
    low, high = report["encoding"]["range"]
    step = (high - low) / (numbers.max - numbers.min)
    values = low + step * (read_stack(report["output"]).astype(float) - numbers.min)
    np.testing.assert_allclose(values, floats, rtol=0, atol=0.51 * step)
    assert np.ptp(floats) > (high - low) / 2
    return done.stderr


@pytest.mark.parametrize(("kind", "speck"), [("uint16", DENSE), ("uint8", HOLLOW), ("int16", DENSE)])
def test_a_speck_that_the_coarse_pass_misses_is_held(kind, speck, folder):
    assert "too narrow" in assert_holds(write_speckled_scan(folder, speck), kind)


def test_an_ordinary_volume_is_computed_once(folder):
    assert "again" not in assert_holds(write_speckled_scan(folder), "uint8")


def test_noise_that_few_views_exaggerate_does_not_waste_the_grey_levels(folder):
    geometry = {**GEOMETRY, "angles_deg": even_turn(2160)}
    images = np.random.default_rng(6).normal(0, 0.01, (2160, 8, 24))
    config = write_scan(folder, images, geometry, volume={"size": [16, 16, 4], "voxel_mm": 0.25})
    assert "too wide" in assert_holds(config, "uint8")


def test_a_given_range_is_kept(folder):
    report = report_of(write_speckled_scan(folder, DENSE, type="uint16", range=[-0.1, 0.1]))
    assert report["encoding"]["range"] == [-0.1, 0.1]
    assert "were clipped" in report["warnings"][0]


@pytest.mark.parametrize(
    "command",
    [[PATH, "--set=compute.slabs=7"], [PATH, "batch"], pytest.param([*MPIRUN, 3, PATH], marks=needs_mpi)],
    ids=["slabs", "batch", "ranks"],
)
def test_the_bits_do_not_depend_on_the_split(command, folder):
    config = write_speckled_scan(folder, DENSE, HOLLOW, type="uint16")
    report_of(config)
    wanted = files_in(folder / "out")
    shutil.rmtree(folder / "out")
    done = launch(*command, config)
    assert done.returncode == 0, done.stderr
    assert files_in(folder / "out") == wanted


def test_a_kill_in_either_run_is_resumed_to_the_same_bits(folder):
    config = write_speckled_scan(folder, DENSE, type="uint16")
    edit(config, "compute", slabs=33)
    report_of(config)
    wanted = files_in(folder / "out")
    for runs in (1, 2):
        process = start_held(VOLUME["size"][2] * (runs - 1) + 8, config, "--overwrite")
        for _ in range(runs):
            next(line for line in process.stderr if line.startswith("plan:"))
        await_slices(config, 8, lambda process=process: process.poll() is None)
        process.kill()
        process.communicate()
        done = call(config, "--resume")
        assert ("resuming an earlier" in done.stderr, "again" in done.stderr) == (True, runs == 1), (
            done.stderr
        )
        assert files_in(folder / "out") == wanted


def test_the_true_volume_is_stored_in_whole_hounsfield_units(folder):
    simulation = {"phantom": "shepp-logan", "detector": [32, 24], "truth": "truth.nrrd"}
    output = {"path": "v.nrrd", "type": "int16", "water_per_mm": 0.05}
    config = write_config(
        folder, projections={"files": "scan.tif"}, geometry=GEOMETRY, simulation=simulation, output=output
    )
    report_of("simulate", config)
    report_of(
        "simulate",
        config,
        "--overwrite",
        "--set=output.type=float32",
        f"--set=simulation.truth={folder}/floats.nrrd",
    )
    assert report_of("info", folder / "truth.nrrd")["type"] == "int16"
    assert report_of("compare", folder / "truth.nrrd", folder / "floats.nrrd")["max"] <= 0.501


@pytest.mark.parametrize(("slices", "is_masked"), [(2, False), (12, True)])
def test_masked_voxels_read_as_air_where_the_volume_has_no_other(slices, is_masked):
    volume = {"size": [16, 16, slices], "voxel_mm": 0.25}
    result = base_scan.middle_slice(
        scanner(range(0, 360, 2)), volume=volume, output={"path": "v.tif", "type": "uint16"}
    )
    low, high = result.report["encoding"]["range"]
    values = low + result.volume * (high - low) / 65535
    assert values[slices // 2].mean() == pytest.approx(base_scan.PER_MM, rel=0.02)
    assert np.abs(values[0]).max() < 1e-6 if is_masked else low > 0
