"""Sizes beyond the limits of textures, grids and 32-bit indices."""

import os

import numpy as np
import pytest
import tifffile
from base_scan import BODY, PER_MM, mean_near
from independent_fdk import fdk
from phantoms import (
    Ball,
    Blob,
    attenuation_at,
    blobs,
    even_turn,
    poses_of,
    positions_of,
    project,
    radii_of,
    relative_rms,
    scanner,
)
from program import (
    DEVICE,
    IS_SANITIZED,
    PLAIN_FDK,
    ROUNDING,
    call,
    cost_of,
    reconstruct,
    refusal,
    report_of,
    run,
    save_stack,
    write_config,
    write_scan,
)

FULL_TURN = {"range": 360}


@pytest.mark.sampled
@pytest.mark.parametrize("columns", [4097, 16385])
def test_long_detector(columns, figure):
    geometry = scanner(even_turn(60), pixel_mm=[64 / columns, 0.5])
    volume = {"size": [45, 45, 2], "voxel_mm": [0.48, 0.48, 0.25]}
    images = project(blobs(14, height=0), poses_of(geometry), columns, 4)
    wanted = fdk(images, poses_of(geometry), positions_of(volume))
    assert (
        figure(relative_rms(reconstruct(images, geometry, volume=volume, **PLAIN_FDK).volume, wanted))
        <= ROUNDING
    )


FEW_VOXELS = {"size": [20, 20, 4], "voxel_mm": 1}


def many_views(views):
    """The phantom is so smooth that a thousand views already give the limit."""
    geometry = scanner(even_turn(views), pixel_mm=2)
    return project([Blob((3, -2, 0.5), 3, PER_MM)], poses_of(geometry), 32, 8), geometry


@pytest.fixture(scope="module")
def limit_of_many_views():
    images, geometry = many_views(1000)
    return fdk(images, poses_of(geometry), positions_of(FEW_VOXELS))


@pytest.mark.parametrize("views", [1025, 2049, 4320, pytest.param(70000, marks=pytest.mark.slow)])
def test_many_views(views, limit_of_many_views, figure):
    images, geometry = many_views(views)
    result = reconstruct(images, {**geometry, "angles_deg": FULL_TURN}, volume=FEW_VOXELS, **PLAIN_FDK)
    assert figure(relative_rms(result.volume, limit_of_many_views)) <= ROUNDING


def test_tall_volume(figure):
    geometry = scanner(even_turn(24), pixel_mm=1)
    volume = {"size": [8, 8, 70000], "voxel_mm": [2, 2, 2e-4]}
    images = project(blobs(14), poses_of(geometry), 64, 40)
    got = reconstruct(images, geometry, volume=volume, **PLAIN_FDK).volume
    chosen = np.r_[0:70000:211, 65530:65540, 69999]
    wanted = fdk(images, poses_of(geometry), positions_of(volume)[chosen])
    assert figure(relative_rms(got[chosen], wanted)) <= ROUNDING
    assert np.abs(np.diff(got, axis=0)).max() < 0.01 * PER_MM


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ([2**22, 2**22, 2**22], "262144"),
        ([2**32 + 8, 8, 8], "262144"),
        ([8, 8, 2**64 + 8], "4194304"),
    ],
)
def test_size_that_overflows_is_refused(size, cause, folder):
    volume = {"size": size, "voxel_mm": 1e-6}
    assert cause in refusal(write_scan(folder, np.zeros((8, 4, 16)), scanner(even_turn(8)), volume=volume))


@pytest.mark.host_only
def test_largest_size_allowed_fails_before_it_allocates(folder):
    volume = {"size": [262144, 262144, 4194304], "voxel_mm": 1e-6}
    done = call(write_scan(folder, np.zeros((8, 4, 16)), scanner(even_turn(8)), volume=volume))
    assert done.returncode in (1, 2)
    assert "free" in done.stderr
    assert not list(folder.glob("volume*"))


