"""A folder with small scans under all the names that the docs use."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import program
import tifffile
from ball_scans import BallScan
from doc_pages import SOURCE
from vendor_folders import Scan, nikon

VIEWS = 60
GEOMETRY = {
    "source_to_axis_mm": 150,
    "source_to_detector_mm": 600,
    "pixel_mm": 0.2,
    "angles_deg": {"range": 360},
}
CONFIG = {
    "projections": {"files": "scan/view_*.tif", "flats": "scan/flat_*.tif", "darks": "scan/dark_*.tif"},
    "geometry": GEOMETRY,
    "output": {"path": "volume.tif"},
}


def save_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def make_scans(folder):
    config = folder / "config.json"
    simulated = {
        "simulation": {"detector": [64, 48]},
        "projections": CONFIG["projections"] | {"count": VIEWS},
    }
    # Only a wide fan angle determines the direction of rotation.
    geometry = GEOMETRY | {"source_to_axis_mm": 30, "source_to_detector_mm": 60, "axis_offset_px": 1.5}
    geometry |= {"pixel_mm": 0.3}
    save_json(config, CONFIG | simulated | {"geometry": geometry})
    program.report_of("simulate", config)
    unknown = dict.fromkeys(["axis_offset_px", "axis_tilt_deg", "direction"], "auto")
    save_json(config, CONFIG | simulated | {"geometry": geometry | unknown})

    for name, kind in [("volume.nrrd", "uint16"), ("reference.tif", "float32"), ("scan.mha", "uint16")]:
        program.report_of(config, "--set", f"output.path={name}", "--set", f"output.type={kind}")
    for name in ("monday/first", "monday/second", "tuesday/third"):
        scan = {"projections": {"files": "../scan/view_*.tif"}, "output": {"path": f"{Path(name).name}/"}}
        save_json(folder / f"{name}.json", CONFIG | scan)
    (folder / "tonight.txt").write_text("tuesday/third.json\n")
    nikon(folder / "bolt", Scan())
    balls = BallScan()
    program.save_stack(folder / "balls.tif", balls.line_integrals())
    projections = {"files": "balls.tif", "values": "attenuation"}
    save_json(folder / "balls.json", {"projections": projections, "geometry": balls.rough_geometry()})

    (folder / "build").mkdir()
    (folder / "build/fdkrecon").symlink_to(program.PATH)
    (folder / "data-samples").mkdir()
    for sample in SOURCE.glob("data-samples/*.json"):
        shutil.copy(sample, folder / "data-samples")


def copy_scans(source, folder):
    def copy(old, new):
        return os.link(old, new) if Path(old).parent.name in ("scan", "bolt") else shutil.copy(old, new)

    shutil.copytree(source, folder, symlinks=True, copy_function=copy, dirs_exist_ok=True)


def provide_for(config, folder):
    """Adds the files that only this config names."""
    if (name := config.get("scanner")) and not (folder / name).exists():
        nikon((folder / name).parent, Scan(), Path(name).stem)
    projections = config.get("projections", {})
    if raw := projections.get("raw"):
        shape, kind = raw["size"][::-1], np.dtype(raw["type"]).newbyteorder(">" if raw["big_endian"] else "<")
        levels = {projections["files"].replace("*", str(view)): 3000 for view in range(8)}
        for name, level in (levels | {projections["flats"]: 4000}).items():
            (folder / name).write_bytes(bytes(raw["header_bytes"]) + np.full(shape, level, kind).tobytes())
        tifffile.imwrite(folder / projections["darks"], np.full(shape, 100, np.uint16))
        config["volume"] = {"size": [16, 16, 4]}


def fill_in(draft):
    """As the docs tell the reader to."""
    config = json.loads(draft.read_text())
    geometry = config["geometry"]
    config["geometry"] = {key: GEOMETRY[key] if value is None else value for key, value in geometry.items()}
    save_json(draft, config)
