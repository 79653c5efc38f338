"""`fdkrecon simulate` against chords that numpy finds by solving each ray's quadratic."""

import numpy as np
import pytest
import tifffile
from phantoms import chords_of, even_turn, poses_of, positions_of, rays_of, relative_rms, rotation, scanner
from program import call, run, write_config

pytestmark = pytest.mark.host_only

VIEWS, COLUMNS, ROWS = 20, 61, 46
SKEW = {
    "axis_offset_px": 2.3,
    "row_offset_px": -3.6,
    "axis_tilt_deg": 6,
    "detector_yaw_deg": -7,
    "detector_pitch_deg": 9,
}
GEOMETRY = scanner(even_turn(VIEWS, 13), pixel_mm=[1, 1.3], direction="reversed", **SKEW)
ELLIPSOIDS = [
    {"center_mm": [1, -2, 0.5], "radii_mm": [11, 6, 8], "turn_deg": 25, "attenuation_per_mm": 0.04},
    {"center_mm": [5, 0, 3], "radii_mm": [1.5, 3, 2], "turn_deg": -70, "attenuation_per_mm": -0.03},
    {"center_mm": [-6, 7, -4], "radii_mm": 2, "turn_deg": 0, "attenuation_per_mm": 0.1},
]


def line_integrals():
    source, ray = rays_of(poses_of(GEOMETRY), COLUMNS, ROWS)
    total = 0
    for part in ELLIPSOIDS:
        to_ball = (rotation(2, part["turn_deg"]) / part["radii_mm"]).T
        total = total + part["attenuation_per_mm"] * chords_of(source, ray, part["center_mm"], to_ball)
    return total


def simulate(folder, projections, geometry=GEOMETRY, **keys):
    simulation = {"detector": [COLUMNS, ROWS], "phantom": ELLIPSOIDS, **keys}
    config = write_config(folder, projections=projections, geometry=geometry, simulation=simulation)
    done = call("simulate", config, "--overwrite")
    assert done.returncode == 0, done.stderr
    return config


def read_all(folder, pattern):
    return np.array([tifffile.imread(path) for path in sorted(folder.glob(pattern))])


def test_line_integrals(folder, figure):
    simulate(folder, {"files": "scan.tif", "values": "attenuation"})
    assert figure(relative_rms(tifffile.imread(folder / "scan.tif"), line_integrals())) < 1e-6


def test_poses_from_a_file_and_turned_storage(folder):
    np.savetxt(folder / "poses.txt", poses_of(GEOMETRY).reshape(-1, 12))
    projections = {"files": "scan.tif", "values": "transmission", "rotate_deg": 90, "flip_columns": True}
    simulate(folder, projections, {"vectors": "poses.txt"})
    shown = np.rot90(tifffile.imread(folder / "scan.tif"), axes=(1, 2))[..., ::-1]
    assert relative_rms(-np.log(shown), line_integrals()) < 1e-6


def test_counts_with_flats_and_darks(folder, figure):
    simulate(folder, {"files": "raw/p_*.tif", "flats": "raw/flat_*.tif", "darks": "raw/dark_*.tif"})
    counts, flats, darks = (read_all(folder, f"raw/{name}_*.tif") for name in ("p", "flat", "dark"))
    assert counts.dtype == flats.dtype == darks.dtype == np.uint16
    flat, dark = flats.mean(axis=0), darks.mean(axis=0)
    assert figure(np.abs(counts - (dark + (flat - dark) * np.exp(-line_integrals()))).max()) < 0.52


@pytest.mark.parametrize("photons", [20, 5000])
def test_noise_is_poisson_and_follows_the_seed(photons, folder):
    def counted(seed):
        simulate(folder, {"files": "scan.tif", "values": "transmission"}, photons=photons, seed=seed)
        return photons * tifffile.imread(folder / "scan.tif")

    counts, mean = counted(1), photons * np.exp(-line_integrals())
    scores = (counts - mean) / np.sqrt(mean)
    assert abs(scores.mean()) < 0.02
    assert scores.std() == pytest.approx(1, abs=0.02)
    for axis in range(3):
        assert abs(np.mean(scores * np.roll(scores, 1, axis))) < 0.02
    assert np.array_equal(counted(1), counts)
    assert not np.array_equal(counted(2), counts)


def test_shepp_logan_has_a_brain_a_fifth_as_dense_as_its_skull(folder):
    geometry = scanner(even_turn(120), pixel_mm=0.5)
    projections = {"files": "scan.tif", "flats": "flats.tif", "darks": "darks.tif"}
    config = simulate(folder, projections, geometry, phantom="shepp-logan", detector=[128, 8])
    result = run(config)
    brain = np.linalg.norm(positions_of(result.report["volume"]) - [0, -7.5, 0], axis=-1) < 0.8
    assert not result.warnings
    assert result.volume[brain].mean() == pytest.approx(0.2 * 0.3, rel=0.01)
