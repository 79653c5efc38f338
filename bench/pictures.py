"""Remakes the pictures in docs/pictures/.

Each is taken from the report of a run on a simulated scan. Detector faults and beam hardening are added to
the simulated projections; geometry errors are put into the config.
"""

import argparse
import base64
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tifffile
from scans import ROOT, Config

Views = npt.NDArray[np.float64]
AIR_LEVEL = 50000
PLASTIC_PER_MM = 0.05


def rod(x_mm: float, y_mm: float, radius_mm: float, contrast: float) -> Config:
    return {
        "shape": "cylinder",
        "center_mm": [x_mm, y_mm, 0],
        "radii_mm": [radius_mm, radius_mm, 3],
        "attenuation_per_mm": contrast * PLASTIC_PER_MM,
    }


def scan_of(phantom: str | list[Config], detector: list[int], views: int, axis_offset_px: float) -> Config:
    return {
        "projections": {"files": "scan.tif", "flats": AIR_LEVEL, "count": views},
        "geometry": {
            "source_to_axis_mm": 100,
            "source_to_detector_mm": 200,
            "pixel_mm": 112 / detector[0],
            "angles_deg": {"range": 360},
            "axis_offset_px": axis_offset_px,
        },
        "volume": {"size": [detector[0], *detector]},
        "output": {"path": "volume.tif", "overwrite": True},
        "simulation": {"phantom": phantom, "detector": detector},
    }


HEAD = scan_of("shepp-logan", [256, 256], 480, 0)
HEAD["geometry"] |= {"source_to_axis_mm": 400, "source_to_detector_mm": 800}

# A plastic rod with holes and denser pins, from near the axis to near its rim.
SPIRAL = [(radius * np.cos(radius / 2.2), radius * np.sin(radius / 2.2)) for radius in np.arange(3, 19, 2.0)]
ROD = scan_of(
    [rod(2, 1.5, 22, 1), rod(9, 4, 3.5, -1), *(rod(x, y, 1.1, 0.6) for x, y in SPIRAL)], [224, 48], 360, 4
)
ROD["volume"]["size"][2] = 2


def with_uneven_columns(transmission: Views) -> Views:
    chance = np.random.default_rng(1)
    gains: Views = np.asarray(chance.normal(1, 0.006, transmission.shape[-1]))
    gains[chance.choice(np.arange(40, 190), 7, replace=False)] *= 0.95
    return transmission * gains


def with_hardening(transmission: Views) -> Views:
    """Beam hardening from two energies: half of the photons are attenuated four times as much."""
    return (transmission**0.4 + transmission**1.6) / 2


@dataclass
class Symptom:
    name: str
    fault: str | Callable[[Views], Views]
    cure: str


SYMPTOMS = [
    Symptom("double-edges", "geometry.axis_offset_px=0", "geometry.axis_offset_px=auto"),
    Symptom("direction", "geometry.direction=reversed", "geometry.direction=auto"),
    Symptom("rings", with_uneven_columns, "corrections.rings=true"),
    Symptom("cupping", with_hardening, "corrections.beam_hardening=[1,0.34]"),
]


class ScratchScan:
    """A scratch folder with one simulated scan."""

    def __init__(self, program: Path, folder: Path, config: Config):
        self.program, self.folder = program, folder
        (folder / "config.json").write_text(json.dumps(config))
        self.call("simulate", "--overwrite")
        self.transmission = tifffile.imread(folder / "scan.tif") / AIR_LEVEL

    def call(self, *words: str) -> None:
        subprocess.run([self.program, *words, "config.json", "--quiet"], cwd=self.folder, check=True)

    def write_projections(self, transmission: Views) -> None:
        counts = np.round(AIR_LEVEL * transmission).astype(np.uint16)
        tifffile.imwrite(self.folder / "scan.tif", counts, photometric="minisblack")

    def report_slices(self, *settings: str) -> list[bytes]:
        """Reconstructs, and gives the report's first three PNGs: the axial and two vertical slices."""
        self.call(*(word for setting in ("accept=all", *settings) for word in ("--set", setting)))
        page = (self.folder / "volume.tif.report.html").read_text()
        return [base64.b64decode(text) for text in re.findall(r'"data:image/png;base64,([^"]+)"', page)[:3]]

    def middle_slice(self) -> Views:
        volume = tifffile.imread(self.folder / "volume.tif")
        return np.asarray(volume[len(volume) // 2], np.float64)


def draw_head(scan: ScratchScan, into: Path) -> None:
    _, *vertical = scan.report_slices()
    # The head's small features lie below its middle, so take the axial slice there.
    axial = scan.report_slices("volume.size=[256,256,2]", "volume.center_mm=[0,0,-6.3]")[0]
    for name, picture in zip(("xy", "xz", "yz"), [axial, *vertical], strict=True):
        (into / f"head-{name}.png").write_bytes(picture)


def draw_symptoms(scan: ScratchScan, into: Path) -> None:
    scan.report_slices()
    faultless = scan.middle_slice()

    def draw(name: str, *settings: str) -> float:
        """Saves a picture. Gives its slice's relative RMS error, after scaling to the right mean."""
        (into / f"{name}.png").write_bytes(scan.report_slices(*settings)[0])
        found = scan.middle_slice()
        difference = found * faultless.sum() / found.sum() - faultless
        return float(np.linalg.norm(difference) / np.linalg.norm(faultless))

    for symptom in SYMPTOMS:
        fault = symptom.fault
        scan.write_projections(scan.transmission if isinstance(fault, str) else fault(scan.transmission))
        before = draw(symptom.name, *([fault] if isinstance(fault, str) else []))
        after = draw(f"{symptom.name}-cured", symptom.cure)
        print(f"{symptom.name}: {before:.1%} off; with {symptom.cure}, {after:.1%}")
        if not after <= before / 3:
            raise SystemExit(f"{symptom.cure} did not reduce the error to a third")


PARTS = {"head": (HEAD, draw_head), "symptoms": (ROD, draw_symptoms)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "fdkrecon")
    parser.add_argument("--into", type=Path, default=ROOT / "docs" / "pictures")
    options = parser.parse_args()
    options.into.mkdir(exist_ok=True)
    for config, draw in map(PARTS.__getitem__, options.parts):
        with tempfile.TemporaryDirectory() as folder:
            draw(ScratchScan(options.program.resolve(), Path(folder), config), options.into)


if __name__ == "__main__":
    main()
