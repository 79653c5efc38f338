"""The benchmark's phantom, and the check of a reconstructed volume against it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float64]

SCALE_MM, SKULL_PER_MM = 85, 0.04
BRAIN_PER_MM = 0.2 * SKULL_PER_MM

# The larger parts of Kak and Slaney's head: centre, semi-axes, rotation about z, added attenuation.
HEAD = [
    ((0, 0, 0), (0.69, 0.92, 0.9), 0, 1),
    ((0, 0, 0), (0.6624, 0.874, 0.88), 0, -0.8),
    ((-0.22, 0, -0.25), (0.41, 0.16, 0.21), 108, -0.2),
    ((0.22, 0, -0.25), (0.31, 0.11, 0.22), 72, -0.2),
    ((0, 0.35, -0.25), (0.21, 0.25, 0.5), 0, 0.2),
]
SHAPES: list[dict[str, Any]] = [
    {
        "center_mm": [SCALE_MM * value for value in center],
        "radii_mm": [SCALE_MM * value for value in radii],
        "turn_deg": turn_deg,
        "attenuation_per_mm": SKULL_PER_MM * share,
    }
    for center, radii, turn_deg, share in HEAD
]

# For laminography: balls in one plane, each of which reads the cosine of the angle times its attenuation.
BALLS: list[dict[str, Any]] = [
    {"center_mm": [x, y, 0], "radii_mm": [radius] * 3, "turn_deg": 0, "attenuation_per_mm": SKULL_PER_MM}
    for x, y, radius in [(-40, 10, 14), (25, 42, 9), (30, -35, 12)]
]

# The slices checked are those nearest to the ventricles, the central plane and the top of the head.
HEIGHTS_MM = (-0.25 * SCALE_MM, 0, 0.5 * SCALE_MM)
EDGE_VOXELS = 2
LEAST_TISSUE_VOXELS = 20

# Relative to the brain's attenuation. They allow for cone-beam artefacts and undersampling streaks.
MOST_MEAN_ERROR, MOST_RMS_ERROR = 0.06, 0.25


class WrongResult(Exception):
    pass


def inside(shape: dict[str, Any], x: Array, y: Array, z: float) -> npt.NDArray[np.bool_]:
    (cx, cy, cz), (a, b, c) = shape["center_mm"], shape["radii_mm"]
    cosine, sine = np.cos(np.radians(shape["turn_deg"])), np.sin(np.radians(shape["turn_deg"]))
    along, across = (x - cx) * cosine + (y - cy) * sine, (y - cy) * cosine - (x - cx) * sine
    return np.asarray((along / a) ** 2 + (across / b) ** 2 + ((z - cz) / c) ** 2 <= 1)


def attenuation(x: Array, y: Array, z: float) -> Array:
    return np.asarray(sum(shape["attenuation_per_mm"] * inside(shape, x, y, z) for shape in SHAPES))


def check_balls(
    read_slice: Callable[[int], npt.NDArray[Any]], volume: dict[str, Any], angle_deg: float
) -> float:
    """The RMS error in the middles of the balls, relative to what they should read."""
    x, y, z = ((np.arange(size) - (size - 1) / 2) * volume["voxel_mm"] for size in volume["size"])
    cores = [{**ball, "radii_mm": [radius / 2 for radius in ball["radii_mm"]]} for ball in BALLS]
    is_inside = np.any([inside(core, x[None], y[:, None], 0) for core in cores], axis=0)
    shares = read_slice(len(z) // 2)[is_inside] / (SKULL_PER_MM * np.cos(np.radians(angle_deg)))
    error = float(np.sqrt(np.mean((shares - 1) ** 2)))
    if not error <= MOST_MEAN_ERROR:
        raise WrongResult(f"the balls read {shares.mean():.3f} of what they should")
    return error


def check(
    read_slice: Callable[[int], npt.NDArray[Any]], volume: dict[str, Any], fits_scale: bool = False
) -> float:
    """The RMS error inside the head, away from edges, relative to the brain's attenuation.

    Raises WrongResult if that is large, or if the mean of any tissue is off. `fits_scale` is for a program
    whose values are in units of its own.
    """
    voxel_mm, center_mm = volume["voxel_mm"], volume.get("center_mm", [0, 0, 0])
    x, y, z = (
        middle + (np.arange(size) - (size - 1) / 2) * voxel_mm
        for middle, size in zip(center_mm, volume["size"], strict=True)
    )
    stride = max(len(x) // 256, 1)
    x, y = x[None, ::stride], y[::stride, None]
    steps = EDGE_VOXELS * voxel_mm * np.vstack([np.eye(3), -np.eye(3)])
    found_parts, wanted_parts = [], []
    for index in sorted({int(np.abs(z - height_mm).argmin()) for height_mm in HEIGHTS_MM}):
        truth = attenuation(x, y, z[index])
        is_flat = inside(SHAPES[1], x, y, z[index])
        for dx, dy, dz in steps:
            is_flat &= attenuation(x + dx, y + dy, z[index] + dz) == truth
        found_parts.append(read_slice(index)[::stride, ::stride][is_flat].astype(np.float64))
        wanted_parts.append(truth[is_flat] / BRAIN_PER_MM)
    found, wanted = np.concatenate(found_parts) / BRAIN_PER_MM, np.concatenate(wanted_parts).round(6)
    if fits_scale:
        slope, intercept = np.polyfit(wanted, found, 1)
        found = (found - intercept) / abs(slope)

    for level in np.unique(wanted):
        tissue = found[wanted == level]
        if len(tissue) >= LEAST_TISSUE_VOXELS and not abs(tissue.mean() - level) <= MOST_MEAN_ERROR:
            raise WrongResult(
                f"a tissue of {level:g} times the brain's attenuation reads {tissue.mean():.3f}"
            )
    error = float(np.sqrt(np.mean((found - wanted) ** 2)))
    if not error <= MOST_RMS_ERROR:
        raise WrongResult(f"its RMS error is {error:.0%} of the brain's attenuation")
    return error
