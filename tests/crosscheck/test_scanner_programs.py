"""RTK's and Plastimatch's importers, on projections that those programs made of a phantom with no symmetry.

FDK_RTK_PYTHON names a Python that has itk-rtk; `plastimatch` is looked for on the PATH.
"""

import json
import shutil
import subprocess

import numpy as np
import pytest
from image_files import save_metaimage
from phantoms import Ball, attenuation_at, positions_of, relative_rms
from program import DEVICES, call, run
from rtk_scripts import made_by_rtk

BALLS = [
    Ball((1, -0.5, 0), 11, 0.01),
    Ball((5, 3, 3), 3, 0.03),
    Ball((-5, 1.5, -4), 2.5, 0.02),
    Ball((0.5, -6.5, 1), 2, 0.04),
]
VOLUME = {"size": [36, 36, 32], "voxel_mm": 0.75}
OPTIONS = ["--set", f"volume={json.dumps(VOLUME)}", "--set", f"compute.devices={DEVICES}", "--overwrite"]

# What is left is the blur at the balls' edges.
CLOSE = 0.09


def truth(shift_mm=0):
    """Averaged over each voxel."""
    fine = {"size": [3 * side for side in VOLUME["size"]], "voxel_mm": VOLUME["voxel_mm"] / 3}
    values = attenuation_at(BALLS, positions_of(fine) + shift_mm)
    columns, rows, slices = VOLUME["size"]
    return values.reshape(slices, 3, rows, 3, columns, 3).mean(axis=(1, 3, 5))


TRUTH = truth()


def test_the_limit_would_show_a_small_slip():
    assert relative_rms(truth(np.array([0, 0, 0.375])), TRUTH) > CLOSE


def rtk_views(sense=1, x=0, y=0, out_of_plane=0, in_plane=0, source_x=0, source_y=0, wobble=0):
    angles = 200 + sense * np.arange(120) * 3.0
    sways = wobble * np.sin(np.radians(3 * angles))
    return [
        [150, 300, angle, x + sway, y - sway, out_of_plane, in_plane, source_x, source_y]
        for angle, sway in zip(angles, sways, strict=True)
    ]


# For each: the views, whether a rigid scanner fits them, and what differs from the usual stack.
RTK_SCANS = {
    "plain": (rtk_views(), True, {}),
    "falling and offset": (rtk_views(-1, x=3.1, y=-2.3), True, {"origin": [-34, -29], "name": "p.mhd"}),
    "askew": (rtk_views(in_plane=4, x=-2), True, {"spacing": [0.75, 0.9]}),
    "source aside": (rtk_views(source_x=5, x=-2), True, {}),
    "on its side": (rtk_views(in_plane=90, y=2), True, {"size": [80, 96]}),
    "half fan with wobble": (rtk_views(-1, x=-20, wobble=1.5), False, {}),
    "raised source": (rtk_views(source_y=2, out_of_plane=0.7), False, {}),
}


@pytest.fixture(scope="module")
def rtk_folder(tmp_path_factory):
    balls = [((b.center_mm[0], b.center_mm[2], -b.center_mm[1]), b.size_mm, b.per_mm) for b in BALLS]
    scans = {}
    for name, (views, _, changes) in RTK_SCANS.items():
        scan = {"size": [96, 80], "spacing": [0.75, 0.75], "name": "projections.mha", **changes}
        origin = [-(side - 1) / 2 * step for side, step in zip(scan["size"], scan["spacing"], strict=True)]
        scans[name] = {"views": views, "balls": balls, "origin": origin, **scan}
    with made_by_rtk("rtk_scan.py", scans, tmp_path_factory) as folder:
        yield folder


@pytest.mark.parametrize("name", RTK_SCANS)
def test_rtk(name, rtk_folder, figure):
    path = rtk_folder / name / "geometry.xml"
    result = run(path, *OPTIONS)
    assert figure(relative_rms(result.volume, TRUTH)) < CLOSE
    assert ("vectors" not in result.report["geometry"]) == RTK_SCANS[name][1]
    assert "Matrix" not in result.warnings

    config = rtk_folder / "draft.json"
    config.write_text(call("init", path.parent).stdout)
    assert np.array_equal(run(config, *OPTIONS).volume, result.volume)


def save_phantom(path, center_mm):
    grid = {"size": [72, 72, 72], "voxel_mm": 0.375}
    positions = positions_of(grid)
    offset = " ".join(map(str, positions[0, 0, 0] + center_mm))
    voxels = np.float32(attenuation_at(BALLS, positions))
    save_metaimage(path, voxels, ElementSpacing="0.375 0.375 0.375", Offset=offset)


PLASTIMATCH_SCANS = {
    "plain": (["-t", "pfm", "-N", "3"], (0, 0, 0)),
    "off centre": (["-t", "pfm", "-N", "-3", "-y", "40", "-c", "51.3 36.1"], (0, 0, 0)),
    "raw, far from the origin": (["-t", "raw", "-N", "3"], (300, -20, 45)),
}


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="plastimatch is not installed")
@pytest.mark.parametrize("name", PLASTIMATCH_SCANS)
def test_plastimatch(name, folder, figure):
    options, center_mm = PLASTIMATCH_SCANS[name]
    save_phantom(folder / "phantom.mha", center_mm)
    # It integrates over centimetres, hence the scale.
    command = ["plastimatch", "drr", "-P", "none", "-s", "10", "-a", "120", "--sad", "150", "--sid", "300"]
    command += ["-r", "96 80", "-z", "72 64", "-o", " ".join(map(str, center_mm)), *options]
    subprocess.run(
        [*command, "-O", "drr/image", "-I", "phantom.mha"], cwd=folder, check=True, capture_output=True
    )
    result = run(folder / "drr" / "image0007.txt", *OPTIONS)
    assert figure(relative_rms(result.volume, TRUTH)) < CLOSE

    config = folder / "draft.json"
    config.write_text(call("init", folder / "drr").stdout)
    assert np.array_equal(run(config, *OPTIONS).volume, result.volume)
