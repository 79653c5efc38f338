"""Scans of balls in plastic holders, with the faults of a real scanner, for `fdkrecon calibrate`."""

from dataclasses import dataclass, field

import numpy as np
from phantoms import even_turn, matrices_of, poses_of, scanner

STEEL_PER_MM, PLASTIC_PER_MM = 0.6, 0.025
KEYS = (
    "source_to_axis_mm",
    "source_to_detector_mm",
    "axis_offset_px",
    "row_offset_px",
    "axis_tilt_deg",
    "detector_yaw_deg",
    "detector_pitch_deg",
)
CROOKED = dict(zip(KEYS[2:], (6.3, -9.1, 0.8, 1.5, 2.0), strict=True))


def helix(count, radius_mm=9, height_mm=20, turns=1.4, ball_mm=0.9):
    """Rows of x, y, z and the ball's radius."""
    share = np.linspace(0, 1, count)
    angle = 2 * np.pi * turns * share + 0.4
    x, y = radius_mm * np.cos(angle), radius_mm * np.sin(angle)
    return np.stack([x, y, height_mm * (share - 0.5), ball_mm + 0 * share], axis=1)


@dataclass
class Cylinder:
    """Upright. A negative attenuation makes a bore."""

    radius_mm: float
    per_mm: float = PLASTIC_PER_MM
    center_mm: tuple = (0, 0)
    heights_mm: tuple = (-1e3, 1e3)

    def along(self, source, rays):
        x, y = source[:2] - self.center_mm
        level = rays[0] ** 2 + rays[1] ** 2
        nearest = -(x * rays[0] + y * rays[1]) / level
        half = np.sqrt(np.maximum((self.radius_mm**2 - x * x - y * y) / level + nearest**2, 0))
        ends = [(z - source[2]) / np.where(rays[2] == 0, 1e-30, rays[2]) for z in self.heights_mm]
        inside = np.minimum(nearest + half, np.maximum(*ends)) - np.maximum(nearest - half, np.minimum(*ends))
        return self.per_mm * np.maximum(inside, 0)


def unit_rays(pose, across, down):
    source, middle, column, row = pose[..., None, None]
    rays = middle - source + across * column + down[:, None] * row
    return rays / np.sqrt(np.square(rays).sum(axis=0))


@dataclass
class BallScan:
    geometry: dict = field(default_factory=lambda: scanner(even_turn(48), 100, 250, 0.5, **CROOKED))
    balls: np.ndarray = field(default_factory=lambda: helix(7))
    holder: tuple = ()
    size: tuple = (160, 160)  # columns, rows
    samples: int = 3  # rays along each side of a pixel, within the balls
    per_mm: float = STEEL_PER_MM

    def add_ball(self, image, pose, matrix, ball):
        column, row, depth = matrix @ [*ball[:3], 1]
        reach = 1.3 * ball[3] / (depth * np.linalg.norm(pose[2:], axis=1)) + 2
        first = np.clip(np.array([column, row]) / depth - reach, 0, self.size).astype(int)
        end = np.clip(np.array([column, row]) / depth + reach + 1, 0, self.size).astype(int)
        n = self.samples
        places = [
            (np.arange(n * a, n * b) + 0.5) / n - side / 2
            for a, b, side in zip(first, end, self.size, strict=True)
        ]
        offset = ball[:3] - pose[0]
        miss = offset @ offset - np.einsum("i,i...", offset, unit_rays(pose, *places)) ** 2
        chords = 2 * np.sqrt(np.maximum(ball[3] ** 2 - miss, 0))
        columns, rows = end - first
        means = chords.reshape(rows, n, columns, n).mean(axis=(1, 3))
        image[first[1] : end[1], first[0] : end[0]] += self.per_mm * means

    def line_integrals(self):
        poses = poses_of(self.geometry)
        images = np.zeros((len(poses), *self.size[::-1]), np.float32)
        places = [np.arange(side) - (side - 1) / 2 for side in self.size]
        for image, pose, matrix in zip(images, poses, matrices_of(poses, *self.size), strict=True):
            if self.holder:
                rays = unit_rays(pose, *places)
                image += sum(part.along(pose[0], rays) for part in self.holder)
            for ball in self.balls:
                self.add_ball(image, pose, matrix, ball)
        return images

    def farthest_mm(self):
        return np.linalg.norm(self.balls[:, None, :3] - self.balls[:, :3], axis=2).max()

    def rough_geometry(self, **keys):
        """What a user knows: the pixel, the angles, and the distances to within a tenth."""
        known = {key: self.geometry[key] for key in ("pixel_mm", "angles_deg")}
        return known | {KEYS[0]: 1.08 * self.geometry[KEYS[0]], KEYS[1]: 0.9 * self.geometry[KEYS[1]]} | keys


def as_measured(images, photons, seed=0, blur=(0.15, 0.2)):
    """Line integrals through a beam of two energies, with an oblong blur (a neighbour's share) and noise."""
    passed = (np.exp(-0.6 * images) + np.exp(-1.4 * images)) / 2
    for axis, share in zip((2, 1), blur, strict=True):
        index = np.arange(passed.shape[axis])
        sides = passed.take(index - 1, axis, mode="clip") + passed.take(index + 1, axis, mode="clip")
        passed = (1 - 2 * share) * passed + share * sides
    noise = np.random.default_rng(seed).standard_normal(passed.shape, np.float32)
    return -np.log(np.maximum(passed + noise * np.sqrt(passed / photons), 0.5 / photons))
