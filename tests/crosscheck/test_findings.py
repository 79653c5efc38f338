"""Findings: what is refused and what only warned of, `accept`, and where they are listed."""

import json
import re
from pathlib import Path

import library
import numpy as np
import pytest
from faulty_scan import FLAT, counts_of, light_of, reconstruct_raw
from phantoms import ALIGNED, blobs, even_turn, poses_of, project, rays_of, scanner
from program import IS_SANITIZED, call, edit, read_stack, reconstruct, report_of, run, write_scan
from report_page import read_page

pytestmark = pytest.mark.host_only

SLICE = {"size": [20, 20, 1], "voxel_mm": 1}
TURN = np.arange(0, 360, 3)


def scan_of(angles):
    geometry = scanner(angles, pixel_mm=1.4, **ALIGNED)
    return 4 * project(blobs(13), poses_of(geometry), 48, 8), geometry


def config_of(folder, angles, **sections):
    folder.mkdir(exist_ok=True)
    return write_scan(folder, *scan_of(angles), volume=SLICE, **sections)


def actions_of(report):
    return {finding["name"]: finding["action"] for finding in report["findings"]}


def outcome_of(config, *command):
    done = call(*command, config, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == (2 if "refused" in actions_of(report).values() else 0), done.stderr
    return report


ANGLES = {
    "full turn": (TURN, {}),
    "twelve projections": (TURN[::10], {}),
    "180 degrees": (TURN[TURN < 180], {"short-arc": "warned"}),
    "150 degrees": (TURN[TURN <= 150], {"short-arc": "refused"}),
    "150 degrees, through 0": (TURN[TURN <= 150] - 70, {"short-arc": "refused"}),
    "one wide gap": (TURN[TURN <= 270], {}),
    "opposite gaps of 18": (TURN[TURN % 180 <= 162], {"angle-gaps": "warned"}),
    "opposite gaps of 39": (TURN[TURN % 180 <= 141], {"angle-gaps": "refused"}),
    "gaps of 39, not opposite": (TURN[(TURN <= 312) & (abs(TURN - 49) > 18)], {"angle-gaps": "warned"}),
    "a gap in a short scan": (TURN[(TURN <= 210) & (abs(TURN - 100) > 18)], {"angle-gaps": "refused"}),
    "clusters": (np.flatnonzero(np.arange(360) % 36 < 18), {"angle-gaps": "warned"}),
}


@pytest.mark.parametrize("kind", ANGLES)
def test_missing_directions(folder, kind):
    angles, wanted = ANGLES[kind]
    assert actions_of(outcome_of(config_of(folder, angles))) == wanted


@pytest.mark.parametrize("accept", ["all", "short-arc", ["angle-gaps", "short-arc"]])
def test_accept_turns_a_refusal_into_a_warning_and_is_saved(folder, accept):
    result = run(config_of(folder, TURN[:41], accept=accept))
    assert actions_of(result.report) == {"short-arc": "warned"}
    assert result.report["warnings"] == [result.report["findings"][0]["message"] + " [short-arc]"]
    assert np.array_equal(run(folder / "volume.tif.config.json", "--overwrite").volume, result.volume)


def test_a_refusal_names_its_cure_and_keeps_the_earlier_result(folder):
    earlier = run(config_of(folder, TURN)).volume
    config = config_of(folder, TURN[:41], accept=["no-air"])
    for command in [], ["check"]:
        report = outcome_of(config, *command)
        assert report["error"].startswith(report["findings"][0]["message"])
        assert report["fit"] == {"residual": None}, "listed angles are refused before any pixel is read"
    assert np.array_equal(read_stack(folder / "volume.tif").ravel(), earlier.ravel())
    setting = report["error"].split("'")[1]
    assert setting == 'accept=["no-air", "short-arc"]'
    assert call(config, "--set", setting).returncode == 0


def test_a_step_is_judged_by_the_count_of_projections(folder):
    config = config_of(folder, TURN[:41])
    edit(config, "geometry", angles_deg={"step": 3})
    assert actions_of(outcome_of(config))["short-arc"] == "refused"


def test_an_unknown_name_is_refused_with_the_known_ones(folder):
    done = call(config_of(folder, TURN, accept=["short_arc"]))
    assert done.returncode == 2
    assert all(word in done.stderr for word in ("accept", '"short_arc"', "short-arc", "saturation"))


@pytest.mark.skipif(IS_SANITIZED, reason="Python cannot load a sanitized library")
def test_the_library_gives_the_findings_of_a_refusal():
    images, geometry = scan_of(TURN[:41])
    config = {"projections": {"values": "attenuation"}, "volume": SLICE}
    config["geometry"] = json.loads(json.dumps(geometry, default=lambda array: array.tolist()))
    outcome = library.reconstruct(config, projections=np.float32(images), volume=np.zeros((1, 20, 20), "f4"))
    assert (outcome.status, outcome.result["error"]) == (2, outcome.error)
    assert actions_of(outcome.result) == {"short-arc": "refused"}


def test_every_way_to_run_gives_the_same_verdict(folder):
    config = config_of(folder, TURN[TURN < 180], output={"path": "volume.tif"})
    checked, first, finished = report_of("check", config), report_of(config), report_of(config, "--resume")
    assert first["findings"] and 0 < first["fit"]["residual"] < 0.3
    for key in "findings", "fit":
        assert checked[key] == first[key] == finished[key]
    assert "verdict: 1 fault found, not repaired" in call("check", config, "--overwrite").stdout


def test_a_batch_lists_findings(folder):
    arcs = TURN, TURN[:60], TURN[:41]
    configs = [config_of(folder / str(len(arc)), arc, output={"path": "volume.tif"}) for arc in arcs]
    lines = call("batch", *configs).stdout.splitlines()
    assert [(lines[i - 1].split()[0], line) for i, line in enumerate(lines) if "findings:" in line] == [
        (str(configs[1]), "  findings: short-arc (warned)"),
        (str(configs[2]), "  findings: short-arc (refused)"),
    ]
    scans = json.loads(call("batch", *configs, "--json").stdout)["scans"]
    assert [(scan["status"], *actions_of(scan).values()) for scan in scans] == [
        ("skipped",),
        ("skipped", "warned"),
        ("failed", "refused"),
    ]


def test_the_report_opens_with_the_verdict(folder):
    images, geometry = scan_of(TURN[:60])
    images[:, 3, 20] = np.nan
    report = report_of(write_scan(folder, images, geometry, {"leave_out": [[7, 7]]}, volume=SLICE))
    page = read_page(folder / "volume.tif.report.html")
    assert page.by_id("notes").all("p")[0] is page.by_id("verdict")
    assert f"{100 * report['fit']['residual']:.2g}%" in page.by_id("verdict").text
    shown = [line.text.split()[:2] for line in page.all("p") if "finding" in line.attributes.get("class", "")]
    assert sorted(shown) == sorted([finding["action"], finding["name"]] for finding in report["findings"])
    assert (shown[0][0], shown[-1]) == ("warned", ["repaired", "bad-pixels"])
    used, left_out = (path.attributes["d"] for path in page.by_id("residual").all("path", "series")[:2])
    assert (used.count("M"), used.count("L"), left_out.count("M")) == (2, 57, 1)
    assert page.by_id("shifts")


def is_gross(report, name):
    """Whether the finding would have been refused, in a run that accepted it. None if it was not made."""
    messages = [finding["message"] for finding in report["findings"] if finding["name"] == name]
    return "far too low" in messages[0] if messages else None


@pytest.mark.parametrize(
    ("sample", "wanted"),
    [
        ("rod that nearly fills the view", None),
        ("rod with three columns of air", None),
        ("wide rod", True),
        ("bath", True),
    ],
)
def test_no_air(sample, wanted):
    views = counts_of(light_of(sample, 20000))
    assert is_gross(reconstruct_raw(views, "auto", accept="no-air").report, "no-air") is wanted
    if wanted:
        assert is_gross(reconstruct_raw(views, FLAT).report, "no-air") is None


def saturated(integrals, geometry, air):
    counts = np.minimum(np.random.default_rng(0).poisson(air * np.exp(-integrals)), 65535)
    sections = {"projections": {"values": "intensity"}, "volume": SLICE, "accept": "saturation"}
    return reconstruct(counts, geometry, **sections).report


def integrals_of_shape(shape, geometry):
    """Upright prisms of 0.04 / mm, by the chords of a circle or between two pairs of planes."""
    source, ray = (np.moveaxis(part[:2], 0, -1) for part in rays_of(poses_of(geometry), 128, 8))
    ray = ray / np.linalg.norm(ray, axis=-1, keepdims=True)
    if shape == "rod":
        miss = source[..., 0] * ray[..., 1] - source[..., 1] * ray[..., 0]
        return 0.08 * np.sqrt(np.maximum(100 - miss**2, 0))
    ends = np.stack([(side * np.array([9, 5]) - source) / (ray + 1e-12) for side in (-1, 1)])
    return 0.04 * np.maximum(ends.max(0).min(-1) - ends.min(0).max(-1), 0)


@pytest.mark.parametrize(("air", "wanted"), [(60000, None), (65800, False), (67500, False), (80000, True)])
@pytest.mark.parametrize("shape", ["rod", "bar"])
def test_saturation_is_judged_by_its_depth(shape, air, wanted):
    geometry = scanner(even_turn(60), **ALIGNED)
    assert is_gross(saturated(integrals_of_shape(shape, geometry), geometry, air), "saturation") is wanted


def test_every_finding_has_its_row_in_the_manual():
    names = re.findall(r"`([a-z-]+)`", call("--help", "config").stdout.split("The names are")[1])
    page = Path(__file__).parents[2].joinpath("docs", "findings.md").read_text().split("## The findings")[1]
    assert sorted(re.findall(r"(?m)^\| `([a-z-]+)` \|", page.split("\n## ")[0])) == sorted(names)
