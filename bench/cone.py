"""Compares the cone correction with plain FDK, on phantoms of ellipsoids with the flaws of real scans.

    python3 bench/cone.py build/fdkrecon [MEASURED_CONFIG...]

The error is the RMS difference from the phantom, two voxels away from its edges, over 0.02/mm: first inside
the material, then with the air too. A measured scan has no truth, so for each the RMS change is given, over
the RMS of its volume.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from auto_corrections import TALL_MM, Array, Ellipsoid, Section, poses_of, project

PER_MM, AXIS_MM, PIXELS, VIEWS = 0.02, 100, 80, 160
HALF_CONES_DEG = 3, 10, 20
SCANS = "full turn", "noise", "row gains", "short scan", "half fan"

# Lengths are in units of the sample's radius, and attenuations in units of PER_MM.
PHANTOMS: dict[str, list[Ellipsoid]] = {
    "Shepp-Logan": [
        ((0, 0, 0), (0.69, 0.92, 0.9), 2),
        ((0, 0, 0), (0.6624, 0.874, 0.88), -0.98),
        ((-0.22, 0, -0.25), (0.16, 0.41, 0.21), -0.02),
        ((0.22, 0, -0.25), (0.11, 0.31, 0.22), -0.02),
        ((0, 0.35, -0.25), (0.21, 0.25, 0.5), 0.02),
    ],
    "Ball": [((0, 0, 0), (0.85, 0.85, 0.85), 1)],
    "Small ball, far out": [((0.5, 0, 0.6), (0.15, 0.15, 0.15), 1)],
    "Ball with a metal disc": [((0, 0, 0), (0.8, 0.8, 0.9), 1), ((0.2, 0, 0.5), (0.2, 0.2, 0.03), 20)],
    "Defrise discs": [((0, 0, 0.22 * level), (0.7, 0.7, 0.09), 1) for level in range(-3, 4)],
    "Rod": [((0.1, 0, 0), (0.7, 0.7, TALL_MM), 1)],
    "Truncated": [((0, 0, 0), (1.4, 1.3, 1), 1)],
}


def without_and_with(program: Path, config: Path, folder: Path) -> tuple[list[Array], Section]:
    volumes, output = [], folder / "volume.tif"
    for cone in "false", "true":
        options = [f"--set=corrections.cone={cone}", f"--set=output.path={output}", "--overwrite", "--json"]
        done = subprocess.run([program, config, *options], capture_output=True, check=True)
        volumes.append(tifffile.imread(output))
    return volumes, json.loads(done.stdout)["volume"]


def errors_of(volumes: list[Array], grid: Section, shapes: list[Ellipsoid]) -> list[float]:
    steps = [np.arange(size) - (size - 1) / 2 for size in grid["size"]]
    offsets = np.stack(np.meshgrid(*steps[::-1], indexing="ij")[::-1], -1)
    points = offsets * grid["voxel_mm"] + grid["center_mm"]
    truth, is_counted, margin_mm = np.zeros(points.shape[:3]), volumes[0] != 0, 2 * grid["voxel_mm"][0]
    for centre, radii, per_mm in shapes:
        inner, middle, outer = (
            np.square((points - centre) / np.maximum(radii + side * margin_mm, 1e-9)).sum(-1) < 1
            for side in (-1, 0, 1)
        )
        truth += per_mm * middle
        is_counted &= inner | ~outer
    regions = is_counted & (truth > 0), is_counted
    return [100 * np.sqrt(np.mean((v - truth)[region] ** 2)) / PER_MM for region in regions for v in volumes]


def measure(program: Path, phantom: str, half_cone_deg: float, scan: str, folder: Path) -> list[float]:
    radius_mm = 0.9 * AXIS_MM * np.sin(np.radians(half_cone_deg))
    shapes = [(radius_mm * np.array(c), radius_mm * np.array(r), PER_MM * m) for c, r, m in PHANTOMS[phantom]]
    angles_deg = np.arange(VIEWS) / VIEWS * (200 + 2 * half_cone_deg if scan == "short scan" else 360)
    geometry: Section = {
        "source_to_axis_mm": AXIS_MM,
        "source_to_detector_mm": 2 * AXIS_MM,
        "pixel_mm": 4 * AXIS_MM * np.tan(np.radians(half_cone_deg)) / PIXELS,
        "angles_deg": angles_deg.tolist(),
        "axis_offset_px": 16 * (scan == "half fan"),
        "axis_tilt_deg": 0,
        "direction": "as-given",
    }
    views = project(shapes, poses_of(geometry, angles_deg), PIXELS, 48 if scan == "half fan" else PIXELS)
    random, across = np.random.default_rng(0), 2 * radius_mm * PER_MM
    views += random.normal(0, 0.01 * across * (scan in ("noise", "half fan")), views.shape)
    views += random.normal(0, 0.002 * across * (scan == "row gains"), (PIXELS, 1))
    tifffile.imwrite(folder / "scan.tif", views.astype(np.float32), photometric="minisblack")
    config = {
        "projections": {"files": "scan.tif", "values": "attenuation"},
        "geometry": geometry,
        "corrections": {"bad_pixels": False, "drift": False, "flux": False},
        "accept": "all",
    }
    (folder / "config.json").write_text(json.dumps(config))
    return errors_of(*without_and_with(program, folder / "config.json", folder), shapes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("measured", type=Path, nargs="*")
    options = parser.parse_args()
    print("| Half cone | Phantom |", " | ".join(SCANS), "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for half_cone_deg, phantom in itertools.product(HALF_CONES_DEG, PHANTOMS):
            errors = (measure(options.program, phantom, half_cone_deg, scan, folder) for scan in SCANS)
            cells = ("{:.2f} to {:.2f}%; {:.2f} to {:.2f}%".format(*each) for each in errors)
            print(f"| {half_cone_deg}° | {phantom} |", " | ".join(cells), "|", flush=True)
        for config in options.measured:
            (plain, corrected), _ = without_and_with(options.program, config, folder)
            print(f"{config}: changed by {np.linalg.norm(corrected - plain) / np.linalg.norm(plain):.2%}")


if __name__ == "__main__":
    main()
