"""The Feldkamp-Davis-Kress (FDK) algorithm in float64 numpy, sharing no code with the program.

It follows docs/geometry.md and these methods:

- Feldkamp, Davis and Kress (1984): cosine weight, ramp filter along the rows, weighted backprojection.
- Ramachandran and Lakshminarayanan (1971): the ramp filter, sampled in space.
- Parker (1982): redundancy weights for a short scan.
- Wang (2002): redundancy weights for an offset detector.

The detector may have any pose. The filter runs along its rows even where they are tilted, which suits tilts
of a few degrees. Poses are those of phantoms.poses_of().
"""

from functools import cache

import numpy as np
from phantoms import matrices_of, rays_of


def orbit_of(sources):
    """Gives each projection's share of the orbit and its angle from the orbit's start, and the orbit's
    length, all in radians. The length of a full turn is None.

    Each projection stands for half the way to each neighbour. The orbit starts after its widest gap.
    """
    angles = np.arctan2(sources[:, 0], -sources[:, 1]) % (2 * np.pi)
    order = np.argsort(angles)
    gaps = np.diff(angles[order], append=angles[order[0]] + 2 * np.pi)
    widest = gaps.argmax()
    is_short = gaps[widest] >= max(np.radians(20), 2 * np.median(gaps))
    length = 2 * np.pi - gaps[widest] if is_short else None
    if is_short:
        gaps[widest] = 0
    shares = np.empty_like(angles)
    shares[order] = (gaps + np.roll(gaps, 1)) / 2
    return shares, (angles - angles[order[(widest + 1) % len(order)]]) % (2 * np.pi), length


def smooth_step(x):
    """Rises from 0 at x = 0 to 1 at x = 1, as sin^2."""
    return np.sin(np.pi / 2 * np.clip(x, 0, 1)) ** 2


def parker_weights(fan, angle, length):
    """The ray (angle, fan) and the ray (angle + pi - 2 fan, -fan) lie on one line; their weights add to 1.

    Half of what the orbit has beyond 180 degrees takes the place of Parker's half fan angle, so that every
    projection is used.
    """
    spare = (length - np.pi) / 2
    rising, falling = np.maximum(2 * (spare + fan), 1e-12), np.maximum(2 * (spare - fan), 1e-12)
    return smooth_step(angle / rising) * smooth_step((length - angle) / falling)


def full_turn_weights(fan, edges):
    """One half for every ray. With an offset detector, the weights rise from 0 to 1 across the overlap.

    `edges` has the fan angles of the first and the last column.
    """
    narrow, wide = sorted(edges, key=abs)
    return 0.5 if abs(narrow) >= 0.8 * abs(wide) else smooth_step((1 - fan / narrow) / 2)


def fan_angles(source, rays):
    """The angle of each ray from the one that meets the axis, seen from above. It is positive on the side
    towards which the source moves as angles rise."""
    return np.arctan2(source[0] * rays[1] - source[1] * rays[0], -source[0] * rays[0] - source[1] * rays[1])


@cache
def ramp_spectrum(length):
    """In space, the filter is h(0) = 1/4, h(n) = -1 / (pi n)^2 for odd n, and 0 for even n."""
    distance = np.abs(np.fft.fftfreq(length, 1 / length)).round()
    kernel = -(distance % 2) / np.maximum(np.pi * distance, 1) ** 2
    kernel[0] = 0.25
    return np.fft.rfft(kernel)


def ramp_filtered(image, margin):
    """Convolves each row with the ramp filter. The result goes on for `margin` pixels beyond each side."""
    columns = image.shape[1]
    length = 1 << (2 * (columns + margin)).bit_length()
    filtered = np.fft.irfft(np.fft.rfft(image, length) * ramp_spectrum(length), length)
    return np.roll(filtered, margin, axis=1)[:, : columns + 2 * margin]


def bilinear(image, column, row):
    """Pixels outside the image are 0."""
    padded = np.pad(image, ((1, 2), (1, 2)))
    left, across = np.divmod(np.clip(column + 1, 0, image.shape[1] + 1), 1)
    top, down = np.divmod(np.clip(row + 1, 0, image.shape[0] + 1), 1)
    left, top = left.astype(int), top.astype(int)
    upper = (1 - across) * padded[top, left] + across * padded[top, left + 1]
    lower = (1 - across) * padded[top + 1, left] + across * padded[top + 1, left + 1]
    return (1 - down) * upper + down * lower


def fdk(images, poses, points):
    """The attenuation in 1/mm at `points` (..., 3), from line integrals indexed projection, row, column.

    f(x) = sum over projections of  share * (h * (w p R cos(g) / D))(u(x), v(x)) / (du depth(x)^2)

    p is a ray's line integral, w its redundancy weight, and g its angle from the ray that meets the axis at a
    right angle. R is the distance from the source to the axis, and D that to the ray's detector row, seen
    from above. h is the ramp filter and du a pixel's width. The point x projects to (u, v); depth(x) runs
    along that ray, from 0 at the source to 1 at the detector.
    """
    _, rows, columns = images.shape
    shares, angles, length = orbit_of(poses[:, 0])
    homogeneous = np.vstack([np.reshape(points, (-1, 3)).T, np.ones(np.size(points) // 3)])
    total = 0
    for i, matrix in enumerate(matrices_of(poses, columns, rows)):
        source, middle, column_step, row_step = poses[i]
        rays = rays_of(poses[i : i + 1], columns, rows)[1][:, 0]
        fan = fan_angles(source, rays)
        if length is None:
            sides = middle - source + np.outer([1 - columns, columns - 1], column_step / 2)
            redundancy = full_turn_weights(fan, fan_angles(source, sides.T))
        else:
            redundancy = parker_weights(fan, angles[i], length)
        radius_cosine = -(source[0] * rays[0] + source[1] * rays[1]) / np.linalg.norm(rays, axis=0)
        normal = np.cross(column_step, row_step)[:2]
        distance = np.abs(np.tensordot(normal, rays[:2], 1)) / np.linalg.norm(normal)

        column, row, depth = matrix @ homogeneous
        column, row = column / depth, row / depth
        # The filter spreads a row beyond the detector's sides, and points that project there get that part.
        margin = int(max(-column.min(), column.max() - columns, 0)) + 2
        filtered = ramp_filtered(images[i] * redundancy * radius_cosine / distance, margin)
        values = bilinear(filtered, column + margin, row)
        total = total + shares[i] * values / (depth**2 * np.linalg.norm(column_step))
    return total.reshape(np.shape(points)[:-1])
