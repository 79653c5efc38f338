"""Rotating, flipping, cropping, binning and thinning equal the same done in numpy, with poses to match."""

import numpy as np
import pytest
from phantoms import matrices_of, poses_of, relative_rms
from program import ROUNDING, reconstruct, run, save_stack, write_config
from small_scan import COLUMNS, GEOMETRY, INTEGRALS, ROWS, TRANSMISSION, VOLUME, difference_of

SKEW_GEOMETRY = {**GEOMETRY, "axis_tilt_deg": 3, "detector_yaw_deg": 4, "detector_pitch_deg": -5}


def as_stored(images, rotate_deg=0, flip_columns=False, flip_rows=False, **_):
    flipped = images[..., :: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    return np.rot90(flipped, -rotate_deg // 90, axes=(-2, -1))


def reduced(images, poses, crop=(0, 0, 0, 0), bin=1, every=1, **_):
    """Pixels that do not fill a bin are dropped at the right and the bottom."""
    left, top, right, bottom = crop
    columns, rows = (COLUMNS - left - right) // bin, (ROWS - top - bottom) // bin
    kept = images[::every, top : top + rows * bin, left : left + columns * bin]
    source, middle, column, row = poses[::every].transpose(1, 0, 2)
    across, down = left + (columns * bin - COLUMNS) / 2, top + (rows * bin - ROWS) / 2
    poses = np.stack([source, middle + across * column + down * row, bin * column, bin * row], axis=1)
    return kept.reshape(-1, rows, bin, columns, bin).mean(axis=(2, 4)), poses


@pytest.mark.parametrize("rotate_deg", [0, 90, 180, 270])
@pytest.mark.parametrize(
    "flips", [(), ("flip_columns",), ("flip_rows",), ("flip_columns", "flip_rows")], ids="+".join
)
def test_rotation_and_flips(rotate_deg, flips, figure):
    keys = {"rotate_deg": rotate_deg, **dict.fromkeys(flips, True)}
    result = reconstruct(as_stored(INTEGRALS, **keys), GEOMETRY, projections=keys, volume=VOLUME)
    assert figure(difference_of(result)) == 0


EVERYTHING = {"rotate_deg": 270, "flip_rows": True, "crop": [3, 2, 0, 5], "bin": 2, "every": 2}
REDUCTIONS = {
    "crop": {"crop": [1, 4, 3, 0]},
    "crop to an offset detector": {"crop": [18, 0, 0, 0]},
    "bin 2": {"bin": 2},
    "bin 3, with pixels left over": {"bin": 3},
    "every 3": {"every": 3},
    "every 5, with views left over": {"every": 5},
    "everything": EVERYTHING,
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_geometry_follows(name, figure):
    keys = REDUCTIONS[name]
    geometry = {**SKEW_GEOMETRY, "angles_deg": {"range": 360}}
    result = reconstruct(as_stored(INTEGRALS, **keys), geometry, projections=keys, volume=VOLUME)
    images, poses = reduced(INTEGRALS, poses_of(SKEW_GEOMETRY), **keys)
    assert (
        figure(relative_rms(result.volume, reconstruct(images, {"vectors": poses}, volume=VOLUME).volume))
        <= ROUNDING
    )


@pytest.mark.parametrize("form", ["vectors", "matrices"])
def test_poses_describe_the_whole_turned_image(form, figure):
    poses, images = poses_of(SKEW_GEOMETRY), as_stored(INTEGRALS, **EVERYTHING)
    geometry = {
        "vectors": {"vectors": poses},
        "matrices": {"matrices": matrices_of(poses, COLUMNS, ROWS), "pixel_mm": GEOMETRY["pixel_mm"]},
    }[form]
    got, wanted = (
        reconstruct(images, given, projections=EVERYTHING, volume=VOLUME).volume
        for given in (geometry, SKEW_GEOMETRY)
    )
    assert figure(relative_rms(got, wanted)) <= ROUNDING


@pytest.mark.parametrize("flip", ["flip_columns", "flip_rows"])
def test_poses_may_hold_the_flip(flip, figure):
    poses = poses_of(GEOMETRY)
    poses[:, 2 if flip == "flip_columns" else 3] *= -1
    result = reconstruct(as_stored(INTEGRALS, **{flip: True}), {"vectors": poses}, volume=VOLUME)
    assert figure(difference_of(result)) <= ROUNDING


def test_flats_and_darks_follow_and_counts_are_binned_before_the_logarithm(folder, figure):
    random = np.random.default_rng(0)
    flat, dark = (
        random.integers(30000, 50000, (1, ROWS, COLUMNS)),
        random.integers(0, 900, (1, ROWS, COLUMNS)),
    )
    counts = np.round(dark + (flat - dark) * TRANSMISSION)
    for name, images in [("flat", flat), ("dark", dark), ("scan", counts)]:
        save_stack(folder / f"{name}.tif", as_stored(np.uint16(images), **EVERYTHING))
    projections = {"files": "scan.tif", "flats": "flat.tif", "darks": "dark.tif", **EVERYTHING}
    result = run(write_config(folder, projections=projections, geometry=GEOMETRY, volume=VOLUME))

    signal, poses = reduced(counts - dark, poses_of(GEOMETRY), **EVERYTHING)
    air, _ = reduced(flat - dark, poses_of(GEOMETRY), **EVERYTHING)
    wanted = reconstruct(-np.log(signal / air), {"vectors": poses}, volume=VOLUME)
    assert figure(relative_rms(result.volume, wanted.volume)) <= ROUNDING


def test_one_slice_reads_few_rows(figure):
    whole = reconstruct(INTEGRALS, GEOMETRY, volume=VOLUME)
    volume = {**VOLUME, "size": [21, 21, 1], "center_mm": [0, 0, 2]}
    # Zingers are sought in six more rows to each side, which is much on so small a detector.
    alone = reconstruct(INTEGRALS, GEOMETRY, volume=volume, corrections={"zingers": False})
    assert whole.report["bytes_read"] - alone.report["bytes_read"] >= INTEGRALS[:, 10:].nbytes / 2
    assert figure(relative_rms(alone.volume[0], whole.volume[7])) <= ROUNDING
