"""A job that can be interrupted, and ways to tell whether its result is that of an uninterrupted one."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import program
from journal_file import finished_slices
from phantoms import blobs, even_turn, poses_of, project, scanner
from report_page import read_page

SLICES = 48
GEOMETRY = scanner(even_turn(48), pixel_mm=1.2, axis_offset_px=1.3, axis_tilt_deg=0, direction="as-given")
SMALL = {"size": [24, 24, SLICES], "voxel_mm": [1.1, 1.1, 0.5]}

# Every path through the writers. The ranges clip, so that there is something to count.
OUTPUTS = {
    "slices": {"path": "v/"},
    "slices-deflated": {"path": "v/", "compress": True, "type": "uint8", "range": [0.01, 0.1]},
    "tiff": {"path": "v.tif", "type": "uint16"},
    "tiff-deflated": {"path": "v.tif", "compress": True},
    "nrrd": {"path": "v.nrrd"},
    "mha-deflated": {"path": "v.mha", "compress": True, "type": "uint16", "range": [0.01, 0.1]},
    "nifti": {"path": "v.nii"},
    "nifti-gzip": {"path": "v.nii.gz"},
    "vgi": {"path": "v.vgi"},
    "zarr": {"path": "v.ome.zarr", "compress": True},
}


def write_job(folder, output, volume=SMALL, geometry=None, slabs=8, **sections):
    """The result goes to folder/out. Some pixels are not finite, so that there are filled pixels to count."""
    images = 4 * project(blobs(13), poses_of(GEOMETRY), 56, 48)
    images += np.random.default_rng(1).normal(0, 0.01, images.shape)
    images[::5, 4:44:3, 30] = np.nan
    Path(folder, "out").mkdir(parents=True, exist_ok=True)
    return program.write_scan(
        folder,
        images,
        {**GEOMETRY, **(geometry or {})},
        volume=volume,
        output={**output, "path": f"out/{output['path']}"},
        compute={"slabs": slabs},
        **sections,
    )


def write_sliced_job(folder, output, side=48, **more):
    """It has a slab for each slice, so a run can end after any number of them."""
    volume = {
        "size": [side + 1, side, SLICES],
        "voxel_mm": [27 / side, 27 / side, 0.5],
        "center_mm": [0.5, 0, 0.1],
    }
    return write_job(folder, output, volume, slabs=SLICES, **more)


def add_weak_column(config):
    """Converts the scan to transmission. So near the axis, only its position distinguishes it from a wire."""
    light = np.exp(-program.read_stack(config.parent / "scan.tif"))
    light[..., 23] *= 0.1
    program.save_stack(config.parent / "scan.tif", light)
    program.edit(config, "projections", values="transmission")


def add_mishaps(config):
    """A black projection, a run of frozen ones, and two columns that fail. Returns the findings' names."""
    images = program.read_stack(config.parent / "scan.tif")
    images[7] = 9
    images[21:24] = images[20]
    images[-len(images) // 3 :, :, 20:22] = 5
    program.save_stack(config.parent / "scan.tif", images)
    return {"bad-projections", "failed-lines"}


def assert_repaired(outcome, names):
    assert names <= {finding["name"] for finding in outcome["findings"] if finding["action"] == "repaired"}


def output_of(config):
    return config.parent / json.loads(config.read_text())["output"]["path"]


def files_in(folder):
    """All files but the saved config and the report, which contain times and devices."""
    found = {}
    for path in Path(folder).rglob("*"):
        if not path.name.endswith((".report.html", ".config.json")):
            found[str(path.relative_to(folder))] = path.read_bytes() if path.is_file() else None
    return found


def outcome_of(config, report):
    """The files, the report's pictures and the counts: all that must not depend on how the work was done."""
    output = output_of(config)
    pictures = [image.attributes for image in read_page(f"{output}.report.html").all("image")]
    assert len(pictures) >= 4
    counted = {
        key: report[key]
        for key in ("clipped_voxels", "corrections", "encoding", "findings", "fit", "geometry", "volume")
    }
    return {"files": files_in(output.parent), "pictures": pictures, **counted}


def assert_same(outcome, wanted, what=""):
    """Names what differs, since pytest would take minutes to show it."""
    assert sorted(outcome["files"]) == sorted(wanted["files"]), what
    assert [name for name, data in wanted["files"].items() if outcome["files"][name] != data] == [], what
    assert [key for key in wanted if outcome[key] != wanted[key]] == [], what


def clear(config):
    subprocess.run(["find", output_of(config).parent, "-mindepth", "1", "-delete"], check=True)


def uninterrupted(config):
    wanted = outcome_of(config, program.report_of(config))
    assert wanted["corrections"]["filled_samples"] > 0
    clear(config)
    return wanted


def start(*arguments, launcher=(), path=None, **options):
    command = [*map(str, launcher), path or program.PATH, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def start_held(slices, *arguments, env=os.environ, **options):
    """The run writes this many slices and then only four a second, until it gets SIGCONT.

    It is a copy of the program with tests/faults/hold.c linked in, which the copy without locks has too.
    """
    path = Path(program.PATH)
    path = path if path.name == "fdkrecon_no_locks" else path.with_name("fdkrecon_held")
    return start(*arguments, path=path, env={**env, "FDK_HOLD_AFTER_SLICES": str(slices)}, **options)


def await_slices(config, count, is_running):
    deadline = time.monotonic() + 120
    while len(finished_slices(output_of(config))) < count:
        assert is_running() and time.monotonic() < deadline, "the run was not caught halfway"
        time.sleep(0.002)


def start_halfway(config, *options, count=4, **more):
    """Gives a held run once its journal has `count` slices."""
    earlier = len(finished_slices(output_of(config))) if "--resume" in options else 0
    process = start_held(count - earlier, config, *options, **more)
    await_slices(config, count, lambda: process.poll() is None)
    return process


def kill_halfway(config, *options, count=4):
    process = start_halfway(config, *options, count=count)
    process.kill()
    process.communicate()
    kept = finished_slices(output_of(config))
    assert count <= len(kept) < SLICES
    return kept


def computed_slices(report):
    return sum(worker["slices"] for worker in report["workers"])
