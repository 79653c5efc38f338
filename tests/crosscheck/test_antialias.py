"""A voxel that is larger than a pixel is the mean of the small voxels that it covers."""

from functools import lru_cache

import numpy as np
import pytest
from phantoms import blobs, even_turn, poses_of, project, relative_rms, scanner
from program import reconstruct

PIXEL_MM, SIDE = 0.25, 36
SCANNERS = {"upright": scanner(even_turn(120)), "tilted": scanner(even_turn(120), axis_tilt_deg=4)}


@lru_cache
def views_of(name, is_noise):
    if is_noise:
        return np.random.default_rng(5).normal(0, 0.01, (120, 48, 64))
    return project(blobs(5), poses_of(SCANNERS[name]), 64, 48)


@lru_cache
def volume_of(name, is_noise, factors=(1, 1, 1), antialias=True):
    volume = {"size": SIDE // np.array(factors), "voxel_mm": PIXEL_MM * np.array(factors)}
    views = views_of(name, is_noise)
    return reconstruct(views, SCANNERS[name], volume=volume, filter={"antialias": antialias}).volume


def means_of(volume, factors):
    x, y, z = factors
    return volume.reshape(SIDE // z, z, SIDE // y, y, SIDE // x, x).mean(axis=(1, 3, 5))


@pytest.mark.parametrize("name", SCANNERS)
@pytest.mark.parametrize(
    "factors",
    [(2, 2, 2), (3, 3, 3), (4, 4, 4), (1, 1, 6), (4, 4, 1), (4, 1, 1), (1, 6, 3), (2, 4, 1)],
    ids=str,
)
def test_large_voxels_have_the_values_and_the_noise_of_means(name, factors, figure):
    wanted = means_of(volume_of(name, False), factors)
    error = figure(relative_rms(volume_of(name, False, factors), wanted), "difference")
    # With an even number of rows the centre lies between two, where interpolation blurs a little more.
    assert error < (0.01 if factors[2] % 2 else 0.02)
    noise = volume_of(name, True, factors).std() / means_of(volume_of(name, True), factors).std()
    assert 0.75 < figure(noise, "noise") < 1.15


def test_voxels_of_one_pixel_keep_their_bits():
    np.testing.assert_array_equal(volume_of("upright", True), volume_of("upright", True, antialias=False))


@pytest.mark.parametrize("voxel_px", [1.2, 2.5, 3.7])
def test_voxels_of_any_size_are_less_noisy_and_keep_the_samples_mass(voxel_px):
    volume = {"voxel_mm": PIXEL_MM * voxel_px}
    total = reconstruct(views_of("upright", False), SCANNERS["upright"], volume=volume).volume.sum(
        dtype=float
    )
    mass = sum(blob.per_mm * (2 * np.pi * blob.size_mm**2) ** 1.5 for blob in blobs(5))
    assert total * volume["voxel_mm"] ** 3 == pytest.approx(mass, rel=0.01)
    noise = reconstruct(views_of("upright", True), SCANNERS["upright"], volume=volume).volume
    assert noise[noise != 0].std() < volume_of("upright", True).std() / voxel_px
