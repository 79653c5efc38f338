"""The faultless scans of bench/mishaps.py: simulated with the flaws of real scanners, or measured."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import air_or_sample
import auto_corrections
import numpy as np
import tifffile
from auto_corrections import FIELD_MM, TALL_MM, Array, Ellipsoid, Section, poses_of, project

SAMPLES = [
    *[
        "body",
        "body",
        "body",
        "compact",
        "grains",
        "foam",
        "foam",
        "metal",
        "metal",
        "faint",
        "discs",
        "ball",
    ],
    *["round rod", "tall rod", "rod off the axis", "tall oval", "plate", "truncated", "zoom", "oval zoom"],
    *["wide tube", "layered rod", "bath"],
]
ALIGNMENT = ("axis_offset_px", "axis_tilt_deg", "direction")
MOST_SLICES = 12


@dataclass
class Size:
    """What a simulated scan's size and dose are drawn from."""

    columns: list[int]
    rows: list[int]
    views: list[int]
    least_photons: int


SIZES = {
    "usual": Size([96, 96, 112, 128], [16, 48, 48, 64, 64], [144, 180, 180, 181, 240], 5000),
    # Many of these have more noise than signal in their volumes.
    "tiny": Size(
        [48, 64, 64, 80, 96],
        [1, 8, 16, 24, 32, 32, 48, 48],
        [24, 36, 48, 60, 72, 90, 90, 91, 120, 120, 180],
        200,
    ),
}


@dataclass
class Scan:
    """Images, and what the user states about them."""

    title: str
    images: Array
    projections: Section  # the config's section, without `files`; `flats` may be an array of images
    geometry: Section  # without the angles
    angles_deg: Array
    stated_as: str  # "range", "step" or "poses"; uneven angles are listed
    typed: tuple[str, ...]  # the keys of ALIGNMENT that the config gives; the others are left to "auto"
    air: float  # the pixel value of air
    black: float  # the pixel value with the beam off
    volume: Section
    # For simulations: takes images at these poses, of this sample (True) or of another.
    expose: Callable[[Array, bool], Array] | None = None
    without_noise: Callable[[Array], Array] | None = None  # likewise, of this sample
    wobble_px: float = 0
    shifts_px: Array = field(default_factory=lambda: np.zeros((1, 2)))  # of each image: right and down
    second_series: int = 0  # if not 0, each view has a file, and the names change at this view

    def poses(self) -> Array:
        poses, angles = poses_of(self.geometry, self.angles_deg), np.radians(self.angles_deg)[:, None]
        poses[:, 1] += self.wobble_px * (np.sin(2 * angles) * poses[:, 2] + np.cos(3 * angles) * poses[:, 3])
        poses[:, 1] -= (self.shifts_px[:, :, None] * poses[:, 2:]).sum(1)
        return poses

    def only(self, kept: Any) -> "Scan":
        return replace(self, images=self.images[kept], angles_deg=self.angles_deg[kept])

    def has_every_direction(self) -> bool:
        """Whether the widest gap in the directions, which repeat after 180 degrees, is a moderate one."""
        directions = np.sort(self.angles_deg % 180)
        return len(directions) >= 12 and bool(np.diff(directions, append=directions[0] + 180).max() <= 30)

    def stated_geometry(self) -> Section:
        if self.stated_as == "poses":
            return {"vectors": self.poses().reshape(-1, 12).round(7).tolist()}
        steps, angles = np.diff(self.angles_deg), self.angles_deg.round(6).tolist()
        if np.ptp(steps) < 1e-9:
            size = steps.mean() * (len(angles) if self.stated_as == "range" else 1)
            angles = {"start": angles[0], self.stated_as: round(size, 9)}
        keys = {**self.geometry, "angles_deg": angles, "direction": "as-given"}
        return {key: value for key, value in keys.items() if key in self.typed or key not in ALIGNMENT}

    def write(self, folder: Path) -> None:
        """Writes the images and config.json into an empty folder."""
        projections = {"files": "scan.tif", **self.projections}
        if "raw" in projections:
            projections["files"] = "scan.raw"
            self.images.tofile(folder / "scan.raw")
        elif self.second_series:
            projections["files"] = "*_*.tif"
            for view, image in enumerate(self.images):
                name = f"a_{view:04}" if view < self.second_series else f"b_{view - self.second_series:04}"
                tifffile.imwrite(folder / f"{name}.tif", image)
        else:
            tifffile.imwrite(folder / "scan.tif", self.images, photometric="minisblack")
        if isinstance(projections.get("flats"), np.ndarray):
            tifffile.imwrite(folder / "flats.tif", projections["flats"], photometric="minisblack")
            projections["flats"] = "flats.tif"
        config = {
            "projections": projections,
            "geometry": self.stated_geometry(),
            "volume": self.volume,
            "output": {"path": "volume.tif", "overwrite": True, "report": False},
            "compute": {"devices": "cpu", "threads": 1},
        }
        (folder / "config.json").write_text(json.dumps(config))


