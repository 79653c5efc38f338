"""Repairs that a config lists give the volume of a scan that was repaired beforehand, with numpy."""

import numpy as np
import pytest
from phantoms import ALIGNED, blobs, even_turn, poses_of, project, relative_rms, scanner
from program import ROUNDING, reconstruct, refusal, run, save_stack, write_config, write_scan

VIEWS, COLUMNS, ROWS = 60, 48, 32
ANGLES = even_turn(VIEWS)
GEOMETRY = scanner(ANGLES, pixel_mm=1.2, **ALIGNED)
VOLUME = {"size": [40, 40, 20], "voxel_mm": 0.6}
IMAGES = 4 * project(blobs(12), poses_of(GEOMETRY), COLUMNS, ROWS)


@pytest.mark.parametrize(
    ("ranges", "every", "kind"), [([[0, 0], [20, 21]], 1, "full turn"), ([[8, 8], [42, 59]], 2, "short scan")]
)
def test_projections_left_out_are_as_if_never_taken(ranges, every, kind):
    is_kept = np.arange(VIEWS) % every == 0
    for first, last in ranges:
        is_kept[first : last + 1] = False
    settings = {"volume": VOLUME, "output": {"path": "volume.tif", "type": "uint16"}}
    spoiled = np.where(is_kept[:, None, None], IMAGES, np.nan)
    result = reconstruct(spoiled, GEOMETRY, projections={"leave_out": ranges, "every": every}, **settings)
    wanted = reconstruct(IMAGES[is_kept], {**GEOMETRY, "angles_deg": ANGLES[is_kept]}, **settings)
    assert np.array_equal(result.volume, wanted.volume)
    assert kind in str(result.report)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_failed_lines_are_interpolated_after_the_flat_field(tmp_path, dtype):
    flat = np.random.default_rng(0).uniform(45000, 55000, (ROWS, COLUMNS))
    filled = IMAGES.copy()
    filled[10:31, 15:17] = np.einsum("ij,vjc->vic", [[2 / 3, 1 / 3], [1 / 3, 2 / 3]], filled[10:31, [14, 17]])
    filled[25:, :, 20] = filled[25:, :, [19, 21]].mean(axis=2)
    filled[25:, :, -1] = filled[25:, :, -2]
    counts = np.round(100 + flat * np.exp(-IMAGES))
    counts[10:31, 15:17] = 65535
    counts[25:, :, [20, -1]] = 0
    save_stack(tmp_path / "counts.tif", counts.astype(dtype))
    save_stack(tmp_path / "flat.tif", np.float32(100 + flat))
    crop = [2, 3, 0, 0]
    config = write_config(
        tmp_path,
        projections={"files": "counts.tif", "flats": "flat.tif", "darks": 100, "crop": crop},
        corrections={
            "failed_rows": [[15, 15, 10, 30], [16, 16, 10, 30]],
            "failed_columns": [[20, 20, 25, 59], [47, 47, 25, 59]],
        },
        geometry=GEOMETRY,
        volume=VOLUME,
    )
    result = run(config)
    wanted = reconstruct(filled, GEOMETRY, projections={"crop": crop}, volume=VOLUME)
    assert relative_rms(result.volume, wanted.volume) < 3 * ROUNDING
    assert np.array_equal(run(config, "--set", "compute.slabs=20").volume, result.volume)


def test_listed_shifts_are_those_of_the_detector_the_other_way():
    shifts_px = np.random.default_rng(0).normal(0, 1, (VIEWS, 2))
    poses = poses_of(GEOMETRY)
    poses[:, 1] -= np.einsum("vi,vij->vj", shifts_px, poses[:, 2:])
    images = project(blobs(12), poses, COLUMNS, ROWS)
    settings = {"volume": VOLUME, "projections": {"bin": 2, "every": 2}}
    result = reconstruct(images, GEOMETRY, corrections={"drift": {"shifts_px": shifts_px}}, **settings)
    wanted = reconstruct(images, {"vectors": poses}, corrections={"drift": False}, **settings)
    assert relative_rms(result.volume, wanted.volume) < ROUNDING


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("projections.leave_out=[[3,60]]", "projections.leave_out[0] is [3, 60]"),
        ("projections.leave_out=[[0,59]]", "leaves no projection"),
        ("projections.leave_out=[[1.5,2]]", "whole numbers"),
        ("corrections.failed_columns=[[48,48,0,9]]", "a last column from 0 to 47"),
        ("corrections.failed_rows=[[3,3,9,0]]", "corrections.failed_rows[0]"),
        ("corrections.drift.shifts_px=[[1,0]]", "it gives 1 shifts, but there are 60 images"),
    ],
)
def test_repairs_that_do_not_suit_the_scan_are_refused(tmp_path, setting, cause):
    assert cause in refusal(write_scan(tmp_path, IMAGES, GEOMETRY), "--set", setting)
