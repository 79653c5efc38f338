"""Measures the automatic flux and zinger corrections on random scans, each with and without a fault.

    python3 bench/auto_corrections.py build/fdkrecon 400

A scan without a fault must give exactly the same volume as with the corrections off. A fault is counted if it
causes an error of over 2% (relative RMS) with the corrections off. It is "cured" if they reduce the error to
under 2%, or to under a fifth.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

Array = NDArray[Any]
Section = dict[str, Any]
Ellipsoid = tuple[Any, Any, float]

TALL_MM = 1e4
FIELD_MM = 12
OFF = {"flux": False, "zingers": False}
SAMPLES = [
    *["compact", "grains", "fringes", "tall rod", "rod off the axis", "offset detector"],
    *["tall oval", "plate", "truncated", "zoom", "oval zoom", "wide tube"],
]
FAULTS = ["dim flats", "bright flats", "fade", "flicker", "step", "zingers"]


def shapes_of(sample: str, random: np.random.Generator) -> list[Ellipsoid]:
    """Ellipsoids: centre and half-axes in mm, and attenuation in 1/mm."""
    between, per_mm = random.uniform, 0.04 * 10 ** random.uniform(-1, 0.4)

    def rod(x: float, half_width: float, half_depth: float | None = None, factor: float = 1) -> Ellipsoid:
        return (x, 0, 0), (half_width, half_depth or half_width, TALL_MM), per_mm * factor

    inserts: list[Ellipsoid] = [
        (between(-4, 4, 3), [between(0.6, 1.5)] * 3, per_mm * between(-0.5, 2)) for _ in range(2)
    ]
    body: list[Ellipsoid] = [(between(-1, 1, 3), between(6.5, 10, 3), per_mm)]
    wide = between(13, 30)
    samples: dict[str, list[Ellipsoid]] = {
        "compact": body + inserts,
        "grains": [(between(-9, 9, 3), [between(1.5, 3)] * 3, 8 * per_mm) for _ in range(14)],
        "fringes": [*body, *((between(-4, 4, 3), [0.4] * 3, -per_mm) for _ in range(3))],
        "tall rod": [rod(between(0, 0.5), between(6, 11)), *inserts],
        "rod off the axis": [rod(between(5, 9), between(3, 6))],
        "tall oval": [rod(0, between(11.5, 16), between(5, 10)), *inserts],
        "offset detector": [rod(between(0, 4), between(10, 14), between(8, 14)), *inserts],
        "plate": [rod(0, between(14, 80), between(0.3, 1.5)), *inserts],
        "truncated": [rod(between(0, 2), between(12.5, 18)), *inserts],
        "zoom": [rod(between(0, 5), 4 * wide, factor=0.2), *inserts],
        "oval zoom": [rod(0, 4 * wide, wide * between(1, 4), factor=0.2), *inserts],
        "wide tube": [rod(0, wide + 1), rod(0, wide, factor=-1), *body],
    }
    return samples[sample]


def poses_of(geometry: Section, angles_deg: Array) -> Array:
    """For each view: the source, the detector's centre, and the steps to the next column and row, in mm."""
    angles, zero = np.radians(angles_deg), np.zeros(len(angles_deg))
    beam = np.stack([-np.sin(angles), np.cos(angles), zero], 1)
    right = np.stack([np.cos(angles), np.sin(angles), zero], 1)
    down, tilt = np.array([0, 0, -1]), np.radians(geometry.get("axis_tilt_deg", 0))
    column = geometry["pixel_mm"] * (np.cos(tilt) * right - np.sin(tilt) * down)
    row = geometry["pixel_mm"] * (np.cos(tilt) * down + np.sin(tilt) * right)
    source = -geometry["source_to_axis_mm"] * beam
    centre = source + geometry["source_to_detector_mm"] * beam
    centre -= geometry.get("axis_offset_px", 0) * column + geometry.get("row_offset_px", 0) * row
    return np.stack([source, centre, column, row], 1)


