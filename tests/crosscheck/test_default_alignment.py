"""docs/alignment.md: with no alignment keys, a run gives the volume of the true geometry."""

import json

import numpy as np
import pytest
from phantoms import Ball, blobs, chords_of, even_turn, poses_of, project, rays_of, relative_rms, scanner
from program import reconstruct, run, save_stack, write_config, write_scan

COLUMNS, ROWS, AIR = 80, 56, 40000
SAMPLE = [Ball((0, 0, 0), 8, 0.02), Ball((5, 1, 2), 1.5, 0.05), Ball((-2, -5, -3), 1.2, 0.06), *blobs(8)]
VOLUME = {"size": [56, 56, 12], "voxel_mm": [0.3, 0.3, 0.6], "center_mm": [0, 0, 0]}
DEFAULTS = {"axis_offset_px": 0, "axis_tilt_deg": 0, "direction": "as-given"}
SCANS = {
    "full turn": scanner(even_turn(120), 80, 160, 0.6),
    "short scan": scanner(np.arange(0, 220, 2), 80, 160, 0.6),
    "parallel half turn": scanner(np.arange(0, 180, 1.5), 1e5, 1e5, 0.3),
}


def volumes_of(scan, true_keys, sample=SAMPLE):
    """The volumes without alignment keys and with the true ones."""
    true = SCANS[scan] | DEFAULTS | true_keys
    images = project(sample, poses_of(true), COLUMNS, ROWS)
    images += np.random.default_rng(1).normal(0, 0.005, images.shape)
    return [reconstruct(images, geometry, volume=VOLUME).volume for geometry in (SCANS[scan], true)]


@pytest.mark.sampled("scan")
@pytest.mark.parametrize("sample", [SAMPLE, SAMPLE[:1]], ids=["uneven", "round"])
@pytest.mark.parametrize("scan", SCANS)
def test_a_faultless_scan_keeps_its_bits(scan, sample):
    assert np.array_equal(*volumes_of(scan, {}, sample))


@pytest.mark.parametrize("scan", SCANS)
def test_a_misaligned_scan_gives_the_true_geometrys_volume(scan, figure):
    true_keys = {"axis_offset_px": 4, "axis_tilt_deg": -1.5}
    if "parallel" not in scan:
        true_keys["direction"] = "reversed"
    assert figure(relative_rms(*volumes_of(scan, true_keys))) < 0.02


@pytest.mark.parametrize("last_deg", [187.2, 188.8])
def test_an_arc_that_is_a_half_turn_only_at_coarse_steps_is_aligned(folder, last_deg):
    geometry = scanner(np.arange(0, last_deg + 0.1, 0.8), 80, 160, 0.3)
    images = project(SAMPLE, poses_of(geometry | {"axis_offset_px": 4}), 150, 40)
    run_of(folder, np.random.default_rng(1).poisson(AIR * np.exp(-images)).astype(np.uint16), geometry)
    assert offset_used(folder) == pytest.approx(4, abs=0.1)


def counts_of(rods, parts, offset_px):
    """A full turn of upright rods on the axis, as (radius, attenuation), and of other parts."""
    poses = poses_of(SCANS["full turn"] | {"axis_offset_px": offset_px})
    source, ray = rays_of(poses[:1], COLUMNS, ROWS)
    integrals = project(parts, poses, COLUMNS, ROWS) + sum(
        per_mm * chords_of(source, ray, (0, 0, 0), np.diag([1 / radius_mm, 1 / radius_mm, 1e-3]))
        for radius_mm, per_mm in rods
    )
    return np.random.default_rng(1).poisson(AIR * np.exp(-integrals)).astype(np.uint16)


def run_of(folder, counts, keys, **corrections):
    save_stack(folder / "scan.tif", counts)
    sections = {"geometry": SCANS["full turn"] | keys, "volume": VOLUME, "corrections": corrections}
    return run(
        write_config(folder, projections={"files": "scan.tif", "flats": AIR}, **sections), "--overwrite"
    )


def offset_used(folder):
    return json.loads((folder / "volume.tif.config.json").read_text())["geometry"]["axis_offset_px"]


@pytest.mark.sampled("offset_px")
@pytest.mark.parametrize("gain_scatter", [0, 0.01])
@pytest.mark.parametrize("offset_px", [-7.3, -5.7, 0])
def test_ring_removal_does_not_hide_the_axis_of_round_layers(folder, offset_px, gain_scatter, figure):
    layers = [
        (radius + wall, 0.03 if wall else -0.03) for radius in np.arange(1.2, 7.5, 0.9) for wall in (0, 0.3)
    ]
    gains = np.random.default_rng(2).normal(1, gain_scatter, COLUMNS)
    counts = (counts_of([(8, 0.03), *layers], [], offset_px) * gains).astype(np.uint16)
    wanted = run_of(folder, counts, DEFAULTS | {"axis_offset_px": offset_px}, rings=True).volume
    assert figure(relative_rms(run_of(folder, counts, {}, rings=True).volume, wanted)) <= (
        0.05 if offset_px else 0
    )


@pytest.mark.parametrize("offset_px", [0, 0.3, -0.5, 0.7])
def test_an_opaque_pin_does_not_hide_the_rest_of_the_sample(folder, offset_px):
    run_of(folder, counts_of([(1.2, 12)], [Ball((0, 0, 0), 12, 0.04), *SAMPLE[1:3]], offset_px), {})
    assert offset_used(folder) == pytest.approx(offset_px, abs=0.03 if offset_px else 0)


@pytest.mark.parametrize(
    ("rods", "parts"),
    [([], SAMPLE), ([(8, 0.003)], []), ([(14, 0.04)], [])],
    ids=["uneven", "faint rod", "wide rod"],
)
def test_a_dead_band_is_not_taken_for_a_pin_on_the_axis(folder, rods, parts):
    counts = counts_of(rods, parts, 0)
    counts[..., 40:52] = 0
    run_of(folder, counts, {}, bad_pixels=False)
    assert offset_used(folder) == 0


def test_a_short_scan_of_a_sample_near_the_axis_shows_its_direction(folder):
    geometry = scanner(np.linspace(0, 200, 110, endpoint=False), 100, 200, 0.5)
    poses = poses_of(geometry | {"direction": "reversed"})
    source, ray = rays_of(poses, 96, 64)
    pin = 0.3 * chords_of(source, ray, (1.88, 0, -12), np.diag([1 / 1.5, 1 / 1.5, 1 / 12]))
    light = np.exp(-pin - project([Ball((0, 0, 2), 4, 0.04)], poses, 96, 64))
    images = -np.log(np.random.default_rng(1).poisson(15000 * light) / 15000)
    run(write_scan(folder, images, geometry, volume=VOLUME))
    assert json.loads((folder / "volume.tif.config.json").read_text())["geometry"]["direction"] == "reversed"


def test_a_weak_column_near_the_axis_is_filled_once_that_is_confirmed(folder):
    counts = counts_of([], SAMPLE, 0)
    counts[..., COLUMNS // 2 + 9] //= 5
    assert np.array_equal(run_of(folder, counts, {}).volume, run_of(folder, counts, DEFAULTS).volume)
