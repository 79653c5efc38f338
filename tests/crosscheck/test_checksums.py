"""Whole runs keep their bits from one commit to the next: calibration, alignment, kernels and encoding.

The checksums are in tests/checksums/. Where FDK_RECORD_CHECKSUMS names a folder, they are appended there.
"""

import hashlib
import os
import platform
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest
from phantoms import ALIGNED, Ball, even_turn, poses_of, project, scanner
from program import DEVICE, call, run, save_stack, write_config

COLUMNS, ROWS = 96, 40
DARK, FLAT = 100, 30100
PARTS = [Ball((0.5, -0.3, 0), 8, 0.04), Ball((4, 2, 1), 1.5, 0.1), Ball((-1, -4, -2), 1, 0.2)]
TURN = even_turn(96)


def add_detector_faults(views, random):
    views[:, 11, 30] = 0
    views[:, :, 57] *= 0.97
    views[random.randint(0, 96, 200), random.randint(0, ROWS, 200), random.randint(0, COLUMNS, 200)] = 64000


def fade_source(views, _):
    views[:] = DARK + (views - DARK) * np.linspace(1, 0.85, len(views))[:, None, None]


MISALIGNED = {"axis_offset_px": 2.3, "axis_tilt_deg": 0.8, "direction": "reversed"}
ALL_CORRECTIONS = {"zingers": True, "rings": True, "flux": True, "beam_hardening": [1, 0.1]}

# For each: the true geometry's keys, what is done to the views, and the config's sections.
CASES = {
    "defaults": ({}, None, {}),
    "cone correction": ({}, None, {"corrections": {"cone": True}}),
    "helix": ({"angles_deg": list(2 * TURN), "feed_mm_per_turn": 9}, None, {}),
    "stack": ({"angles_deg": list(2 * TURN), "heights_mm": [-3] * 48 + [3] * 48}, None, {}),
    "found alignment": (MISALIGNED, None, {"geometry": scanner(TURN)}),
    "found alignment and rings": (
        MISALIGNED,
        add_detector_faults,
        {"geometry": scanner(TURN), "corrections": {"rings": True}},
    ),
    "near symmetry": ({"axis_tilt_deg": 0.4, "row_offset_px": 1.3}, None, {"compute": {"symmetry": "near"}}),
    "one lane": ({}, None, {"compute": {"lanes": 1}}),
    "one lane in slabs": ({}, None, {"compute": {"lanes": 2, "slabs": 5}}),
    "short scan": ({"angles_deg": list(np.arange(70) * 3.0)}, None, {}),
    "offset detector": ({"axis_offset_px": 30}, None, {}),
    "truncated": ({"pixel_mm": 0.28}, None, {}),
    "tilted detector": ({"detector_yaw_deg": 2, "detector_pitch_deg": -1.5}, None, {}),
    "detector faults": ({}, add_detector_faults, {}),
    "fading source": ({}, fade_source, {}),
    "all corrections": ({}, add_detector_faults, {"corrections": ALL_CORRECTIONS}),
    "no flats": ({}, None, {"projections": {"flats": "auto", "darks": DARK}}),
    "binned and cropped": (
        {},
        add_detector_faults,
        {"projections": {"bin": 2, "crop": [2, 1, 0, 3], "every": 2}},
    ),
    "turned images": ({}, None, {"projections": {"rotate_deg": 180, "flip_columns": True}}),
    "large voxels": ({}, None, {"volume": {"voxel_mm": [0.9, 0.6, 0.7]}, "filter": {"window": "hann"}}),
    "region": (
        {},
        None,
        {"volume": {"size": [31, 20, 9], "voxel_mm": 0.2, "center_mm": [3, 1, 1], "mask": False}},
    ),
    "automatic range": ({}, None, {"output": {"type": "uint16"}}),
    "hounsfield units": ({}, None, {"output": {"type": "int16", "water_per_mm": 0.04}}),
}


@lru_cache
def list_name():
    """Other processors and GPUs round differently."""
    details = call("devices").stdout
    if platform.machine() != "x86_64" or (DEVICE == "gpu" and "capability 9.0" not in details):
        pytest.skip("there are checksums only for x86-64 and compute capability 9.0")
    return f"runs-{DEVICE}.txt"


@pytest.mark.parametrize("name", CASES)
def test_a_run_keeps_its_bits(name, folder, monkeypatch):
    monkeypatch.setenv("FDKRECON_CPU", "plain")
    listed = Path(__file__).parents[1] / "checksums" / list_name()
    keys, spoil, sections = CASES[name]
    geometry = {**scanner(TURN, **ALIGNED), **keys}
    # Unlike default_rng(), RandomState keeps its numbers across versions of numpy.
    random = np.random.RandomState(5)
    gain = 1 + 0.02 * random.standard_normal((ROWS, COLUMNS))
    light = np.exp(-np.round(np.float64(project(PARTS, poses_of(geometry), COLUMNS, ROWS)), 3))
    views = DARK + (FLAT - DARK) * light * (1 + 0.003 * random.standard_normal(light.shape))
    projections = {
        "files": "views.tif",
        "flats": "flat.tif",
        "darks": DARK,
        **sections.get("projections", {}),
    }
    if projections["flats"] != "auto":
        views = DARK + (views - DARK) * gain
    if spoil:
        spoil(views, random)
    save_stack(folder / "views.tif", np.round(views).astype(np.uint16))
    save_stack(folder / "flat.tif", np.round(DARK + (FLAT - DARK) * gain).astype(np.uint16))
    output = {"path": "volume.tif", "report": False, **sections.get("output", {})}
    corrections = {"cone": False, **sections.get("corrections", {})}
    fixed = {"projections": projections, "corrections": corrections, "output": output}
    config = write_config(folder, **{"geometry": geometry, **sections, **fixed})

    volume = run(config).volume
    assert len(np.unique(volume)) > 500
    line = f"{hashlib.sha256(volume.tobytes()).hexdigest()[:16]} {name}\n"
    if record_folder := os.environ.get("FDK_RECORD_CHECKSUMS"):
        with open(Path(record_folder, listed.name), "a") as file:
            file.write(line)
    else:
        assert line in listed.read_text()
