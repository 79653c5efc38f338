"""Measures the test for air on random scans whose background is darker than the flat field.

    python3 bench/air_or_sample.py build/fdkrecon 1800

A wide sample or container darkens some of them, and these should be left wherever their curvature shows. The
others have air under flat fields that are too bright, and should be scaled.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from auto_corrections import FIELD_MM, TALL_MM, Ellipsoid, line_integrals

WIDE = ["layered rod", "layered rod", "bath", "tube", "bath or tube over 5 fields"]
IN_AIR = ["flats 3 to 12% too bright", "flats 12 to 100% too bright", "3 to 6 columns of air"]
KINDS = WIDE + IN_AIR


def shapes_of(kind: str, columns: int, random: np.random.Generator) -> list[Ellipsoid]:
    between, per_mm = random.uniform, 0.04 * 10 ** random.uniform(-1, 0.3)

    def rod(radius: float, attenuation: float) -> list[Ellipsoid]:
        return [((0, 0, 0), (radius, radius, TALL_MM), attenuation)]

    def tube(radius: float, wall: float, attenuation: float) -> list[Ellipsoid]:
        return rod(radius, attenuation) + rod(radius - wall, -attenuation)

    if kind == "layered rod":
        radius, pitch = between(12.2, 24), between(0.6, 3)
        wall = pitch * between(0.2, 0.6)
        shapes = rod(radius, per_mm) + rod(between(2, 8), per_mm * random.choice([0, between(2, 20)]))
        for outside in np.arange(2 + wall, radius, pitch):
            shapes += tube(outside, wall, per_mm * random.choice([1, 3]))
        return shapes
    if kind == "3 to 6 columns of air":
        return rod(FIELD_MM * (1 - 2 * between(3.2, 6.5) / columns), per_mm)
    ball: list[Ellipsoid] = [((0, 0, 0), [between(4, 10.5)] * 3, per_mm)]
    oval: list[Ellipsoid] = [(between(-1, 1, 3), between(4, 10, 3), per_mm)]
    sample = [ball, oval, rod(between(4, 10), per_mm)][random.integers(3)]
    if kind in IN_AIR:
        return sample
    radius = FIELD_MM * (between(1.5, 5) if kind in ("bath", "tube") else between(5, 16))
    integral = 10 ** between(-1.5, 0.2)
    is_bath = kind == "bath" or (kind != "tube" and random.random() < 0.5)
    return sample + (rod(radius, integral / 2 / radius) if is_bath else tube(radius, 1, integral / 2))


def write_scan(folder: Path, seed: int) -> float:
    """Returns the air level that the projections truly have, relative to the flat field."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    views, rows, columns = (int(random.choice(sizes)) for sizes in ([48, 120], [32, 64], [96, 128]))
    distance_mm = int(random.choice([250, 1000]))
    geometry = {
        "source_to_axis_mm": distance_mm,
        "source_to_detector_mm": 2 * distance_mm,
        "pixel_mm": 4 * FIELD_MM / columns,
        "angles_deg": {"range": 360},
        "axis_offset_px": random.choice([0, random.uniform(-0.5, 0.5)]),
        "axis_tilt_deg": 0,
        "direction": "as-given",
    }
    shapes = shapes_of(kind, columns, random)
    is_round = not any(np.any(centre) for centre, _, _ in shapes)
    light = np.exp(-line_integrals(shapes, geometry, 1 if is_round else views, rows, columns))
    least, most = dict(zip(IN_AIR, [(1.03, 1.12), (1.12, 2), (1.05, 1.5)], strict=True)).get(kind, (1, 1))
    level, photons = 1 / random.uniform(least, most), int(10 ** random.uniform(3, 4.7))
    images: dict[str, tuple[Any, int]] = {
        "scan.tif": (photons * level * light, views),
        "flats.tif": (photons, 5),
    }
    for name, (mean, count) in images.items():
        counts = np.uint16(random.poisson(mean, (count, rows, columns)))
        tifffile.imwrite(folder / name, counts, photometric="minisblack")
    config = {
        "projections": {"files": "scan.tif", "flats": "flats.tif" if random.random() < 0.5 else photons},
        "geometry": geometry,
        "volume": {"size": [8, 8, 1], "voxel_mm": 0.2},
        "output": {"path": "volume.tif", "overwrite": True, "report": False},
        "compute": {"devices": "cpu", "threads": 1},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return level


def outcome_of(program: Path, seed: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        level = write_scan(Path(folder), seed)
        done = subprocess.run(
            [program, Path(folder, "config.json"), "--json"], capture_output=True, text=True
        )
    if done.returncode not in (0, 2):
        raise RuntimeError(done.stderr)
    if done.returncode:
        return "refused"
    levels = json.loads(done.stdout)["corrections"]["air_levels"]
    if levels and level == 1:
        return "scaled"
    if levels:
        return "scaled rightly" if np.allclose(levels, level, rtol=0.005) else "scaled wrongly"
    return "left, with both causes named" if "may be air" in done.stderr else "left"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("scans", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.scans)
    counts: Counter[tuple[str, str]] = Counter()
    with ProcessPoolExecutor(arguments.processes) as pool:
        outcomes = pool.map(partial(outcome_of, arguments.program.resolve()), seeds)
        for seed, outcome in zip(seeds, outcomes, strict=True):
            counts[KINDS[seed % len(KINDS)], outcome] += 1
            if outcome == "scaled wrongly":
                print(f"seed {seed}: {KINDS[seed % len(KINDS)]}: {outcome}", flush=True)
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind:30}{outcome:30}{count:5}")


if __name__ == "__main__":
    main()
