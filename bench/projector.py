"""Times the forward projector and its adjoints on job B, with both arrays on the GPU (CuPy).

A time is that of a whole call, packing included. Projections of the phantom are checked against its analytic
line integrals, and each adjoint by the dot-product test. The projector skips the space around the outermost
voxel that is not 0, so a random volume with full corners is timed too.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import phantom
import scans

Array = Any  # of CuPy, or of numpy on the host

HEADS = ("Scan", "Operation", "Time", "Check")
CHECKED_VIEWS = 7

# The RMS error against analytic projections comes from sampling the thin skull, so it grows with the voxels.
MOST_ERROR_PER_VOXEL_MM = 0.035
MOST_MISMATCH = {"near": 0.01, "exact": 1e-5}


def import_package(program: Path) -> ModuleType:
    """The Python package that was built with the program, or else the one that is installed."""
    sys.path.insert(0, str(program.with_name("python")))
    return importlib.import_module("fdkrecon")


def open_projector(program: Path, config: scans.Config, uses_gpu: bool, is_exact: bool) -> Any:
    return import_package(program).Projector(
        geometry=config["geometry"],
        volume=config["volume"],
        views=config["projections"]["count"],
        detector=config["simulation"]["detector"],
        compute={"devices": [0] if uses_gpu else "cpu"},
        exact=is_exact,
        progress=False,
    )


def projections_shape(config: scans.Config) -> tuple[int, int, int]:
    columns, rows = config["simulation"]["detector"]
    return config["projections"]["count"], rows, columns


def pose_of(config: scans.Config, view: int) -> phantom.Array:
    """The source, the detector's middle, and the steps to the next column and row."""
    geometry = config["geometry"]
    if "vectors" in geometry:
        return np.reshape(geometry["vectors"][view], (4, 3))
    angle = 2 * np.pi * view / config["projections"]["count"]
    beam, right = np.array([-np.sin(angle), np.cos(angle), 0]), np.array([np.cos(angle), np.sin(angle), 0])
    source = -geometry["source_to_axis_mm"] * beam
    middle, pixel_mm = source + geometry["source_to_detector_mm"] * beam, geometry["pixel_mm"]
    return np.array([source, middle, pixel_mm * right, [0, 0, -pixel_mm]])


def to_unit_ball(shape: dict[str, Any]) -> phantom.Array:
    """The matrix that maps an ellipsoid, about its centre, onto the unit ball."""
    cosine, sine = np.cos(np.radians(shape["turn_deg"])), np.sin(np.radians(shape["turn_deg"]))
    return np.asarray(np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]) / np.c_[shape["radii_mm"]])


def analytic_projection(config: scans.Config, view: int, xp: ModuleType) -> Array:
    source, middle, column, row = pose_of(config, view)
    v, u = (xp.arange(count) - (count - 1) / 2 for count in projections_shape(config)[1:])

    def rays(matrix: phantom.Array) -> list[Array]:
        terms = zip(matrix @ (middle - source), matrix @ column, matrix @ row, strict=True)
        return [float(a) + float(b) * u + float(c) * v[:, None] for a, b, c in terms]

    total = 0
    for shape in phantom.SHAPES:
        # The chord lies between the roots of |start + t ray|^2 = 1.
        start, ray = to_unit_ball(shape) @ (source - shape["center_mm"]), rays(to_unit_ball(shape))
        a, b = sum(part**2 for part in ray), sum(float(s) * part for s, part in zip(start, ray, strict=True))
        total += shape["attenuation_per_mm"] * 2 * xp.sqrt(xp.maximum(b**2 - a * (start @ start - 1), 0)) / a
    return total * xp.sqrt(sum(part**2 for part in rays(np.eye(3))))