def link_views(folder, views, side, **sections):
    """A centred ball looks the same from every angle, so one file stands for all the views."""
    geometry = scanner([0], pixel_mm=64 / side)
    image = project([BODY], poses_of(geometry), side, side)[0]
    save_stack(folder / "view_0.tif", np.uint16(np.round(50000 * np.exp(-image))))
    for view in range(1, views):
        os.link(folder / "view_0.tif", folder / f"view_{view}.tif")
    projections = {"files": "view_*.tif", "flats": 50000}
    return write_config(
        folder, projections=projections, geometry={**geometry, "angles_deg": FULL_TURN}, **sections
    )


@pytest.mark.heavy
def test_more_than_2_to_31_samples(folder, figure):
    volume = {"size": [64, 64, 66], "voxel_mm": 0.5}
    result = run(link_views(folder, 2049, 1024, volume=volume, compute={"slabs": 1}))
    positions = positions_of(volume)
    assert figure(abs(mean_near(result.volume, 0, 3, positions) / PER_MM - 1)) < 0.005
    clear = (np.abs(np.linalg.norm(positions, axis=-1) - 10) > 1.5) & (radii_of(positions) < 15)
    assert relative_rms(result.volume[clear], attenuation_at([BODY], positions[clear])) < 0.03


@pytest.mark.heavy
def test_more_than_2_to_32_voxels_in_one_slab(folder, figure):
    voxel_mm, slices, kept = 1 / 128, 1025, 3
    geometry = scanner(even_turn(16), pixel_mm=1)
    images = project([*blobs(14), Ball((2, 1, 4), 3, PER_MM)], poses_of(geometry), 64, 32)
    volume = {"size": [2048, 2048, slices], "voxel_mm": voxel_mm}
    report = report_of(write_scan(folder, images, geometry, volume=volume, compute={"slabs": 1}))
    if report["slabs"] > 1:
        pytest.skip("the device cannot hold 16 GiB in one slab")

    with tifffile.TiffFile(report["output"]) as stack:
        assert stack.is_bigtiff
        assert len(stack.pages) == slices
        for name, first in [("first", 0), ("last", slices - kept)]:
            height_mm = (first + (kept - slices) / 2) * voxel_mm
            part = {"size": [2048, 2048, kept], "voxel_mm": voxel_mm, "center_mm": [0, 0, height_mm]}
            alone = reconstruct(images, geometry, volume=part).volume
            got = np.array([stack.pages[first + i].asarray() for i in range(kept)])
            assert figure(relative_rms(got, alone), name) <= ROUNDING


@pytest.mark.heavy
def test_volume_four_times_the_memory_caps(folder):
    config = link_views(folder, 360, 512, volume={"size": [512] * 3, "voxel_mm": 1 / 16})
    free = run(config)
    caps = ["--set", "compute.device_memory_mb=128", "--set", "compute.host_memory_mb=128"]
    capped = run(config, *caps)
    assert capped.report["slabs"] > 4
    assert np.array_equal(capped.volume, free.volume)
    assert capped.volume[248:264, 248:264, 248:264].mean() == pytest.approx(PER_MM, rel=0.005)
    if DEVICE == "cpu" and not IS_SANITIZED:
        status, _, _, peak_mib = cost_of(config, *caps)
        assert status == 0 and peak_mib < 128 + 32


@pytest.mark.skipif(DEVICE != "gpu", reason="only a GPU has a watchdog")
def test_no_launch_comes_near_a_displays_watchdog(folder, figure):
    """It allows 2 s. All slices of job B's volume are in one slab, if the card holds them."""
    config = link_views(
        folder, 360, 1024, volume={"size": [1024] * 3, "voxel_mm": 1 / 32}, compute={"slabs": 1}
    )
    report = report_of(config, "--set", "compute.lanes=1", "--set", "output.type=uint8")
    assert 0 < figure(report["seconds"]["longest_launch"]) < 0.5
