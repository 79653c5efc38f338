"""Phantoms with sharp edges, on any orbit and detector, written from docs/trajectories.md alone."""

from dataclasses import dataclass

import numpy as np
from phantoms import poses_of, positions_of, rays_of


@dataclass
class Solid:
    """An ellipsoid, or an upright cylinder, with these semi-axes."""

    center_mm: tuple
    radii_mm: tuple
    per_mm: float
    is_cylinder: bool = False

    def holds(self, positions):
        squares = np.square((positions - self.center_mm) / self.radii_mm)
        if self.is_cylinder:
            return (squares[..., :2].sum(axis=-1) < 1) & (squares[..., 2] < 1)
        return squares.sum(axis=-1) < 1

    def chords(self, source, direction):
        radii = np.reshape(self.radii_mm, (3, 1, 1, 1))
        start, step = (source - np.reshape(self.center_mm, (3, 1, 1, 1))) / radii, direction / radii
        axes = 2 if self.is_cylinder else 3
        square, along, rest = (
            (a[:axes] * b[:axes]).sum(axis=0) for a, b in [(step, step), (start, step), (start, start)]
        )
        middle, half = -along / square, np.sqrt(np.maximum(along**2 - square * (rest - 1), 0)) / square
        if not self.is_cylinder:
            return 2 * half
        rise = np.where(step[2] == 0, 1e-30, step[2])
        level, reach = -start[2] / rise, 1 / np.abs(rise)
        return np.maximum(
            np.minimum(middle + half, level + reach) - np.maximum(middle - half, level - reach), 0
        )


def lines_of(geometry, poses, columns, rows):
    """A point on each pixel's ray, and its direction."""
    source, ray = rays_of(poses, columns, rows)
    if geometry.get("beam") == "parallel":
        return source + ray, -source / np.linalg.norm(source, axis=0)
    if geometry.get("detector_shape") == "arc":
        inwards = -(source[0] + 1j * source[1]) / np.hypot(source[0], source[1])
        across = (ray[0] + 1j * ray[1]) / inwards
        bent = inwards * across.real * np.exp(1j * across.imag / across.real)
        ray = np.array([bent.real, bent.imag, ray[2]])
    return source, ray / np.linalg.norm(ray, axis=0)


def scan_of(solids, geometry, columns, rows, poses=None):
    if poses is None:
        poses = poses_of({"source_to_axis_mm": 1, "source_to_detector_mm": 1, **geometry})
    batches = np.array_split(poses, len(poses) * rows * columns // 30000 + 1)
    lines = (lines_of(geometry, batch, columns, rows) for batch in batches if len(batch))
    return np.float32(np.concatenate([sum(s.per_mm * s.chords(*line) for s in solids) for line in lines]))


def density_at(solids, positions):
    return sum(solid.per_mm * solid.holds(positions) for solid in solids)


def errors_of(result, solids, margin_mm, scale=1):
    """Of the unmasked voxels in the sample that lie that far from its edges, and their true values."""
    positions = positions_of(result.report["volume"])
    truth = density_at(solids, positions)
    is_even = (truth > 1e-9) & (result.volume != 0)
    for shift in margin_mm * np.vstack([np.eye(3), -np.eye(3)]):
        is_even[is_even] = density_at(solids, positions[is_even] + shift) == truth[is_even]
    assert is_even.sum() > 100
    return result.volume[is_even] - scale * truth[is_even], scale * truth[is_even]


def error_of(result, solids, margin_mm, scale=1):
    """Their relative RMS."""
    errors, truth = errors_of(result, solids, margin_mm, scale)
    return np.linalg.norm(errors) / np.linalg.norm(truth)


def marrow(radius_mm, height_mm, count=9):
    """An oval with parts that wind along it, so that no mirror, turn or screw maps it onto itself."""
    random = np.random.default_rng(4)
    solids = [
        Solid((0.04 * radius_mm, -0.03 * radius_mm, 0), (0.85 * radius_mm, 0.75 * radius_mm, height_mm), 0.02)
    ]
    for index, z_mm in enumerate(np.linspace(-0.65, 0.65, count) * height_mm):
        place = 0.36 * radius_mm * np.exp(1j * random.uniform(0, 7))
        radii_mm = tuple(random.uniform(0.15, 0.22, 3) * radius_mm)
        solids.append(Solid((place.real, place.imag, z_mm), radii_mm, -0.012 if index % 3 == 1 else 0.02))
    return solids
