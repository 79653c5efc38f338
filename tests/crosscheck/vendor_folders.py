"""One simulated scan, laid out as each vendor's scanner would. Each writer returns the file to run."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import tifffile
from phantoms import Ball, blobs, poses_of, project, relative_rms, scanner
from program import DEVICES, reconstruct, run

VIEWS, COLUMNS, ROWS = 120, 72, 40
AXIS_MM, DETECTOR_MM, PIXEL_MM, AIR = 60, 150, 0.8, 50000
SAMPLE = [*blobs(8.5, 0.6), Ball((3, 2.5, -1.5), 1.6, 0.03), Ball((-4, 1, 2), 1.2, 0.04)]
VOLUME = {"size": [40, 40, 14], "voxel_mm": 0.45}
OPTIONS = ["--set", "volume.size=[40,40,14]", "--set", "volume.voxel_mm=0.45", "--overwrite"]
OPTIONS += ["--set", f"compute.devices={DEVICES}"]


@dataclass
class Scan:
    """The true geometry of a scan. The files state the angles, but neither the direction nor the offset."""

    direction: str = "as-given"
    angles_deg: np.ndarray = field(default_factory=lambda: np.arange(VIEWS) * 360 / VIEWS)
    shifts_px: np.ndarray = 0.0
    keys: dict = field(default_factory=dict)

    def geometry(self, angles_deg):
        keys = {"axis_offset_px": 3.4, "direction": self.direction, **self.keys}
        return scanner(angles_deg, AXIS_MM, DETECTOR_MM, PIXEL_MM, **keys)

    def poses(self):
        poses = poses_of(self.geometry(self.angles_deg))
        poses[:, 1] += np.reshape(self.shifts_px, (-1, 1)) * poses[:, 2]
        return poses

    def images(self):
        return counts_of(self.poses().tobytes())

    def with_repeat(self):
        """Repeats the first angle at the end, with a corrupted image that would show if it were used."""
        return np.concatenate([self.images(), self.images()[:1] // 3])

    def error_of(self, result):
        return relative_rms(result.volume, volume_of(self.poses().tobytes()))


@lru_cache
def counts_of(poses):
    integrals = 4 * project(SAMPLE, np.frombuffer(poses).reshape(-1, 4, 3), COLUMNS, ROWS)
    return np.round(AIR * np.exp(-integrals)).astype(np.uint16)


@lru_cache
def volume_of(poses):
    """The reference volume, from a JSON config with the true poses."""
    geometry = {"vectors": np.frombuffer(poses).reshape(-1, 4, 3)}
    return reconstruct(-np.log(counts_of(poses) / AIR), geometry, volume=VOLUME).volume


def run_scanner(path, *options):
    return run(path, *OPTIONS, *options)


def save_series(folder, pattern, images, first=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, first):
        tifffile.imwrite(Path(folder, pattern.format(number)), image)


def save_strays(folder, *names):
    for name in names:
        Path(folder, name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(Path(folder, name), np.full((ROWS, COLUMNS), 7, np.uint16))


def save_text(path, text):
    path.write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    return path


def save_ini(path, sections):
    lines = []
    for section, keys in sections.items():
        lines += [f"[{section}]", *(f"{key}={value}" for key, value in keys.items())]
    return save_text(path, "\n".join(lines) + "\n")


def nikon(folder, scan, name="bolt", keys=None, use_angle_file=False):
    """Its images are stored as seen from behind the detector."""
    save_series(folder, name + "_{:04}.tif", scan.with_repeat()[..., ::-1], 1)
    save_strays(folder, f"{name}_flat.tif", f"{name}_2_0001.tif", f"{name}_01/{name}_0001.tif")
    stated = {
        "Name": name,
        "InputSeparator": "_",
        "SrcToObject": float(AXIS_MM),
        "SrcToDetector": float(DETECTOR_MM),
        "DetectorPixelsX": COLUMNS,
        "DetectorPixelsY": ROWS,
        "DetectorPixelSizeX": PIXEL_MM,
        "DetectorPixelSizeY": PIXEL_MM,
        "Projections": VIEWS,
        "InitialAngle": scan.angles_deg[0],
        "AngularStep": 360 / VIEWS,
        "WhiteLevel": float(AIR),
        **(keys or {"CentreOfRotationTop": 0.0, "CentreOfRotationBottom": 0.0}),
    }
    return save_ini(folder / f"{name}.xtekct", {"XTekCT": stated, "CTPro": {"AngleFile_Use": use_angle_file}})


def skyscan(folder, scan, name="bone_"):
    is_full_turn = len(scan.angles_deg) == VIEWS
    images = scan.with_repeat() if is_full_turn else scan.images()
    save_series(folder, name + "{:08}.tif", images)
    save_strays(
        folder, f"{name}_spr.tif", f"{name}arc.tif", f"{name}_rec00000020.tif", f"{name}200000000.tif"
    )
    acquisition = {
        "Filename Prefix": name,
        "Filename Index Length": 8,
        "Number Of Files": f"{len(images):5}",
        "Number Of Rows": f"{ROWS:5}",
        "Number Of Columns": f"{COLUMNS:5}",
        "Camera binning": "2x2",
        "Optical Axis (line)": (ROWS - 1) / 2 - scan.keys.get("row_offset_px", 0),
        "Object to Source (mm)": float(AXIS_MM),
        "Camera to Source (mm)": float(DETECTOR_MM),
        "Image Pixel Size (µm)": 1000 * PIXEL_MM * AXIS_MM / DETECTOR_MM,
        "Reference Intensity": AIR,
        "Rotation Step (deg)": 360 / VIEWS,
        "Use 360 Rotation": "YES" if is_full_turn else "NO",
        "Flat Field Correction": "ON",
        "Rotation Direction": "CC",
    }
    sections = {
        "System": {"Scanner": "SkyScan1272", "Camera Pixel Size (µm)": 1000 * PIXEL_MM / 2},
        "Acquisition": acquisition,
        "File name convention": {"Filename Prefix": name + "_rec"},
    }
    save_ini(folder / f"{name}_rec.log", sections)
    return save_ini(folder / f"{name}.log", sections)


def phoenix(folder, scan, name="valve", table=None, listed_shifts_px=0):
    save_series(folder, name + "{:05}.tif", scan.with_repeat(), 1)
    save_strays(folder, f"{name}_bright_90kV.tif", f"{name}_Dark_200.tif", f"{name}200001.tif")
    rows = enumerate(zip([*scan.angles_deg, 360], [*np.ones(VIEWS) * listed_shifts_px, 0], strict=True), 1)
    if table == "pcj":
        lines = [
            f"{i}\t0.0\t70.5\t-60.0\t{angle:.4f}\t{shift * PIXEL_MM:.4f}\t0\t" for i, (angle, shift) in rows
        ]
        heading = "[Info]\nNumImages=120\n\n[Data]\n;ImgNr\tXS\t\tYS\t\tZS\t\tRS\t\tXD\t\tWarmup\n"
        save_text(folder / f"{name}.pcj", heading + "\n".join(lines) + "\n")
    if table == "pcp":
        lines = [f"{i}\t{angle:.3f}\t90\t{shift:.0f}\t2020-02-03 04:05:06" for i, (angle, shift) in rows]
        heading = "datos|x 2 acquisition\nImgNr\tRotPos\tU\tXDShift\tTime\n"
        save_text(folder / f"{name}.pcp", heading + "\n".join(lines) + "\n")
    voxel_mm = PIXEL_MM * AXIS_MM / DETECTOR_MM
    sections = {
        "Geometry": {
            "FDD": float(DETECTOR_MM),
            "FOD": float(AXIS_MM),
            "VoxelSizeX": voxel_mm,
            "CalibValue": 0.0,
        },
        "CT": {"NumberImages": VIEWS, "RotationSector": 360.0},
        "CalibValue": {"NumberImages": 18},
        "Image": {"DimX": COLUMNS, "DimY": ROWS, "FreeRay": AIR},
        "DetectorShift": {"Enable": int(table is not None)},
        "Detector": {"PixelsizeX": PIXEL_MM},
    }
    return save_ini(folder / f"{name}.pca", sections)


def rx_solutions(folder, scan, name="img_", has_csv=True):
    save_series(folder / "Proj", name + "{:05}.tif", scan.images())
    save_strays(folder, "Proj/preview.tif", "SlicesY/slice00000.tif")
    stated = scan.geometry(scan.angles_deg) | {"axis_offset_px": 0, "direction": "as-given"}
    source, middle, column, row = poses_of(stated).transpose(1, 0, 2)
    points = np.stack([source, middle, middle - ROWS / 2 * row, middle + COLUMNS / 2 * column], axis=1)
    points = points[..., [0, 2, 1]] * [1, 1, -1] + [0, -85.5, 0]
    lines = [
        f"D:\\Scans\\gear\\Proj\\{name}{i:05}.tif;" + "".join(f"{number:.6g};" for number in view.flat)
        for i, view in enumerate(points)
    ]
    if has_csv:
        heading = "name;;source;;;Imager Center;;;Imager Top;;;Imager Right;;;\n" + ";x;y;z" * 4 + "\n"
        save_text(folder / "geom.csv", heading + "\n".join(lines) + "\n")
    voxel_mm = PIXEL_MM * AXIS_MM / DETECTOR_MM
    return save_text(
        folder / "unireconstruction.xml",
        f"""<?xml version='1.0'?>
<unireconstruction version="1.1"><conebeam>
  <volume><voxelSize X="{2 * voxel_mm}"/></volume>
  <volume_acquisition><voxelSize X="{voxel_mm}"/></volume_acquisition>
  <profile turns="1" images="{VIEWS}" acquisition="Normal"/>
  <acquisitioninfo><geometry sdd="{DETECTOR_MM}.0" sod="{AXIS_MM}.0"/></acquisitioninfo>
</conebeam></unireconstruction>
""",
    )


WRITERS = [nikon, skyscan, phoenix, rx_solutions]
