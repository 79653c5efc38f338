"""A wrong description of a scan is replaced, or refused with a --set that cures it. A right one stands."""

import json
import re
import shlex
from functools import lru_cache

import numpy as np
import pytest
import tifffile
from phantoms import Ball, blobs, poses_of, project, scanner
from program import call, edit, run, write_config

pytestmark = pytest.mark.host_only

VIEWS, COLUMNS, ROWS = 60, 48, 24
VOLUME = {"size": [24, 24, 3], "voxel_mm": 1, "center_mm": [0, 0, 0]}
FAST = ("--set", "output.report=false", "--overwrite")


def geometry_of(angles, **keys):
    return {**scanner([], 60, 120, 1.2), "angles_deg": angles, **keys}


@lru_cache
def counts_of(range_deg=360, offset_px=0):
    angles = np.arange(VIEWS) * range_deg / VIEWS
    poses = poses_of(scanner(angles, 60, 120, 1.2, axis_offset_px=offset_px))
    integrals = 8 * project(blobs(13 + offset_px / 2), poses, COLUMNS, ROWS)
    return np.uint16(np.random.default_rng(1).poisson(50000 * np.exp(-integrals)))


def config_of(folder, images, geometry=None, compression=None, **projections):
    tifffile.imwrite(folder / "scan.tif", images, photometric="minisblack", compression=compression)
    projections = {"files": "scan.tif", **projections}
    geometry = geometry or geometry_of({"range": 360})
    return write_config(folder, projections=projections, geometry=geometry, volume=VOLUME)


def actions_of(report):
    return {each["name"]: each["action"] for each in report["findings"] if each["name"].startswith("wrong")}


def cure_of(config, name):
    """The options that a refusal by this finding names."""
    done = call(config, "--json", *FAST)
    assert done.returncode == 2 and actions_of(json.loads(done.stdout))[name] == "refused", done.stderr
    advice = done.stderr.split("error: ")[1].split(". To reconstruct")[0]
    return shlex.split(" ".join(re.findall(r"--set (?:'.*?'|[^ ,]+)", advice)))


def assert_same(result, right, within=0.03):
    assert np.linalg.norm(result.volume - right.volume) <= within * np.linalg.norm(right.volume)


@pytest.mark.parametrize(
    "range_deg, offset_px, stated, name",
    [
        (240, 0, {"angles_deg": {"range": 360}}, "wrong-angles"),
        (342, 0, {"angles_deg": {"range": 360}}, "wrong-angles"),
        (360, 0, {"angles_deg": {"step": 4.5}}, "wrong-angles"),
        (360, 0, {"angles_deg": {"range": 180}}, "wrong-angles"),
        (360, 0, {"angles_deg": list(range(0, 300, 5))}, "wrong-angles"),
        (360, 0, {"direction": "reversed"}, "wrong-angles"),
        (360, 0, {"axis_offset_px": 6}, "wrong-axis"),
        (360, 14, {"axis_offset_px": -14}, "wrong-axis"),
    ],
)
def test_the_refusal_of_a_geometry_names_its_cure(folder, range_deg, offset_px, stated, name):
    counts, true = (
        counts_of(range_deg, offset_px),
        geometry_of({"range": range_deg}, axis_offset_px=offset_px),
    )
    right = run(config_of(folder, counts, true), *FAST)
    assert actions_of(right.report) == {}
    config = config_of(folder, counts, {**true, **stated})
    assert_same(run(config, *FAST, *cure_of(config, name)), right, 0.08)


def test_images_on_their_side_are_refused_although_the_poses_wobble(folder):
    poses = poses_of(scanner(np.arange(VIEWS) * 360 / VIEWS, 60, 120, 1.2))
    poses[:, 1] += np.einsum("vi,vij->vj", np.random.default_rng(3).normal(0, 0.1, (VIEWS, 2)), poses[:, 2:])
    counts = np.uint16(50000 * np.exp(-8 * project(blobs(13), poses, COLUMNS, COLUMNS)))
    geometry = {"vectors": poses.reshape(-1, 12).tolist()}
    assert actions_of(run(config_of(folder, counts, geometry), *FAST).report) == {}
    config = config_of(folder, np.rot90(counts, 1, (1, 2)), geometry)
    # Shifts can make a sample as smooth as this one consistent.
    edit(config, "corrections", drift=False)
    cure_of(config, "wrong-angles")


def test_poses_in_the_opposite_order_are_refused_unless_accepted(folder):
    poses = np.reshape(poses_of(scanner(np.arange(VIEWS) * 6, 60, 120, 1.2)), (-1, 12))
    config = config_of(folder, counts_of(), {"vectors": poses[::-1].tolist()})
    assert cure_of(config, "wrong-angles") == []
    assert actions_of(run(config, *FAST, "--set", "accept=wrong-angles").report) == {"wrong-angles": "warned"}


@pytest.mark.parametrize(
    "order",
    [np.random.default_rng(0).permutation(VIEWS), np.argsort(np.arange(VIEWS).astype(str))],
    ids=["random", "alphabetical"],
)
def test_projections_out_of_order_are_refused_unless_their_angles_are_listed_alike(folder, order):
    assert cure_of(config_of(folder, counts_of()[order]), "wrong-angles") == []
    listed = config_of(folder, counts_of()[order], geometry_of((6 * order).tolist()))
    assert actions_of(run(listed, *FAST).report) == {}


