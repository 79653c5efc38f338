"""Values are attenuation in 1/mm, whatever the sampling and the filter."""

import numpy as np
import pytest
from base_scan import BODY, PER_MM, SLICE, mean_near, middle_slice
from phantoms import Ball, even_turn, poses_of, positions_of, project, radii_of, relative_rms, scanner
from program import ROUNDING, reconstruct

WINDOWS = {
    "ram-lak": np.ones_like,
    "shepp-logan": lambda t: np.sinc(t / 2),
    "cosine": lambda t: np.cos(np.pi * t / 2),
    "hamming": lambda t: 0.54 + 0.46 * np.cos(np.pi * t),
    "hann": lambda t: np.cos(np.pi * t / 2) ** 2,
}
FILTERS = [*((window, 1) for window in WINDOWS), ("hann", 0.5), ("cosine", 0.3), ("ram-lak", 0.6)]


def check_ball(result, figure):
    positions = positions_of(result.report["volume"])
    assert figure(abs(mean_near(result.volume, 0, 1, positions) / PER_MM - 1), "centre") < 0.005
    radii = radii_of(positions)
    air = result.volume[(radii > 12) & (radii < 15)].mean(dtype=float)
    assert figure(abs(air), "air") < 2e-5


@pytest.mark.parametrize(("window", "cutoff"), FILTERS)
def test_ball_with_every_filter(window, cutoff, figure):
    check_ball(middle_slice(scanner(range(360)), [BODY], filter={"window": window, "cutoff": cutoff}), figure)


SAMPLINGS = {
    "90 views": (scanner(even_turn(90)), SLICE),
    "720 views": (scanner(even_turn(720)), SLICE),
    "small voxels": (scanner(range(360)), {"size": [192, 192, 1], "voxel_mm": 0.125}),
    "large voxels": (scanner(range(360)), {"size": [60, 60, 1], "voxel_mm": 0.5}),
    "tall voxels": (scanner(range(360)), {"size": [96, 96, 2], "voxel_mm": [0.25, 0.25, 0.5]}),
    "tall pixels": (scanner(range(360), pixel_mm=[0.5, 1]), SLICE),
    "magnification 1.1": (scanner(range(360), 200, 220, 0.275), SLICE),
    "magnification 20": (scanner(range(360), 200, 4000, 5), SLICE),
}


@pytest.mark.parametrize("name", SAMPLINGS)
def test_ball_with_every_sampling(name, figure):
    geometry, volume = SAMPLINGS[name]
    check_ball(middle_slice(geometry, [BODY], volume=volume), figure)


@pytest.mark.parametrize(("window", "cutoff"), FILTERS)
def test_frequency_response(window, cutoff, figure):
    """With all views but one empty, the voxels along the axis' plane hold that view's filtered row."""
    columns, views = 256, 6  # of eight or more, the one would be left out as a bad projection
    geometry = scanner(even_turn(views), 5e4, 1e5, 1)
    x = np.arange(columns) - (columns - 1) / 2
    fractions = np.linspace(0.04, 0.96, 24)  # of Nyquist, one in each row
    packets = np.cos(np.pi * fractions[:, None] * x) * np.exp(-0.5 * (x / 28) ** 2)
    images = np.zeros((views, len(fractions), columns))
    images[0] = packets[::-1]
    volume = {"size": [columns, 1, len(fractions)], "voxel_mm": 0.5, "mask": False}
    settings = {"volume": volume, "filter": {"window": window, "cutoff": cutoff}, "accept": "all"}
    got = reconstruct(images, geometry, **settings).volume

    frequencies = np.fft.rfftfreq(16 * columns)
    t = 2 * frequencies / cutoff
    response = frequencies / 0.5 * np.where(t <= 1, WINDOWS[window](t), 0)
    wanted = np.pi / views * np.fft.irfft(np.fft.rfft(packets, 16 * columns) * response)[:, :columns]
    # A window that ends in a step is only as sharp as the transform is long.
    clear = np.abs(fractions - cutoff) > (0.06 if window == "ram-lak" and cutoff < 1 else -1)
    assert figure(relative_rms(got[clear, 0], wanted[clear])) < 2 * ROUNDING


@pytest.mark.parametrize("per_mm", [1e-9, 1e6])
def test_extreme_attenuations_survive_half_precision(per_mm, figure):
    geometry = scanner(even_turn(90))
    images = project([Ball((0, 0, 0), 10, per_mm)], poses_of(geometry), 128, 4)
    volume = reconstruct(images, geometry, volume=SLICE).volume
    assert figure(abs(mean_near(volume, 0, 5) / per_mm - 1)) < 0.005
