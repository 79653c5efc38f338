"""Geometries for the projector, and tilted ellipsoids with their exact line integrals.

Lengths scale with the number of voxels, so that each scene can be had at any size.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from phantoms import even_turn, poses_of, rays_of, rotation, scanner

# Centre and radii, where the grid reaches from -1 to 1; turns about x, y and z; attenuation.
ELLIPSOIDS = [
    ((0.03, -0.05, 0.02), (0.85, 0.72, 0.8), (10, -15, 25), 0.02),
    ((0.35, 0.2, -0.25), (0.3, 0.15, 0.22), (40, 10, -30), 0.03),
    ((-0.3, -0.25, 0.3), (0.18, 0.3, 0.2), (-20, 35, 60), -0.015),
    ((-0.62, 0.66, -0.6), (0.3, 0.22, 0.26), (0, 20, 45), 0.025),
]


def to_ball(radii, turns_deg):
    turn = rotation(2, turns_deg[2]) @ rotation(1, turns_deg[1]) @ rotation(0, turns_deg[0])
    return turn.T / np.array(radii)[:, None]


@lru_cache
def ellipsoid_volume(size):
    """Each voxel is filled by the share that the surface's tangent plane leaves inside."""
    axes = [((np.arange(count) + 0.5) * 2 / count - 1).astype(np.float32) for count in size]
    points = axes[0], axes[1][:, None], axes[2][:, None, None]
    volume = np.zeros(size[::-1], np.float32)
    for center, radii, turns, per_mm in ELLIPSOIDS:
        matrix = to_ball(radii, turns)
        form = (matrix.T @ matrix).astype(np.float32)
        offsets = [point - np.float32(middle) for point, middle in zip(points, center, strict=True)]
        slopes = [line[0] * offsets[0] + line[1] * offsets[1] + line[2] * offsets[2] for line in form]
        radius = np.sqrt(sum(slope * offset for slope, offset in zip(slopes, offsets, strict=True)))
        per_voxel = (
            np.sqrt(sum(np.square(slope * (2 / count)) for slope, count in zip(slopes, size, strict=True)))
            / radius
        )
        volume += per_mm * np.clip(0.5 + (1 - radius) / per_voxel, 0, 1)
    return volume


@dataclass
class Scene:
    poses: np.ndarray
    columns: int
    rows: int
    volume: dict

    @property
    def shape(self):
        return len(self.poses), self.rows, self.columns

    @property
    def config(self):
        return {"geometry": {"vectors": self.poses.reshape(-1, 12).tolist()}, "volume": self.volume}

    def voxels(self):
        return ellipsoid_volume(tuple(self.volume["size"]))

    def integrals(self):
        """From the source on, without an end."""
        half_mm = np.multiply(self.volume["size"], self.volume["voxel_mm"]) / 2
        source, ray = rays_of(self.poses, self.columns, self.rows)
        ray = ray / np.linalg.norm(ray, axis=0)
        total = 0
        for center, radii, turns, per_mm in ELLIPSOIDS:
            matrix = to_ball(radii, turns) / half_mm
            center_mm = center * half_mm + self.volume.get("center_mm", 0)
            start, step = (
                np.tensordot(matrix, source - center_mm.reshape(3, 1, 1, 1), 1),
                np.tensordot(matrix, ray, 1),
            )
            square, along = np.square(step).sum(axis=0), (start * step).sum(axis=0)
            half = np.sqrt(np.maximum(along**2 - square * (np.square(start).sum(axis=0) - 1), 0))
            total = total + per_mm * (np.maximum(half - along, 0) - np.maximum(-half - along, 0)) / square
        return total


def tilted(poses, angles_deg, climb_deg):
    """Swings the source and the detector about the origin, until the central ray climbs by that angle."""
    turns = rotation(2, angles_deg)
    return poses @ (turns @ rotation(0, climb_deg) @ turns.transpose(0, 2, 1)).transpose(0, 2, 1)


def scene(name, side, views, pixel_voxels=1.0):
    """The grid is about `side` voxels and 32 mm across. A pixel covers `pixel_voxels` at the axis."""
    voxel_mm = 32 / side
    angles = even_turn(views, start=11)
    volume = {"size": [side, side, side], "voxel_mm": [voxel_mm] * 3}
    keys = {"axis_mm": 80, "detector_mm": 160, "pixel_mm": 2 * voxel_mm * pixel_voxels}
    if name == "wide-fan":
        keys.update(axis_mm=30, detector_mm=60, pixel_mm=1.5 * keys["pixel_mm"])
    elif name == "far-source":
        keys.update(axis_mm=1e5, detector_mm=2e5)
    elif name == "source-inside":
        keys.update(axis_mm=9, detector_mm=18, pixel_mm=1.5 * keys["pixel_mm"])
    elif name == "misaligned":
        keys.update(
            axis_tilt_deg=17,
            detector_yaw_deg=-9,
            detector_pitch_deg=6,
            axis_offset_px=side / 9,
            row_offset_px=-2.3,
        )
    elif name == "oblong-off-centre":
        volume.update(voxel_mm=[0.7 * voxel_mm, voxel_mm, 1.3 * voxel_mm], center_mm=[3, -2, 1.5])
    elif name == "thin-slices":
        volume.update(voxel_mm=[voxel_mm, voxel_mm, 0.15 * voxel_mm], center_mm=[0, 0, 11])
    poses = poses_of(scanner(angles, **keys))
    if name.startswith("laminography"):
        poses = tilted(poses, angles, float(name.split("-")[1]))
    elif name == "helix":
        poses[:, :2, 2] += np.linspace(-14, 14, views)[:, None]
    elif name == "no-orbit":
        turns = np.random.default_rng(3).uniform(0, 360, (3, views))
        turns[:, 0] = 90, 0, 0  # straight up the axis
        poses = poses_of(scanner([0], **keys)) @ (
            rotation(2, turns[2]) @ rotation(1, turns[1]) @ rotation(0, turns[0])
        ).transpose(0, 2, 1)
    return Scene(poses, round(1.3 * side / pixel_voxels) + 1, round(1.15 * side / pixel_voxels), volume)


NAMES = [
    "circle",
    "wide-fan",
    "far-source",
    "misaligned",
    "oblong-off-centre",
    "thin-slices",
    "laminography-40",
    "laminography-70",
    "helix",
    "no-orbit",
    "source-inside",
]
