"""A geometry that cannot be right is refused with its likely cause, and one that is merely odd is not."""

import numpy as np
import pytest
from phantoms import even_turn, matrices_of, poses_of, rotation, scanner
from program import reconstruct, refusal, write_scan

pytestmark = pytest.mark.host_only

VIEWS, COLUMNS, ROWS = 360, 128, 4
AIR = np.zeros((VIEWS, ROWS, COLUMNS))
TURN = even_turn(VIEWS)
RADIANS = np.radians(TURN)
PLAIN = scanner(TURN)
POSES = poses_of(PLAIN)
SLICE = {"size": [8, 8, 1]}


def moved(x=0, y=0, z=0):
    """Source and detector together."""
    poses = POSES.copy()
    poses[:, :2] += np.stack(np.broadcast_arrays(x, y, z, TURN)[:3], axis=1)[:, None]
    return {"vectors": poses}


def with_matrices(matrices, pixel_mm=0.5):
    return {"matrices": matrices, "pixel_mm": pixel_mm}


MATRICES = matrices_of(POSES, COLUMNS, ROWS)
GEOMETRIES = {
    "swapped distances": (scanner(TURN, 400, 200), "swapped"),
    "detector before the axis": ({"vectors": POSES * np.c_[[1, -0.5, 1, 1]]}, "swapped"),
    "radians": (scanner(RADIANS), "radians"),
    "radians as a range": ({**PLAIN, "angles_deg": {"range": 6.2832}}, "radians"),
    "radians over two turns": (scanner(2 * RADIANS), "radians"),
    "degrees converted once more": (scanner(np.degrees(TURN)), "taken for radians"),
    "range as the step": ({**PLAIN, "angles_deg": {"step": 360}}, "one angle"),
    "an angle too few": (scanner(TURN[1:]), "359 angles, but there are 360 images"),
    "a pose too few": ({"vectors": POSES[1:]}, "359 poses, but there are 360 images"),
    "axis off the panel": (scanner(TURN, axis_offset_px=70), "off the detector"),
    "axis off the other side": (scanner(TURN, axis_offset_px=-64), "axis_offset_px"),
    "steep helix": (moved(z=TURN / 20), "the greatest pitch"),
    "saddle": (moved(z=10 * np.cos(2 * RADIANS)), "no circle"),
    "ellipse": (moved(x=30 * np.sin(RADIANS)), "distance from the z axis"),
    "circle about another point": (moved(x=20), "about that axis"),
    "circle about y": ({"vectors": poses_of(scanner(TURN + 0.5)) @ rotation(0, 90)}, "another axis"),
    "rows along the axis": ({"vectors": POSES[:, [0, 1, 3, 2]]}, "rotate_deg"),
    "matrices column by column": (with_matrices(MATRICES.transpose(0, 2, 1)), "row by row"),
    "matrices for other pixels": (with_matrices(MATRICES, [0.5, 1]), "pixel_mm"),
    "matrices to the middle": (with_matrices(matrices_of(POSES, 1, 1)), "off the detector"),
}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_geometry_is_refused(name, folder):
    geometry, cause = GEOMETRIES[name]
    assert cause in refusal(write_scan(folder, AIR, geometry, volume=SLICE))


SECTIONS = {
    "volume reaches the source": ({"volume": {"size": [96, 96, 1], "voxel_mm": 4}}, "the source is only 200"),
    "voxels in micrometres": ({"volume": {"size": [96, 96, 96], "voxel_mm": 250}}, "in mm"),
    "volume out of sight": ({"volume": {**SLICE, "center_mm": [0, 0, 30]}}, "no voxel lies in the field"),
    "axis cropped away": ({"projections": {"crop": [70, 0, 0, 0]}}, "projections.crop"),
    "nothing left": ({"projections": {"bin": 5}}, "projections.bin"),
    "another count": ({"projections": {"count": 361}}, "361"),
}


@pytest.mark.parametrize("name", SECTIONS)
def test_config_is_refused(name, folder):
    sections, cause = SECTIONS[name]
    assert cause in refusal(write_scan(folder, AIR, PLAIN, **sections))


WARNINGS = {
    "volume far too large": (
        scanner(TURN, pixel_mm=0.005),
        {"size": [97, 97, 1], "voxel_mm": 0.25},
        "far larger",
    ),
    "hardly any overlap": (scanner(TURN, axis_offset_px=62.3), SLICE, "from the detector's edge"),
    "overlap lost to a tilt": (
        scanner(TURN, axis_offset_px=59.9, axis_tilt_deg=30),
        SLICE,
        "from the detector's edge",
    ),
    "pixels in micrometres": (scanner(TURN, pixel_mm=500), {}, "geometry.pixel_mm"),
}


@pytest.mark.parametrize("name", WARNINGS)
def test_warning(name):
    geometry, volume, text = WARNINGS[name]
    assert text in reconstruct(AIR, geometry, volume=volume).warnings


ORDINARY = {
    "detector on the axis": scanner(TURN, 200, 200),
    "ten turns": scanner(10 * TURN + TURN / 360),
    "golden angle": scanner(137.5 * TURN),
    "far from zero": scanner(TURN - 36000),
    "encoder noise": scanner(TURN + np.random.default_rng(0).normal(0, 0.02, VIEWS)),
    "raised orbit": moved(z=0.2),
    "thermal drift": moved(z=TURN / 2000),
    "origin beside the axis": moved(x=2, y=-1),
    "rounded matrices": with_matrices(np.float32(MATRICES)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_geometry_passes_in_silence(name):
    result = reconstruct(AIR, ORDINARY[name], volume=SLICE)
    assert result.scan.startswith("full turn")
    assert not result.warnings