def project(shapes: list[Ellipsoid], poses: Array, rows: int, columns: int) -> Array:
    """Exact line integrals (view, row, column) along the rays through the pixels' centres.

    A ray's direction is linear in (1, column, row). The terms of the quadratic equation for its intersections
    with an ellipsoid are therefore quadratic forms in those three, and one matrix product evaluates each.
    """
    row, column = np.mgrid[:rows, :columns].reshape(2, -1)
    pixels = np.stack([np.ones(row.shape), column - (columns - 1) / 2, row - (rows - 1) / 2])
    products = (pixels[:, None] * pixels).reshape(9, -1)
    basis = np.stack([poses[:, 1] - poses[:, 0], poses[:, 2], poses[:, 3]], 1)

    def evaluate(forms: Array) -> Array:
        return np.asarray(forms.reshape(-1, 9) @ products)

    total = np.zeros((len(poses), rows * columns))
    for centre, radii, per_mm in shapes:
        start, steps = ((poses[:, 0] - centre) / radii)[:, :, None], basis / radii
        square, along = steps @ steps.swapaxes(1, 2), steps @ start
        reach = evaluate(along * along.swapaxes(1, 2) - square * (start.swapaxes(1, 2) @ start - 1))
        total += 2 * per_mm * np.sqrt(np.maximum(reach, 0, out=reach), out=reach) / evaluate(square)
    return np.asarray(total * np.sqrt(evaluate(basis @ basis.swapaxes(1, 2)))).reshape(-1, rows, columns)


def line_integrals(shapes: list[Ellipsoid], geometry: Section, views: int, rows: int, columns: int) -> Array:
    angles_deg = geometry["angles_deg"]["range"] * np.arange(views) / views
    return project(shapes, poses_of(geometry, angles_deg), rows, columns)


@dataclass
class Scan:
    sample: str
    geometry: Section
    light: Array  # each projection pixel's signal, as a fraction of the air level
    flats: Array  # the same for the flat fields
    form: str
    air: int  # in counts
    zingers: Array | None = None
    flux: Array | None = None  # if set, the counts are divided by it: a perfect flux correction


def scan_of(seed: int) -> Scan:
    random = np.random.default_rng(seed)
    sample = SAMPLES[seed % len(SAMPLES)]
    views, columns = random.choice([8, 36, 90, 90, 120]), random.choice([64, 96, 160])
    rows = random.choice([1, 16, 48, 48, 64])
    distance_mm = random.choice([200, 400, 1000])
    geometry = {
        "source_to_axis_mm": int(distance_mm),
        "source_to_detector_mm": int(2 * distance_mm),
        "pixel_mm": 4 * FIELD_MM / columns,
        "angles_deg": {"range": 360 if sample == "offset detector" else int(random.choice([360, 360, 220]))},
        "axis_offset_px": 0.35 * columns if sample == "offset detector" else random.uniform(-2, 2),
        "axis_tilt_deg": 0,
        "direction": "as-given",
    }
    integrals = line_integrals(shapes_of(sample, random), geometry, views, rows, columns)
    light = np.exp(-integrals)
    if sample == "fringes":
        bends = sum(
            np.diff(integrals, 2, axis, *np.split(integrals.take([0, -1], axis), 2, axis)) for axis in (1, 2)
        )
        light *= np.exp(random.uniform(0.05, 0.6) * bends / np.abs(bends).max())
    form = random.choice(["flats", "flats", "level", "auto", "8 bits", "transmission", "attenuation"])
    photons = 0 if random.random() < 0.2 else int(100 * 600 ** random.random())
    flats = np.ones((random.choice([1, 5]), rows, columns))
    if form == "flats":
        flats *= random.normal(1, 0.01, (rows, columns)) * (1 - 0.15 * np.linspace(-1, 1, columns) ** 2)
        light = light * flats[0]
    if photons:
        light, flats = (random.poisson(photons * images) / photons for images in (light, flats))
    air = 120 if form == "8 bits" else min(photons, 30000) or 30000
    return Scan(sample, geometry, light, flats, form, air)