def volume_of(geometry: Section, rows: int, columns: int) -> Section:
    """Voxels of one pixel across 90% of the field of view, in a few slices that span 60% of its height."""
    voxel_mm = geometry["pixel_mm"] * geometry["source_to_axis_mm"] / geometry["source_to_detector_mm"]
    width = int(0.9 * (columns + 2 * abs(geometry.get("axis_offset_px", 0))))
    slices = int(np.clip(0.6 * rows, 1, MOST_SLICES))
    return {
        "size": [width, width, slices],
        "voxel_mm": [voxel_mm, voxel_mm, voxel_mm * max(0.6 * rows / MOST_SLICES, 1)],
        "center_mm": [0, 0, 0],
    }


def shapes_of(sample: str, random: np.random.Generator) -> list[Ellipsoid]:
    between, per_mm = random.uniform, 0.04 * 10 ** random.uniform(-0.6, 0.4)

    def body(per_mm: float, count: int, least: float, most: float) -> list[Ellipsoid]:
        """An oval with inserts, which add between `least` and `most` times its attenuation."""
        inserts: list[Ellipsoid] = [
            (between(-5, 5, 3), between(0.5, 1.8, 3), per_mm * between(least, most)) for _ in range(count)
        ]
        return [(between(-1, 1, 3), between(7.5, 10, 3), per_mm), *inserts]

    def pores() -> list[Ellipsoid]:
        cells = np.mgrid[-2:3, -2:3, -1:2].reshape(3, -1).T * 3.6
        cells = random.permutation(cells[np.hypot(cells[:, 0], cells[:, 1]) < 8.1])[:36]
        return [(cell + between(-0.4, 0.4, 3), between(0.9, 1.4, 3), -per_mm) for cell in cells]

    def discs() -> list[Ellipsoid]:
        radii = (between(6, 10), between(6, 10), between(0.4, 1.2))
        return [((*between(-1, 1, 2), z), radii, per_mm) for z in [0, 3, -3, 6, -6][: random.integers(1, 6)]]

    samples: dict[str, Callable[[], list[Ellipsoid]]] = {
        "body": lambda: body(per_mm, int(random.integers(3, 10)), -0.5, 2),
        "faint": lambda: body(per_mm / 15, 5, -0.5, 2),
        "metal": lambda: body(0.03, 3, -0.5, 1) + body(0.03, int(random.integers(1, 5)), 15, 70)[1:],
        "foam": lambda: [((0, 0, 0), (10.4, 10.4, TALL_MM), per_mm), *pores()],
        "discs": discs,
        "ball": lambda: [((0, 0, 0), [between(4, 10.5)] * 3, per_mm)],
        "round rod": lambda: [((0, 0, 0), [*[between(3, 10.5)] * 2, TALL_MM], per_mm)],
        "layered rod": lambda: air_or_sample.shapes_of(sample, 0, random),
        "bath": lambda: air_or_sample.shapes_of(sample, 0, random),
    }
    return samples[sample]() if sample in samples else auto_corrections.shapes_of(sample, random)


