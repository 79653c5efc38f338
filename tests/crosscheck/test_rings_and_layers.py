"""Layers that are round about the axis stand still in the views, as faulty columns do, and must stay."""

import numpy as np
import pytest
from phantoms import chords_of, even_turn, poses_of, rays_of, relative_rms, scanner
from program import run, save_stack, write_config

COLUMNS, ROWS, VIEWS, AIR = 128, 32, 48, 40000
VOXEL_MM, SIDE, TALL_MM = 0.25, 112, 1000


def battery(radius_mm=12, pitch_mm=1.5, layer_mm=0.5):
    """Nested cylinders: the radius of each, and the attenuation that it adds."""
    inner = np.arange(2, radius_mm - 1, pitch_mm)
    return [(radius_mm, 0.03), *((r + layer_mm, 0.03) for r in inner), *((r, -0.03) for r in inner)]


def light_of(cylinders, geometry, off_axis_mm=0, half_height=None):
    if off_axis_mm == 0:
        geometry = {**geometry, "angles_deg": [0]}
    source, ray = rays_of(poses_of(geometry), COLUMNS, ROWS)
    integrals = 0
    for radius, per_mm in cylinders:
        radii = [radius, radius, half_height * radius if half_height else TALL_MM]
        integrals += per_mm * chords_of(
            source, ray, (off_axis_mm, 0, 0), np.diag(np.reciprocal(np.float64(radii)))
        )
    return np.broadcast_to(np.exp(-integrals), (VIEWS, ROWS, COLUMNS))


def slice_of(folder, light, geometry, rings, gains=1):
    save_stack(folder / "views.tif", np.uint16(gains * np.random.default_rng(1).poisson(AIR * light)))
    config = write_config(
        folder,
        projections={"files": "views.tif", "flats": AIR},
        geometry=geometry,
        volume={"size": [SIDE, SIDE, 1], "voxel_mm": VOXEL_MM},
        corrections={"rings": rings},
        output={"path": "volume.tif", "overwrite": True},
    )
    return run(config).volume.reshape(SIDE, SIDE)


def contrast_of(image, cylinders, off_axis_mm=0):
    """The factor on the true inner structure that fits the image best, inside the outermost cylinder."""
    places = (np.arange(SIDE) - (SIDE - 1) / 2) * VOXEL_MM
    radii = np.hypot(places - off_axis_mm, places[:, None])
    truth = sum(per_mm * (radii < radius) for radius, per_mm in cylinders[1:])
    inside = radii < min(cylinders[0][0], 14) - 0.5
    return np.polyfit(truth[inside], image[inside], 1)[0]


# Cylinders, changes to the geometry, and how far off the axis the sample stands.
SCANS = {
    "battery": (battery(), {}, 0),
    "axis between two pixels": (battery(), {"axis_offset_px": 1.25}, 0),
    "thin layers": (battery(12, 0.8, 0.35), {"axis_offset_px": -2.2}, 0),
    "truncated": (battery(20), {}, 0),
    "offset detector": (battery(22), {"axis_offset_px": 40.3}, 0),
    "tilted axis": (battery(), {"axis_tilt_deg": 2}, 0),
    "near the axis": (battery(), {}, 0.1),
    "near the axis, short scan": (battery(), {"angles_deg": list(np.linspace(0, 210, VIEWS))}, 0.2),
    "tubes": (
        [(12, 0.01), (9, 0.05), (8.6, -0.05), (5, 0.05), (4.7, -0.05), (2.5, 0.1), (2.25, -0.1)],
        {},
        0,
    ),
    "wire": ([(12, 0.02), (0.35, 0.3)], {"axis_offset_px": 0.4}, 0),
}


@pytest.mark.host_only
@pytest.mark.parametrize("scan", SCANS)
def test_layers_keep_their_contrast(scan, tmp_path, figure):
    cylinders, keys, off_axis_mm = SCANS[scan]
    geometry = {
        **scanner(even_turn(VIEWS), axis_offset_px=3.3, axis_tilt_deg=0, direction="as-given"),
        **keys,
    }
    light = light_of(cylinders, geometry, off_axis_mm)
    plain, corrected = (slice_of(tmp_path, light, geometry, rings) for rings in (False, True))
    contrasts = [contrast_of(image, cylinders, off_axis_mm) for image in (plain, corrected)]
    # The pixels blur layers that are two of them thick.
    assert contrasts[0] > 0.5
    assert figure(abs(contrasts[1] / contrasts[0] - 1), "contrast") < 0.01
    assert figure(relative_rms(corrected, plain)) < 0.01


@pytest.mark.host_only
def test_an_axis_that_is_found_serves_as_well(tmp_path):
    geometry = scanner(even_turn(VIEWS), axis_offset_px=6.3)
    light = light_of(battery(), geometry)
    sought = {**geometry, "axis_offset_px": "auto"}
    plain, corrected = (slice_of(tmp_path, light, sought, rings) for rings in (False, True))
    assert contrast_of(corrected, battery()) == pytest.approx(contrast_of(plain, battery()), rel=0.01)
    assert contrast_of(plain, battery()) > 0.5


@pytest.mark.host_only
@pytest.mark.parametrize("fault", ["a few columns", "every column"])
@pytest.mark.parametrize(
    ("half_height", "most_left"), [(0.2, 0.2), (None, 1.02)], ids=["air above", "no air"]
)
def test_rings_on_layers(fault, half_height, most_left, tmp_path, figure):
    """Without rows of air, faults that are fainter than the layers stay, but must not cost the layers."""
    geometry = scanner(even_turn(VIEWS), axis_offset_px=3.3, axis_tilt_deg=0, direction="as-given")
    light = light_of(battery(), geometry, half_height=half_height)
    gains = np.random.default_rng(2).normal(1, 0.015, COLUMNS)
    if fault == "a few columns":
        gains = np.where(np.isin(np.arange(COLUMNS), [31, 50, 75, 90]), 0.96, 1)
    wanted = slice_of(tmp_path, light, geometry, False)
    before, after = (
        relative_rms(slice_of(tmp_path, light, geometry, rings, gains), wanted) for rings in (False, True)
    )
    assert figure(after / before) < most_left
