"""The configs that the benchmark runs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import phantom

ROOT = Path(__file__).resolve().parent.parent
Config = dict[str, Any]

# The misalignment of a typical real scanner.
MISALIGNMENT = {"axis_offset_px": 3.3, "axis_tilt_deg": 0.5, "row_offset_px": 40.3}


def job(name: str, shrink: int) -> Config:
    """One of the sample jobs, with `shrink` times fewer projections, pixels and voxels along each axis."""
    config: Config = json.loads((ROOT / "data-samples" / f"job-{name}.json").read_text())
    config["projections"]["count"] //= shrink
    config["geometry"]["pixel_mm"] *= shrink
    config["volume"]["voxel_mm"] *= shrink
    config["volume"]["size"] = [size // shrink for size in config["volume"]["size"]]
    detector = [size // shrink for size in config["simulation"]["detector"]]
    config["simulation"] = {"detector": detector, "phantom": phantom.SHAPES}
    return config


def helix(shrink: int) -> Config:
    """Four turns in job B's geometry, on a quarter of its rows."""
    config = job("b", shrink)
    config["projections"]["count"] *= 2
    config["geometry"].update(angles_deg={"range": 1440}, feed_mm_per_turn=51.2)
    config["simulation"]["detector"][1] //= 4
    config["volume"]["size"][2] = 768 // shrink
    return config


def laminography(shrink: int) -> Config:
    config = job("b", shrink)
    config["geometry"]["laminography_deg"] = 30
    config["volume"]["size"][2] //= 4
    config["simulation"]["phantom"] = phantom.BALLS
    return config


def title_of(config: Config) -> str:
    return f"{config['projections']['count']} projections, {config['volume']['size'][0]}³"


def thin_job(name: str, shrink: int, tilt_deg: float) -> Config:
    """Some projections and the middle slices of job A or B: 4e9 updates, few enough for one thread."""
    config = job(name, shrink)
    views, slices = {"a": (240, 64), "b": (120, 32)}[name]
    config["projections"]["count"] = max(4 * (views // 4 // shrink), 92)
    config["volume"]["size"][2] = max(slices // shrink, 4)
    config["simulation"]["detector"][1] = 3 * config["volume"]["size"][2]
    config["geometry"]["axis_tilt_deg"] = tilt_deg
    return config


@dataclass
class Scan:
    title: str
    views: int
    start_deg: float = 0
    step_deg: float | None = None  # else a full turn


SCANS = {
    "full": Scan("Full turn, 1,440 projections", 1440),
    "nikon": Scan("3,142 projections in steps of 0.1145767027°", 3142, 5.8475, 0.1145767027),
    "short": Scan("200° in steps of 0.2°", 1000, 0, 0.2),
    "odd": Scan("Full turn, 1,441 projections", 1441),
    "uneven": Scan("1,440 uneven angles", 1440),
    "region": Scan("An off-axis region", 1440),
    "tilted": Scan("1,441 projections, with the axis tilted by 10°", 1441),
    "poses": Scan("1,440 poses, each with its own misalignment", 1440),
}


def jittered_poses(geometry: Config, angles_deg: phantom.Array) -> list[list[float]]:
    """The misaligned orbit, with small random shifts and rotations of source and detector in each pose."""
    angles, zero = np.radians(angles_deg), np.zeros(len(angles_deg))
    beam = np.stack([-np.sin(angles), np.cos(angles), zero], 1)
    right = np.stack([np.cos(angles), np.sin(angles), zero], 1)
    down = np.stack([zero, zero, zero - 1], 1)
    random = np.random.default_rng(2)
    tilts = np.radians(geometry["axis_tilt_deg"] + random.normal(0, 0.05, (len(angles), 1)))
    pitches = np.radians(random.normal(0, 0.05, (len(angles), 1)))
    down = np.cos(pitches) * down + np.sin(pitches) * beam
    column = geometry["pixel_mm"] * (np.cos(tilts) * right - np.sin(tilts) * down)
    row = geometry["pixel_mm"] * (np.cos(tilts) * down + np.sin(tilts) * right)
    source = -geometry["source_to_axis_mm"] * beam
    middle = source + geometry["source_to_detector_mm"] * beam
    middle -= geometry["axis_offset_px"] * column + geometry["row_offset_px"] * row
    moved = [point + random.normal(0, 0.2, point.shape) for point in (source, middle)]
    return [list(map(float, pose)) for pose in np.hstack([*moved, column, row])]


def scan(name: str, shrink: int) -> Config:
    """Job B, misaligned, with the angles or the volume of one of SCANS."""
    config, chosen = job("b", shrink), SCANS[name]
    geometry, volume = config["geometry"], config["volume"]
    # Keep the count modulo 4, which decides the symmetry that the GPU can use.
    views = config["projections"]["count"] = chosen.views // shrink // 4 * 4 + chosen.views % 4
    geometry.update({key: value / (shrink if "px" in key else 1) for key, value in MISALIGNMENT.items()})
    even_deg = np.arange(views, dtype=np.float64) * 360 / views
    if chosen.step_deg:
        geometry["angles_deg"] = {"start": chosen.start_deg, "step": chosen.step_deg * (chosen.views / views)}
    elif name == "uneven":
        jitter = np.random.default_rng(1).uniform(-0.3, 0.3, views)
        geometry["angles_deg"] = (
            even_deg + (jitter + 4 * np.sin(np.radians(even_deg))) * 360 / views
        ).tolist()
    elif name == "region":
        volume["size"][:2] = [size * 5 // 8 for size in volume["size"][:2]]
        volume["center_mm"] = [12, -9, 0]
    elif name == "tilted":
        geometry["axis_tilt_deg"] = 10
    elif name == "poses":
        config["geometry"] = {"vectors": jittered_poses(geometry, even_deg)}
    return config