def with_fault(scan: Scan, fault: str, seed: int) -> tuple[Scan, Scan]:
    """The faulty scan, and the same with a perfect correction."""
    random = np.random.default_rng([seed, 1])
    views = len(scan.light)
    if fault == "zingers":
        return replace(scan, zingers=random.random(scan.light.shape) < 10 ** random.uniform(-4.5, -2.7)), scan
    size = random.uniform(0.05, 0.4)
    flux = {
        "dim flats": np.full(views, 1 + size),
        "bright flats": np.full(views, 1 - size),
        "fade": np.linspace(1, 1 - size, views),
        "flicker": random.normal(1, size / 5, views),
        "step": np.where(np.arange(views) < random.uniform(0.2, 0.8) * views, 1, 1 - size),
    }[fault]
    faulty = replace(scan, light=scan.light * flux[:, None, None])
    return faulty, replace(faulty, flux=flux[:, None, None])


def reconstruct(program: Path, folder: Path, scan: Scan, corrections: Section) -> Array | None:
    """The volume, or None if the scan is refused."""
    top = 255 if scan.form == "8 bits" else 65535
    counts = np.minimum(np.rint(scan.air * scan.light), top)
    if scan.zingers is not None:
        counts[scan.zingers] = top
    images = counts.astype(np.uint8 if top == 255 else np.uint16)
    if scan.flux is not None:
        counts = images = np.float32(np.maximum(counts, 0.5) / scan.flux)
    projections = {
        "files": "scan.tif",
        "flats": {"flats": "flats.tif", "auto": "auto"}.get(scan.form, scan.air),
    }
    if scan.form in ("transmission", "attenuation"):
        projections = {"files": "scan.tif", "values": scan.form}
        images = np.float32(np.maximum(counts, 0.5) / scan.air)
        images = images if scan.form == "transmission" else -np.log(images)
    tifffile.imwrite(folder / "scan.tif", images, photometric="minisblack")
    tifffile.imwrite(
        folder / "flats.tif", np.uint16(np.rint(scan.air * scan.flats)), photometric="minisblack"
    )
    _, rows, columns = images.shape
    height_mm = 2 * FIELD_MM / columns
    config = {
        "projections": projections,
        "geometry": scan.geometry,
        "corrections": corrections,
        "volume": {"size": [32, 32, rows], "voxel_mm": [0.6, 0.6, height_mm]},
        "output": {"path": "volume.tif", "overwrite": True, "report": False},
        "compute": {"devices": "cpu", "threads": 1},
    }
    (folder / "config.json").write_text(json.dumps(config))
    done = subprocess.run([program, folder / "config.json"], capture_output=True, text=True)
    if done.returncode not in (0, 2):
        raise RuntimeError(done.stderr)
    return None if done.returncode else tifffile.imread(folder / "volume.tif")


def outcomes_of(program: Path, folder: Path, seed: int) -> Iterator[tuple[str, str]]:
    """Yields (fault, outcome) for one scan: first without a fault, then with one."""
    scan = scan_of(seed)
    right = reconstruct(program, folder, scan, OFF)
    if right is None:
        return
    got = reconstruct(program, folder, scan, {})
    yield "none", "refused" if got is None else "same bits" if np.array_equal(got, right) else "altered"

    fault = FAULTS[seed // len(SAMPLES) % len(FAULTS)]
    faulty, corrected = with_fault(scan, fault, seed)
    right = reconstruct(program, folder, corrected, OFF)
    if right is None:
        return
    volumes = [reconstruct(program, folder, faulty, corrections) for corrections in (OFF, {})]
    before, after = (
        np.nan if v is None else np.linalg.norm(v - right) / np.linalg.norm(right) for v in volumes
    )
    if before > 0.02:
        outcome = "cured" if after < max(0.02, before / 5) else "worse" if after > 1.05 * before else "left"
        yield fault, "refused" if np.isnan(after) else outcome


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("scans", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    counts: Counter[tuple[str, bool, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.scans):
            sample = SAMPLES[seed % len(SAMPLES)]
            for fault, outcome in outcomes_of(arguments.program.resolve(), Path(folder), seed):
                counts[fault, SAMPLES.index(sample) >= SAMPLES.index("tall oval"), outcome] += 1
                if outcome not in ("same bits", "cured"):
                    print(f"seed {seed}: {sample}, {fault}: {outcome}")
    for (fault, lacks_air, outcome), count in sorted(counts.items()):
        print(f"{fault:14}{'no air' if lacks_air else 'air':8}{outcome:11}{count:5}")


if __name__ == "__main__":
    main()