def fill_with_phantom(voxels: Array, voxel_mm: float, xp: ModuleType) -> None:
    """A voxel on a surface gets the share of it that lies inside, judged by its centre's distance."""
    z, y, x = ((xp.arange(size, dtype=xp.float32) - (size - 1) / 2) * voxel_mm for size in voxels.shape)
    voxels[:] = 0
    for shape in phantom.SHAPES:
        (cx, cy, cz), radii, matrix = shape["center_mm"], shape["radii_mm"], to_unit_ball(shape).tolist()
        u, v = (line[0] * (x - cx) + line[1] * (y[:, None] - cy) for line in matrix[:2])
        level, level_slope = u**2 + v**2, (u / radii[0]) ** 2 + (v / radii[1]) ** 2
        for first in range(0, len(z), 64):
            w = (z[first : first + 64, None, None] - cz) / radii[2]
            radius = xp.sqrt(level + w**2) + 1e-9
            depth_mm = (1 - radius) * radius / (xp.sqrt(level_slope + (w / radii[2]) ** 2) + 1e-15)
            voxels[first : first + 64] += shape["attenuation_per_mm"] * xp.clip(
                0.5 + depth_mm / voxel_mm, 0, 1
            )


def check_projections(pixels: Array, config: scans.Config, xp: ModuleType) -> str:
    """Raises WrongResult if the RMS error, relative to the RMS of the line integrals, is too large."""
    views = np.linspace(0, len(pixels), CHECKED_VIEWS, endpoint=False).astype(int).tolist()
    wanted = xp.stack([analytic_projection(config, view, xp) for view in views])
    error = float(xp.sqrt(((pixels[views] - wanted) ** 2).sum() / (wanted**2).sum()))
    if not error <= MOST_ERROR_PER_VOXEL_MM * config["volume"]["voxel_mm"]:
        raise phantom.WrongResult(f"its projections are {error:.2%} off the analytic ones")
    return f"{error:.2%} off analytic"


def dot(a: Array, b: Array) -> float:
    parts = (a[i : i + 64] * b[i : i + 64] for i in range(0, len(a), 64))
    return sum(float(part.sum(dtype=np.float64)) for part in parts)


def check_adjoint(voxels: Array, pixels: Array, returned: Array, kind: str) -> str:
    """With y = A x, the products <A x, y> and <x, A' y> must agree."""
    mismatch = abs(dot(voxels, returned) / dot(pixels, pixels) - 1)
    if not mismatch <= MOST_MISMATCH[kind]:
        raise phantom.WrongResult(f"its {kind} adjoint misses the dot-product test by {mismatch:.1e}")
    return f"dot products {mismatch:.0e} apart"


@dataclass
class Measurement:
    scan: str
    operation: str
    seconds: float
    check: str = ""

    def cells(self) -> tuple[str, ...]:
        return self.scan, self.operation, f"{self.seconds:.3g} s", self.check


def median_seconds(work: Callable[[], None], runs: int, warm_ups: int) -> float:
    seconds = []
    for _ in range(warm_ups + runs):
        start_seconds = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start_seconds)
    return statistics.median(seconds[warm_ups:])


def measure(program: Path, shrink: int, runs: int, warm_ups: int, uses_gpu: bool) -> Iterator[Measurement]:
    """Raises WrongResult if a check fails."""
    xp = importlib.import_module("cupy") if uses_gpu else np
    symmetric, posed = scans.job("b", shrink), scans.scan("poses", shrink)
    noise = xp.random.default_rng(1).random(tuple(symmetric["volume"]["size"][::-1]), dtype=xp.float32)
    head, returned = xp.empty_like(noise), xp.empty_like(noise)
    fill_with_phantom(head, symmetric["volume"]["voxel_mm"], xp)

    def seconds(step: Callable[..., Array], source: Array, target: Array) -> float:
        if uses_gpu:
            xp.cuda.runtime.deviceSynchronize()
        return median_seconds(lambda: step(source, out=target), runs, warm_ups)

    for scan, config, kind in (
        ("Symmetric", symmetric, "near"),
        ("A pose for each projection", posed, "near"),
        ("A pose for each projection", posed, "exact"),
    ):
        pixels = xp.empty(projections_shape(config), xp.float32)
        forward = "Exact forward" if kind == "exact" else "Forward"
        projector = open_projector(program, config, uses_gpu, kind == "exact")
        yield Measurement(scan, f"{forward}, random cube", seconds(projector.forward, noise, pixels))
        taken = seconds(projector.forward, head, pixels)
        yield Measurement(scan, f"{forward}, phantom", taken, check_projections(pixels, config, xp))
        taken = seconds(projector.adjoint, pixels, returned)
        yield Measurement(
            scan, f"{kind.capitalize()} adjoint", taken, check_adjoint(head, pixels, returned, kind)
        )
        projector.release()
