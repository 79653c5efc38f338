"""Our error against that of RTK's FDK, on projections from RTK's projector.

FDK_RTK_PYTHON names a Python that has itk-rtk.
"""

import json

import numpy as np
import pytest
from phantoms import positions_of, relative_rms
from program import DEVICES, run
from rtk_scripts import made_by_rtk

# Centre, half-axes and attenuation.
HEAD = [
    ((0, 0, 0), (15, 20, 14), 0.05),
    ((0, 0, 0), (13.5, 18.5, 12.8), -0.03),
    ((-5, 2, -3), (3, 8, 4), -0.01),
    ((6, -4, 2), (2.5, 4, 5), 0.015),
    ((1, 11, 5), (2, 2, 2), 0.03),
]
VOLUME = {"size": [88, 88, 64], "voxel_mm": 0.5}
SCANS = {
    "full": {"views": 180, "arc_deg": 360, "shift_mm": 0, "detector": [96, 72]},
    "short": {"views": 140, "arc_deg": 210, "shift_mm": 0, "detector": [96, 72]},
    "offset": {"views": 240, "arc_deg": 360, "shift_mm": 18.3, "detector": [60, 72]},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    # RTK's (x, y, z) is our (x, z, -y).
    head = [((x, z, -y), (a, c, b), per_mm) for (x, y, z), (a, b, c), per_mm in HEAD]
    columns, rows, slices = VOLUME["size"]
    common = {"ellipsoids": head, "size": [columns, slices, rows], "voxel_mm": VOLUME["voxel_mm"]}
    scans = {name: {**common, **scan} for name, scan in SCANS.items()}
    with made_by_rtk("rtk_fdk.py", scans, tmp_path_factory) as folder:
        yield folder


@pytest.fixture(scope="module")
def truth():
    points = positions_of(VOLUME)
    offsets = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) * VOLUME["voxel_mm"] / 3
    return sum(
        per_mm / len(offsets) * (np.square((points + offset - center) / radii).sum(-1) < 1)
        for offset in offsets
        for center, radii, per_mm in HEAD
    )


@pytest.mark.parametrize("name", SCANS)
def test_error_is_no_worse_than_rtks(name, root, truth, figure):
    options = ["--set", f"volume={json.dumps(VOLUME)}", "--set", f"compute.devices={DEVICES}"]
    ours = run(root / name / "geometry.xml", *options).volume
    theirs = np.load(root / name / "rtk.npy").transpose(1, 0, 2)[:, ::-1]
    seen = np.linalg.norm(positions_of(VOLUME)[..., :2], axis=-1) < 22
    their_error = figure(relative_rms(theirs[seen], truth[seen]), "RTK")
    assert their_error < 0.15, "RTK's volume does not lie where ours does"
    assert figure(relative_rms(ours[seen], truth[seen]), "ours") <= 1.02 * their_error