def trajectory_of(orbit: str, fan_deg: float, views: int, random: np.random.Generator) -> Array:
    arc_deg = {
        "short scan": np.ceil(180 + fan_deg + 360 / views + random.uniform(0, 60)),
        "half turn": 180,
        "two turns": 720,
    }.get(orbit, 360)
    views = max(views, 60) if orbit == "two turns" else views
    places = np.arange(views, dtype=float)
    if orbit == "uneven angles":
        places += random.uniform(-0.3, 0.3, views) + views / 100 * np.sin(2 * np.pi * places / views)
    start_deg = random.choice([0, 0, round(random.uniform(0, 360), 1)])
    return np.asarray(start_deg + random.choice([1, 1, -1]) * arc_deg * places / views)


def smoothed(images: Array, sigma_px: float) -> Array:
    """A Gaussian blur of each image."""
    by_row, by_column = (
        np.exp(-0.5 * (np.subtract.outer(np.arange(size), np.arange(size)) / sigma_px) ** 2)
        for size in images.shape[1:]
    )
    return np.asarray((by_row / by_row.sum(1)[:, None]) @ images @ (by_column / by_column.sum(0)))


def geometry_of(orbit: str, reach_mm: float, rows: int, columns: int, random: np.random.Generator) -> Section:
    distance_mm = 400 if orbit == "half turn" else random.choice([30, 50, 100, 200, 400, 1000])
    distance_mm = float(np.ceil(max(distance_mm, 1.5 * reach_mm)))
    is_misaligned = random.random() < 0.6
    offset_px = is_misaligned * random.uniform(-3, 3)
    if orbit == "half fan":
        offset_px = random.choice([-1, 1]) * random.uniform(0.2, 0.38) * columns
    return {
        "source_to_axis_mm": distance_mm,
        "source_to_detector_mm": 2 * distance_mm,
        "pixel_mm": 4 * FIELD_MM / (columns + (orbit == "half fan") * 2 * abs(offset_px)),
        "axis_offset_px": round(offset_px, 2),
        "axis_tilt_deg": round(is_misaligned * (rows >= 16) * random.uniform(-1.5, 1.5), 2),
        "row_offset_px": round(random.choice([0, 0, random.uniform(-0.1, 0.1)]) * rows, 1),
    }