@pytest.mark.parametrize("teeth", [4, 12])
def test_half_a_turn_of_a_gear_is_no_longer_range(folder, teeth):
    turns = np.exp(2j * np.pi * np.arange(teeth) / teeth)
    parts = [Ball((0, 0, 0), 8, 0.04), *(Ball((9 * at.real, 9 * at.imag, 0), 1.5, 0.1) for at in turns)]
    integrals = project(parts, poses_of(scanner(np.arange(90) * 2, 60, 120, 1.2)), COLUMNS, ROWS)
    counts = np.uint16(np.random.default_rng(1).poisson(50000 * np.exp(-integrals)))
    assert actions_of(run(config_of(folder, counts, geometry_of({"range": 180})), *FAST).report) == {}


@pytest.mark.parametrize("stated", [{"axis_offset_px": 2}, {"angles_deg": {"range": 358}}])
def test_a_slight_error_is_not_refused(folder, stated):
    assert (
        call(config_of(folder, counts_of(), {**geometry_of({"range": 360}), **stated}), *FAST).returncode == 0
    )


@pytest.mark.parametrize(
    "store, stated, name",
    [
        (lambda counts: np.rot90(counts, 1, (1, 2)), {}, "wrong-layout"),
        (lambda counts: counts.transpose(1, 0, 2), {"order": "views"}, "wrong-layout"),
        (lambda counts: counts, {"values": "attenuation"}, "wrong-values"),
        (lambda counts: counts, {"values": "transmission"}, "wrong-values"),
    ],
)
def test_the_refusal_of_the_images_names_its_cure(folder, store, stated, name):
    right = run(config_of(folder, counts_of()), *FAST)
    config = config_of(folder, store(counts_of()), **stated)
    assert_same(run(config, *FAST, *cure_of(config, name)), right, 0)


def test_the_refusal_of_negatives_names_its_cure(folder):
    across = np.linspace(-1.4, 1.4, COLUMNS)
    counts = np.uint16(counts_of() * np.exp(-2 * np.sqrt(np.maximum(1 - across**2, 0))))
    right = run(config_of(folder, counts), *FAST)
    config = config_of(folder, 65535 - counts)
    assert_same(run(config, *FAST, *cure_of(config, "wrong-values")), right, 0)


def test_what_was_not_typed_is_replaced_and_saved(folder):
    counts = counts_of()
    right = run(config_of(folder, counts), *FAST)
    counts.astype(">u2").tofile(folder / "scan.raw")
    for images, stated, name in [
        (counts.transpose(1, 0, 2), {}, "wrong-layout"),
        (np.float32(-np.log(counts / 50000)), {}, "wrong-values"),
        (counts, {"files": "scan.raw", "raw": {"size": [COLUMNS, ROWS]}}, "wrong-layout"),
    ]:
        result = run(config_of(folder, images, **stated), *FAST)
        assert actions_of(result.report) == {name: "repaired"}
        assert_same(result, right)
        again = run(next(folder.glob("*.config.json")), *FAST)
        assert actions_of(again.report) == {}
        assert_same(again, result, 0)


def test_a_bad_projection_among_sinograms_is_no_failed_line(folder):
    counts = counts_of().copy()
    counts[40, 10:] //= 3
    config = config_of(folder, counts.transpose(1, 0, 2))
    cured = run(config, *FAST, *cure_of(config, "wrong-layout"))
    assert_same(cured, run(config_of(folder, counts), *FAST), 0)


def test_an_accepted_explanation_leaves_the_repairs_on(folder):
    counts = counts_of().copy()
    counts[30] = 0
    config = config_of(folder, counts, geometry_of({"range": 360}, direction="reversed"))
    names = [each["name"] for each in run(config, *FAST, "--set", "accept=all").report["findings"]]
    assert {"wrong-angles", "bad-projections"} <= set(names)


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_few_rows_leave_no_greater_residual(folder, rows):
    residuals = [
        run(
            config_of(folder, counts_of(), flats=50000, crop=[0, margin, 0, ROWS - margin - count]),
            *FAST,
            "--set",
            "volume={}",
        ).report["fit"]["residual"]
        for count, margin in ((rows, (ROWS - rows) // 2), (ROWS, 0))
    ]
    assert residuals[0] < 1.5 * residuals[1]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_sinograms_give_the_bits_of_projections(folder, compression):
    flat = np.full((ROWS, COLUMNS), 50000, np.uint16)
    tifffile.imwrite(folder / "flat.tif", flat)
    keys = {"flats": "flat.tif", "crop": [2, 4, 0, 2], "bin": 2, "every": 2, "count": VIEWS}
    right = run(config_of(folder, counts_of(), **keys), *FAST)
    sinograms = counts_of().transpose(1, 0, 2)
    config = config_of(folder, sinograms, compression=compression, order="sinograms", **keys)
    assert_same(run(config, *FAST), right, 0)


def test_a_wide_collimator_is_no_other_kind_of_values(folder):
    light = counts_of() / 50000
    light[..., :10] = light[..., -10:] = 0.02
    for images in np.float32(light), np.uint16(light * 40000 + 8000):
        report = json.loads(call("check", config_of(folder, images), "--json").stdout)
        assert actions_of(report).get("wrong-values", "warned") == "warned"
