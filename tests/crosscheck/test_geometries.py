"""Every kind of circular scan, in both directions, against a smooth phantom."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from independent_fdk import fdk
from phantoms import (
    ALIGNED,
    attenuation_at,
    blobs,
    even_turn,
    matrices_of,
    poses_of,
    positions_of,
    project,
    relative_rms,
    rotation,
    scanner,
)
from program import PLAIN_FDK, reconstruct

COLUMNS, ROWS, PIXEL_MM = 96, 84, 0.667
TURN = even_turn(96, 11)
SHORT = 37 + 3 * np.arange(68)
UNEVEN = np.concatenate([np.arange(0, 90, 1.5), np.arange(90, 360, 4.5)])
JITTER = np.random.default_rng(1).uniform(-1.2, 1.2, len(TURN))
SKEW = {"axis_tilt_deg": 4, "detector_yaw_deg": -6, "detector_pitch_deg": 5, "row_offset_px": 4.5}


@dataclass
class Case:
    modes: str  # what the summary must call it
    angles_deg: np.ndarray
    keys: dict = field(default_factory=dict)
    form: str = "keys"
    wobbles: bool = False
    radius_mm: float = 14

    @property
    def limit(self):
        """Lines measured from one end only leave more of the cone's error, and of the few views' streaks."""
        return 0.03 if "short" in self.modes or "offset" in self.modes else 0.015


CASES = {
    "full turn": Case("full turn", TURN),
    "short": Case("short scan of 201 degrees", SHORT),
    "short across zero": Case("short scan of 270 degrees", (300 + 3 * np.arange(91)) % 360),
    "offset": Case("full turn, offset detector", TURN, {"axis_offset_px": 33.4}, radius_mm=22),
    "uneven": Case("full turn, uneven angles", UNEVEN),
    "shuffled": Case("full turn, uneven angles", np.random.default_rng(2).permutation(TURN + JITTER)),
    "wrapped and repeated": Case("full turn, 9 repeated angles", np.append(TURN, TURN[:9]) % 360 - 180),
    "three turns": Case("full turn, repeated as in 3 turns", 5 * np.arange(216)),
    "golden angle": Case("full turn, uneven angles", 137.50776 * np.arange(100)),
    "slight tilt": Case("full turn", TURN, {"axis_tilt_deg": 1.9}),
    "tilt 10": Case("full turn, rows levelled", TURN, {"axis_tilt_deg": 10}),
    "tilt -30, oblong pixels": Case(
        "full turn, rows levelled", TURN, {"axis_tilt_deg": -30, "pixel_mm": [PIXEL_MM, 0.8]}
    ),
    "row offset": Case("full turn", TURN, {"row_offset_px": -11.3}),
    "yaw": Case("full turn", TURN, {"detector_yaw_deg": 12}),
    "pitch": Case("full turn", TURN, {"detector_pitch_deg": -15}),
    "short, skew, uneven": Case(
        "short scan of 216 degrees, uneven angles, rows levelled", UNEVEN[:89], {**SKEW, "axis_offset_px": 2}
    ),
    "offset, skew, uneven": Case(
        "full turn, offset detector, uneven angles, rows levelled",
        TURN + JITTER,
        {**SKEW, "axis_offset_px": -28},
        radius_mm=20,
    ),
    "vectors": Case("full turn, per-view poses, rows levelled", TURN, SKEW, "vectors"),
    "matrices": Case("full turn, per-view poses, rows levelled", TURN, SKEW, "matrices"),
    "wobbling vectors, offset": Case(
        "full turn, offset detector, per-view poses", TURN, {"axis_offset_px": 25}, "vectors", True, 20
    ),
    "wobbling matrices, short": Case(
        "short scan of 201 degrees, per-view poses", SHORT, {}, "matrices", True
    ),
}


def wobbled(poses):
    """A sagging gantry with a loose detector, which moves by some pixels and up to 0.7 degrees."""
    random = np.random.default_rng(3)
    poses = poses.copy()
    phase = np.linspace(0, 4 * np.pi, len(poses))
    poses[:, 0] *= (1 + 0.004 * np.sin(phase))[:, None]
    poses[:, 0, 2] += 0.3 * np.cos(phase)
    poses[:, 1] += random.uniform(-1.5, 1.5, (len(poses), 3))
    for axis in range(3):
        poses[:, 2:] = poses[:, 2:] @ rotation(axis, random.uniform(-0.5, 0.5, len(poses)))
    return poses


@dataclass
class Trial:
    case: Case
    poses: np.ndarray
    images: np.ndarray
    positions: np.ndarray
    truth: np.ndarray
    error: float
    scan: str
    warnings: str


# Without the slow tests, the cases take turns at the two directions.
TRIALS = [
    pytest.param((name, way), id=f"{name}/{way}", marks=[pytest.mark.slow] * ((i + j) % 2))
    for i, name in enumerate(CASES)
    for j, way in enumerate(("as-given", "reversed"))
]


@pytest.fixture(scope="module", params=TRIALS)
def trial(request):
    name, direction = request.param
    case = CASES[name]
    geometry = scanner(
        case.angles_deg, **{"pixel_mm": PIXEL_MM, **ALIGNED, "direction": direction, **case.keys}
    )
    poses = wobbled(poses_of(geometry)) if case.wobbles else poses_of(geometry)
    if case.form == "vectors":
        geometry = {"vectors": poses}
    if case.form == "matrices":
        # A matrix means the same at any scale, of either sign.
        scales = np.resize([1, -250, 0.01], len(poses))[:, None, None]
        geometry = {"matrices": scales * matrices_of(poses, COLUMNS, ROWS), "pixel_mm": PIXEL_MM}
    parts = blobs(case.radius_mm, height=14 / case.radius_mm)
    images = project(parts, poses, COLUMNS, ROWS)
    volume = {"size": [25, 25, 13], "voxel_mm": [case.radius_mm / 12, case.radius_mm / 12, 1.2]}
    result = reconstruct(images, geometry, volume=volume, **PLAIN_FDK)

    positions = positions_of(volume)
    inside = np.linalg.norm(positions, axis=-1) < 0.9 * case.radius_mm
    truth = attenuation_at(parts, positions[inside])
    error = relative_rms(result.volume[inside], truth)
    return Trial(case, poses, images, positions[inside], truth, error, result.scan, result.warnings)


def test_recovers_the_phantom(trial, figure):
    assert figure(trial.error) < trial.case.limit
    assert trial.scan == trial.case.modes
    assert not trial.warnings


def test_errs_no_more_than_independent_fdk(trial, figure):
    error = relative_rms(fdk(trial.images, trial.poses, trial.positions), trial.truth)
    assert trial.error <= 1.25 * figure(error) + 0.002