def simulated_scan(seed: int, size: Size) -> Scan:
    random = np.random.default_rng(seed)
    sample = SAMPLES[seed % len(SAMPLES)]
    orbits = ["full turn", "short scan", "half fan", "uneven angles", "two turns", "half turn"]
    orbit = random.choice(orbits, p=[0.46, 0.2, 0.15, 0.1, 0.05, 0.04])
    columns, rows = int(random.choice(size.columns)), int(random.choice(size.rows))
    shapes, other_shapes = shapes_of(sample, random), shapes_of(random.choice(["body", "foam"]), random)
    reach_mm = max(np.hypot(*centre[:2]) + max(radii[:2]) for centre, radii, _ in shapes)
    geometry = geometry_of(orbit, reach_mm, rows, columns, random)
    fan_deg = 2 * np.degrees(np.arctan(1.15 * FIELD_MM / geometry["source_to_axis_mm"]))
    angles_deg = trajectory_of(orbit, fan_deg, random.choice(size.views), random)

    chances = {"hardening": 0.5, "scatter": 0.35, "blur": 0.5, "gain pattern": 0.5, "dead pixels": 0.2}
    flaws = [flaw for flaw, chance in chances.items() if random.random() < chance]
    soft_share, scatter = random.uniform(0.2, 0.6), random.uniform(0.03, 0.3)
    photons = (
        0
        if random.random() < 0.12
        else int(size.least_photons * (60000 / size.least_photons) ** random.random())
    )
    form = random.choice(["flats", "flats", "level", "auto", "auto", "8 bits", "transmission", "attenuation"])
    air = 220 if form == "8 bits" else int(random.uniform(12000, 50000))
    dark = int(random.choice([0, 400])) if form == "flats" else 0
    gain = np.ones((rows, columns))
    if "gain pattern" in flaws:
        spread = random.uniform(0.01, 0.05) if form == "flats" else random.uniform(0.002, 0.01)
        gain = random.normal(1, spread, gain.shape) * random.normal(1, spread / 2, columns)
        gain *= 1 - 4 * spread * np.linspace(-1, 1, columns) ** 2
    if "dead pixels" in flaws:
        gain[random.random(gain.shape) < 0.002] = 0

    def counts_of(light: Array, stream: int) -> Array:
        """Each stream has its own noise, so that a displaced sample changes nothing else. 0 has none."""
        if photons and stream:
            noise = np.random.default_rng([seed, stream]).standard_normal(light.shape, np.float32)
            light = light + np.sqrt(light / photons) * noise
        kind = np.uint8 if form == "8 bits" else np.uint16
        return np.asarray(np.clip(np.rint(air * gain * light + dark), 0, np.iinfo(kind).max), kind)

    def expose(poses: Array, is_own_sample: bool, is_noisy: bool = True) -> Array:
        integrals = project(shapes if is_own_sample else other_shapes, poses, rows, columns)
        light = np.exp(-integrals)
        if "hardening" in flaws:
            light = soft_share * np.exp(-1.8 * integrals) + (1 - soft_share) * np.exp(-0.6 * integrals)
        if "scatter" in flaws:
            light += scatter * smoothed(light * integrals, columns / 6)
        counts = counts_of(smoothed(light, 0.6) if "blur" in flaws else light, is_noisy * (1 + is_own_sample))
        if form not in ("transmission", "attenuation"):
            return counts
        transmission = (np.maximum(counts, 0.5) / air).astype(np.float32)
        return transmission if form == "transmission" else -np.log(transmission)

    few_views = project(shapes, poses_of(geometry, angles_deg[::6]), rows, columns)
    if form == "auto" and np.mean(few_views == 0) < 0.1:
        form = "level"
    forms: dict[str, Section] = {
        "flats": {"flats": counts_of(np.ones((5, rows, columns)), 3), "darks": dark},
        "auto": {},
        "transmission": {"values": form},
        "attenuation": {"values": form},
    }
    levels = {"transmission": (1, 0.5 / air), "attenuation": (0, np.log(2 * air))}.get(
        form, (air + dark, dark)
    )
    stated_as = random.choice(["range", "step", "poses"], p=[0.6, 0.28, 0.12])
    typed = ALIGNMENT if random.random() < 0.35 else ("axis_offset_px",) if orbit == "half fan" else ()
    traits = [sample, orbit, f"{len(angles_deg)} x {columns} x {rows}", f"fan {fan_deg:.0f}", stated_as, form]
    traits += [f"{photons or 'unlimited'} photons", *flaws, *(["typed axis"] if typed == ALIGNMENT else [])]
    scan = Scan(
        ", ".join(traits),
        few_views,
        forms.get(form, {"flats": air}),
        geometry,
        angles_deg,
        stated_as,
        typed,
        *levels,
        volume_of(geometry, rows, columns),
        expose,
        lambda poses: expose(poses, True, False),
        random.uniform(0, 1.5) if stated_as == "poses" and rows > 1 else 0,
    )
    return replace(scan, images=expose(scan.poses(), True))


def measured_scan(path: Path, typed: tuple[str, ...]) -> Scan:
    """Reads a config of TIFF images, whose angles are a list or a step, and whose `flats` are one level."""
    config = json.loads(path.read_text())
    projections, geometry = config["projections"], config["geometry"]
    pages = [tifffile.imread(file) for file in sorted(path.parent.glob(projections.pop("files")))]
    images, angles = np.stack(pages) if pages[1:] else pages[0], geometry.pop("angles_deg")
    if isinstance(angles, dict):
        angles = angles.get("start", 0) + angles["step"] * np.arange(len(images), dtype=float)
    images = images.reshape(len(angles), -1, images.shape[-1])
    air, volume = projections.get("flats", 0), volume_of(geometry, *images.shape[1:])
    title = path.parent.name + (", typed axis" if typed else "")
    return Scan(title, images, projections, geometry, np.array(angles), "range", typed, air, 0, volume)
