"""The alignment, the check and the corrections on helices, stacks and laminography."""

import json
import re
from functools import lru_cache

import numpy as np
import pytest
from phantoms import even_turn, poses_of, scanner
from program import edit, read_stack, refusal, report_of, run, save_stack, write_config, write_scan
from solids import Solid, error_of, marrow, scan_of

pytestmark = pytest.mark.host_only

COLUMNS, ROWS, AIR = 64, 32, 30000
SAMPLE = marrow(26, 50, 14)
HEIGHTS_MM = np.repeat([-18.0, 0, 18], 100)
MISALIGNED = {"axis_offset_px": 2.3, "axis_tilt_deg": -1.5, "direction": "reversed"}


def board():
    random = np.random.default_rng(1)
    pads = [
        Solid((*random.uniform(-30, 30, 2), z_mm), (*random.uniform(1.5, 4, 2), 1), 0.15)
        for z_mm in [-2, 2] * 7
    ]
    return [Solid((0, 0, 0), (90, 80, 1.5), 0.03, True), *pads]


ORBITS = {
    "helix": (scanner(np.arange(300) * 3.5, 150, 300, 2, feed_mm_per_turn=30), SAMPLE, ROWS),
    "stack": (scanner(np.tile(even_turn(100), 3), 150, 300, 2, heights_mm=HEIGHTS_MM.tolist()), SAMPLE, ROWS),
    "laminography": (scanner(even_turn(120), 150, 300, 2, laminography_deg=40), board(), 64),
}


def noisy(views):
    return -np.log(np.random.default_rng(0).poisson(AIR * np.exp(-views)) / AIR)


@lru_cache
def views_of(name, is_misaligned=False):
    geometry, solids, rows = ORBITS[name]
    return noisy(scan_of(solids, {**geometry, **(MISALIGNED if is_misaligned else {})}, COLUMNS, rows))


def saved_config(folder):
    return json.loads((folder / "volume.tif.config.json").read_text())


def names_of(report):
    return {finding["name"] for finding in report["findings"]} - {"truncation"}


@pytest.mark.parametrize("name", list(ORBITS))
def test_axis_and_direction_are_found(name, folder, figure):
    report = report_of(write_scan(folder, views_of(name, True), ORBITS[name][0]))
    found = saved_config(folder)["geometry"]
    assert figure(abs(found["axis_offset_px"] - 2.3), "offset") < 0.1
    assert figure(abs(found["axis_tilt_deg"] + 1.5), "tilt") < 0.35
    assert (found["direction"], names_of(report)) == ("reversed", set())


@pytest.mark.parametrize("name", list(ORBITS))
def test_faultless_counts_are_left_alone(name, folder):
    save_stack(folder / "scan.tif", np.uint16(np.round(AIR * np.exp(-views_of(name)))))
    config = write_config(folder, projections={"files": "scan.tif", "flats": AIR}, geometry=ORBITS[name][0])
    assert names_of(report_of(config)) == set()
    found = saved_config(folder)["geometry"]
    assert (found["axis_offset_px"], found["axis_tilt_deg"], found["direction"]) == (0, 0, "as-given")


@pytest.mark.parametrize("name", ["helix", "stack"])
@pytest.mark.parametrize(
    "sample",
    [[Solid((0, 0, -20), (20, 20, 14), 0.02, True)], [Solid((0, 0, 0), (20, 20, 1e4), 0.02)]],
    ids=["short", "plain"],
)
def test_air_and_plain_stretches_are_no_faults(name, sample, folder):
    geometry = ORBITS[name][0]
    for views in (exact := scan_of(sample, geometry, COLUMNS, ROWS)), noisy(exact):
        assert names_of(report_of(write_scan(folder, views, geometry))) == set()


@pytest.mark.parametrize("name", list(ORBITS))
def test_bad_projections_are_left_out(name, folder):
    views = views_of(name).copy()
    views[40], views[110] = 9, views[110, ::-1, ::-1] + views[20]
    result = run(write_scan(folder, views, ORBITS[name][0]))
    assert saved_config(folder)["projections"]["leave_out"] in ([[40, 40], [110, 110]], [40, 110])
    assert name == "laminography" or error_of(result, SAMPLE, 2.5) < 0.035


@pytest.mark.parametrize(
    ("name", "keys", "cure"),
    [
        ("helix", {"feed_mm_per_turn": -30}, "feed_mm_per_turn=30,"),
        ("helix", {"feed_mm_per_turn": 24}, "feed_mm_per_turn=(29.[6-9]|30)"),
        ("helix", {"direction": "reversed"}, "direction=as-given"),
        ("helix", {"axis_offset_px": 3.4}, "axis_offset_px=-?0[. ]"),
        ("helix", {"angles_deg": {"step": 2.5}, "feed_mm_per_turn": 42}, "1.4 times the angular step"),
        ("stack", {"heights_mm": (-HEIGHTS_MM).tolist()}, "-1 times the stated heights"),
        (
            "laminography",
            {"laminography_deg": 30, "axis_offset_px": 0, "axis_tilt_deg": 0},
            "laminography_deg=(39|40)",
        ),
        ("laminography", {"direction": "reversed"}, "direction=as-given"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_description_is_refused_with_the_cure(name, keys, cure, folder):
    message = refusal(write_scan(folder, views_of(name), {**ORBITS[name][0], **keys}))
    assert re.search(cure, message), message


def test_offsets_of_a_stack_are_refined(folder, figure):
    geometry = ORBITS["stack"][0]
    offsets_mm = np.array([[0, 0.8, -1.2], [0.9, 0, 1.5], [-0.9, -0.8, -0.3]])
    poses = poses_of(geometry)
    poses[:, :2] += np.repeat(offsets_mm, 100, axis=0)[:, None]
    config = write_scan(folder, noisy(scan_of(SAMPLE, geometry, COLUMNS, ROWS, poses)), geometry)
    refined = run(config)
    assert names_of(refined.report) == {"stack-offsets"}
    assert (
        figure(np.abs(saved_config(folder)["corrections"]["stack"]["offsets_mm"] - offsets_mm).max()) < 0.15
    )
    report_of(folder / "volume.tif.config.json", "--set", "output.path=again.tif")
    np.testing.assert_array_equal(read_stack(folder / "again.tif"), refined.volume)
    edit(config, "corrections", stack=False)
    assert error_of(run(config), SAMPLE, 2) > 1.2 * error_of(refined, SAMPLE, 2)
