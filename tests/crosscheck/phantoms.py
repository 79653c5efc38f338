"""Poses, voxel positions and exact line integrals in float64, written from docs/geometry.md alone."""

from dataclasses import dataclass

import numpy as np


def rotation(axis, degrees):
    """Right-handed turns about x (0), y (1) or z (2), one for each angle."""
    radians = np.radians(degrees)
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*np.shape(radians), 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., first, first] = matrix[..., second, second] = np.cos(radians)
    matrix[..., second, first] = np.sin(radians)
    matrix[..., first, second] = -np.sin(radians)
    return matrix


# The alignment takes most of a small run's time, so tests of other things give these values.
ALIGNED = {"axis_offset_px": 0, "axis_tilt_deg": 0, "direction": "as-given"}


def scanner(angles_deg, axis_mm=200, detector_mm=400, pixel_mm=0.5, **keys):
    """A config's geometry section, with the angles listed."""
    return {
        "source_to_axis_mm": axis_mm,
        "source_to_detector_mm": detector_mm,
        "pixel_mm": pixel_mm,
        "angles_deg": [float(angle) for angle in angles_deg],
        **keys,
    }


def even_turn(views, start=0):
    return start + np.arange(views) * 360 / views


def poses_of(geometry):
    """For each view: the source, the detector's middle, a column's step and a row's step."""
    panel = (
        rotation(2, geometry.get("detector_yaw_deg", 0))
        @ rotation(0, geometry.get("detector_pitch_deg", 0))
        @ rotation(1, -geometry.get("axis_tilt_deg", 0))
    )
    width, height = np.ones(2) * geometry["pixel_mm"]
    column, row = width * panel[:, 0], -height * panel[:, 2]
    source = np.array([0, -geometry["source_to_axis_mm"], 0])
    shift = geometry.get("axis_offset_px", 0) * column + geometry.get("row_offset_px", 0) * row
    middle = source + [0, geometry["source_to_detector_mm"], 0] - shift
    angles = np.array(geometry["angles_deg"])
    sign = -1 if geometry.get("direction") == "reversed" else 1
    turns = rotation(2, sign * angles) @ rotation(0, geometry.get("laminography_deg", 0))
    poses = np.array([source, middle, column, row]) @ turns.transpose(0, 2, 1)
    climbed = geometry.get("feed_mm_per_turn", 0) * (angles - (angles.min() + angles.max()) / 2) / 360
    poses[:, :2, 2] += np.array(geometry.get("heights_mm", climbed))[:, None]
    return poses


def matrices_of(poses, columns, rows):
    """The 3x4 matrices from mm to (column, row), where (0, 0) is the centre of the first pixel."""
    source, middle, column, row = poses.transpose(1, 0, 2)
    first_pixel = middle - (columns - 1) / 2 * column - (rows - 1) / 2 * row
    left = np.linalg.inv(np.stack([column, row, first_pixel - source], axis=2))
    return np.concatenate([left, -left @ source[..., None]], axis=2)


def positions_of(volume):
    """The centres of the voxels that a config's volume section describes, indexed z, y, x, coordinate."""
    size = np.array(volume["size"])
    indices = np.indices(size[::-1]).transpose(1, 2, 3, 0)[..., ::-1]
    x, y, z = volume.get("rotate_deg", [0, 0, 0])
    turn = rotation(2, z) @ rotation(1, y) @ rotation(0, x)
    return (indices - (size - 1) / 2) * volume["voxel_mm"] @ turn.T + volume.get("center_mm", 0)


def radii_of(positions):
    return np.hypot(positions[..., 0], positions[..., 1])


def relative_rms(got, wanted):
    return np.linalg.norm(np.float64(got) - wanted) / np.linalg.norm(np.float64(wanted))


@dataclass
class Part:
    center_mm: tuple
    size_mm: float
    per_mm: float

    def squared_distance(self, positions):
        return np.square(positions - self.center_mm).sum(axis=-1)


class Ball(Part):
    """Uniform, with a radius of size_mm."""

    def at(self, squared_distance):
        return self.per_mm * (squared_distance < self.size_mm**2)

    def along(self, squared_miss):
        return 2 * self.per_mm * np.sqrt(np.maximum(self.size_mm**2 - squared_miss, 0))


class Blob(Part):
    """Gaussian, with a standard deviation of size_mm."""

    def at(self, squared_distance):
        return self.per_mm * np.exp(squared_distance * (-0.5 / self.size_mm**2))

    def along(self, squared_miss):
        return (2 * np.pi) ** 0.5 * self.size_mm * self.at(squared_miss)


def blobs(radius_mm, height=1.0):
    """A smooth phantom with no symmetry, which fades out at radius_mm. `height` scales the centres' z."""
    table = [
        (-0.08, 0.05, 0.03, 0.24, 0.015),
        (0.52, -0.27, 0.22, 0.10, 0.035),
        (-0.33, -0.47, -0.34, 0.09, 0.025),
        (-0.12, 0.63, -0.06, 0.08, 0.030),
    ]
    return [
        Blob((x * radius_mm, y * radius_mm, z * radius_mm * height), size * radius_mm, per_mm)
        for x, y, z, size, per_mm in table
    ]


def attenuation_at(parts, positions):
    return sum(part.at(part.squared_distance(positions)) for part in parts)


def rays_of(poses, columns, rows):
    """The sources, and the steps from them to the pixels' centres, indexed axis, view, row, column."""
    source, middle, column, row = poses.transpose(1, 2, 0)[..., None, None]
    across = np.arange(columns) - (columns - 1) / 2
    down = (np.arange(rows) - (rows - 1) / 2)[:, None]
    return source, middle - source + across * column + down * row


def chords_of(source, ray, center_mm, to_ball):
    """Each ray's chord length in mm through the ellipsoid that the matrix `to_ball` maps to the unit ball."""
    start = np.tensordot(to_ball, source - np.reshape(center_mm, (3, 1, 1, 1)), 1)
    step = np.tensordot(to_ball, ray / np.linalg.norm(ray, axis=0), 1)
    square, along = np.einsum("i...,i...", step, step), np.einsum("i...,i...", start, step)
    return 2 * np.sqrt(np.maximum(along**2 - square * (np.square(start).sum(axis=0) - 1), 0)) / square


def project(parts, poses, columns, rows):
    """Line integrals through the pixels' centres, indexed view, row, column."""
    images = np.zeros((len(poses), rows, columns), np.float32)
    batch = max(1, 20000 // (rows * columns))
    for first in range(0, len(poses), batch):
        source, ray = rays_of(poses[first : first + batch], columns, rows)
        inverse_square = 1 / np.einsum("i...,i...", ray, ray)
        total = 0
        for part in parts:
            offset = np.reshape(part.center_mm, (3, 1, 1, 1)) - source
            ahead = ray[0] * offset[0] + ray[1] * offset[1] + ray[2] * offset[2]
            total = total + part.along(np.square(offset).sum(axis=0) - ahead * ahead * inverse_square)
        images[first : first + batch] = total
    return images
