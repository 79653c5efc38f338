"""Bad projections and failed lines are repaired, a stuck stage and a second sample are refused, and ordinary
scans that resemble those are left alone."""

import re
from functools import lru_cache

import numpy as np
import pytest
from phantoms import ALIGNED, chords_of, poses_of, rays_of, relative_rms, scanner
from program import call, run, save_stack, write_config

pytestmark = pytest.mark.host_only

COLUMNS, ROWS, VIEWS, AIR = 64, 24, 120, 20000
ANGLES = np.arange(VIEWS) * 3.0
NAMES = "bad-projections|failed-lines|repeated-end|stuck-stage|broken-series"

# Centre, half-axes and attenuation of ellipsoids. The field of view is 16 mm across.
SAMPLES = {
    "body": [
        ((0.3, 0, 0), (6.5, 5.5, 5), 0.06),
        ((3, 1, 0), (1.2, 1.2, 1.5), 0.15),
        ((-1, -3, 1), (1, 1, 1), -0.06),
    ],
    "other": [((0, 1, 0), (4, 5, 2), 0.1), ((-2, 1, 0), (1, 1, 1), 0.2)],
    "round": [((0, 0, 0), (6, 6, 100), 0.05), ((0, 0, 0), (3, 3, 2), 0.05)],
    "plate": [((0.5, 0, 0), (7, 0.2, 5), 0.5)],
    "long plate": [((0, 0, 0), (60, 2, 60), 0.05), ((3, 1, 0), (1, 1, 1), 0.1)],
    "thin sheet": [((0, 0, 0), (70, 0.5, 1000), 0.1), ((3, 0, 0), (0.4, 0.4, 1), 0.05)],
    "bead that leaves the field": [((0, 0, 0), (6, 6, 6), 0.05), ((10, 0, 0), (0.7, 0.7, 0.7), 0.2)],
    "ball that leaves the field": [((11, 0, 0), (1.5, 1.5, 1.5), 0.3)],
    "thin wire": [((0, 0, 0), (6, 6, 100), 0.03), ((1, 0.5, 0), (0.1, 0.1, 100), 30)],
}


@lru_cache
def light_of(sample):
    source, ray = rays_of(poses_of(scanner(list(ANGLES), **ALIGNED)), COLUMNS, ROWS)
    return np.exp(
        -sum(
            mu * chords_of(source, ray, at, np.diag(1 / np.float64(radii)))
            for at, radii, mu in SAMPLES[sample]
        )
    )


def counts_of(light, photons=AIR):
    return np.uint16(np.random.default_rng(1).poisson(photons * light) * (AIR / photons))


def config_of(folder, views, angles=ANGLES, **keys):
    save_stack(folder / "scan.tif", views)
    geometry = {
        **scanner(list(ANGLES), **ALIGNED),
        "angles_deg": angles if isinstance(angles, dict) else list(angles),
        **keys,
    }
    projections = {"files": "scan.tif", "flats": AIR}
    output = {"path": "volume.tif", "overwrite": True, "report": False}
    return write_config(
        folder, projections=projections, geometry=geometry, volume={"size": [56, 56, 8]}, output=output
    )


def checked(config, *options):
    """The exit status, the findings that this file is about, and all messages."""
    done = call("check", config, *options)
    return done.returncode, re.findall(rf"\[({NAMES})\]", done.stderr), done.stderr


SPOILERS = {
    "black": lambda views, first: views * 0 + 2,
    "blank": lambda views, first: counts_of(np.ones(views.shape)),
    "garbled": lambda views, first: np.random.default_rng(2).integers(1, AIR, views.shape),
    "garbled by a slip of the rows": lambda views, first: np.roll(views, COLUMNS // 4, 2),
    "garbled by half being written": lambda views, first: views * (np.arange(ROWS) < ROWS // 2)[:, None],
    "frozen": lambda views, first: first,
}


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("kind", SPOILERS)
def test_bad_views_are_left_out(kind, count, folder):
    views, bad = counts_of(light_of("body")), np.s_[47 : 47 + count]
    wanted = run(config_of(folder, np.delete(views, bad, 0), np.delete(ANGLES, bad))).volume
    views[bad] = SPOILERS[kind](views[bad], views[46])
    config = config_of(folder, views)
    assert f"{'47 to 58' if count > 1 else '47'} ({kind.split()[0]}" in checked(config)[2]
    assert np.array_equal(run(config).volume, wanted)


@pytest.mark.parametrize("kind", list(SPOILERS)[:-1])
def test_a_third_of_the_views_may_be_bad(kind, folder):
    views, bad = counts_of(light_of("body")), np.random.default_rng(3).permutation(VIEWS)[: VIEWS // 3]
    views[bad] = SPOILERS[kind](views[bad], None)
    status, findings, said = checked(config_of(folder, views))
    assert (status, findings) == (0, ["bad-projections"]) and f"{len(bad)} bad projections" in said


@pytest.mark.parametrize(("count", "status"), [(4, 0), (12, 2)])
def test_a_repair_does_not_cost_an_offset_detector_its_field(count, status, folder):
    views = counts_of(light_of("body"))[..., 22:]
    views[47 : 47 + count] = 0
    got, _, said = checked(config_of(folder, views, axis_offset_px=-11))
    assert (got, "an offset detector needs a full turn" in said) == (status, status == 2), said


@pytest.mark.parametrize(("creep_mm", "photons"), [((0.1, 0.6), AIR), ((0.3, 0), 1000), ((-0.05, 0.3), 4000)])
def test_a_round_sample_that_creeps_is_not_refused(creep_mm, photons, folder):
    """Its image rests while it moves along the beam, and its opposite rays have nothing in common."""
    poses = poses_of(scanner(list(ANGLES), **ALIGNED))
    poses[:, :2, :2] -= np.outer(np.linspace(-0.5, 0.5, VIEWS), creep_mm)[:, None]
    source, ray = rays_of(poses, COLUMNS, ROWS)
    light = np.exp(-0.1 * chords_of(source, ray, (0, 0, 0), np.diag([1 / 6, 1 / 6, 0.01])))
    status, findings, said = checked(config_of(folder, counts_of(light, photons)))
    assert (status, findings) == (0, []), said


def test_a_round_sample_that_jitters_slightly_is_in_order(folder):
    poses = poses_of(scanner(list(ANGLES), **ALIGNED))
    poses[:, 1] += np.random.default_rng(4).normal(0, 0.05, (VIEWS, 1)) * poses[:, 2]
    light = np.exp(-0.1 * chords_of(*rays_of(poses, COLUMNS, ROWS), (0, 0, 0), np.diag([1 / 6, 1 / 6, 0.01])))
    status, findings, said = checked(config_of(folder, counts_of(light, 1e7)))
    assert (status, findings) == (0, []), said


def test_blank_views_do_not_make_a_zoom_scans_material_air(folder):
    light = 0.5 * light_of("other") ** 0.2
    views = counts_of(light)
    views[[27, 37]] = counts_of(np.ones((2, ROWS, COLUMNS)))
    config = config_of(folder, views)
    assert "27 (blank" in checked(config, "--set=corrections.truncation.diameter_mm=50")[2]


def test_good_columns_between_failed_ones_are_kept(folder):
    views = counts_of(light_of("body"))
    views[60:, :, 10:12] = views[60:, :, 20:22] = 0
    said = checked(config_of(folder, views))[2]
    assert sorted(re.findall(r"detector columns (\d+ to \d+)", said)) == ["10 to 11", "20 to 21"]


def test_bad_views_do_not_mislead_the_alignment(folder):
    views = np.roll(counts_of(light_of("body")), 2, 2)
    views[::7], views[90:] = 1, 0
    result = run(config_of(folder, views, axis_offset_px="auto"))
    assert abs(abs(result.report["geometry"]["axis_offset_px"]) - 2) < 0.1


def test_a_stage_that_stopped_leaves_a_short_scan(folder):
    views = counts_of(light_of("body")[np.minimum(np.arange(VIEWS), 80)])
    wanted = run(config_of(folder, views[:81], ANGLES[:81])).volume
    assert np.array_equal(run(config_of(folder, views)).volume, wanted)


def test_a_stop_is_found_where_noise_hides_each_step(folder):
    views = counts_of(light_of("body")[np.minimum(np.arange(VIEWS), 80)], 150)
    first = re.search(r"(\d+) to 119 \(frozen", checked(config_of(folder, views))[2])
    assert first and abs(int(first[1]) - 81) <= 3


@pytest.mark.parametrize("photons", [None, AIR])
@pytest.mark.parametrize("course", ["steady", "settling", "slip", "jitter"])
def test_a_round_sample_that_drifts_keeps_its_views(course, photons, folder):
    time = np.linspace(0, 1, VIEWS)
    shares = {
        "steady": time,
        "settling": 1 - np.exp(-6 * time),
        "slip": time > 0.6,
        "jitter": np.random.default_rng(4).normal(0, 0.3, VIEWS),
    }
    light = np.array([np.roll(light_of("round")[0], round(4 * float(share)), 1) for share in shares[course]])
    views = counts_of(light) if photons else np.uint16(AIR * light)
    assert checked(config_of(folder, views), "--set=accept=all", "--set=corrections.drift=false")[1] == []


@pytest.mark.parametrize(
    ("name", "light"),
    [
        ("stuck-stage", lambda: light_of("body")[np.zeros(VIEWS, int)]),
        ("stuck-stage", lambda: light_of("body")[np.arange(VIEWS) - np.clip(np.arange(VIEWS) - 40, 0, 15)]),
        ("broken-series", lambda: np.concatenate([light_of("body")[::2], light_of("other")[::2]])),
    ],
    ids=["never turned", "stood for a while", "two samples"],
)
def test_what_cannot_be_repaired_is_refused_unless_accepted(name, light, folder):
    config = config_of(folder, counts_of(light()))
    assert checked(config)[:2] == (2, [name])
    assert checked(config, "--set=accept=all")[:2] == (0, [name])


@pytest.mark.parametrize("level", [0, 65535])
@pytest.mark.parametrize(
    ("place", "words"), [(np.s_[70:, :, 40:42], "columns 40 to 41"), (np.s_[70:, 10:12], "rows 10 to 11")]
)
def test_lines_are_filled_from_the_view_at_which_they_fail(place, words, level, folder):
    views = counts_of(light_of("body"))
    wanted = run(config_of(folder, views)).volume
    views[place] = level
    config = config_of(folder, views)
    assert f"{words} failed in projections 70 to 119" in checked(config)[2]
    assert relative_rms(run(config).volume, wanted) < 0.03


def test_a_repeated_end_is_repaired_unless_the_config_denies_it(folder):
    views = counts_of(light_of("body")[np.arange(VIEWS + 1) % VIEWS])
    wanted = run(config_of(folder, views, {"range": 360, "includes_end": True})).volume
    assert checked(config_of(folder, views, {"range": 360}))[1] == ["repeated-end"]
    assert np.array_equal(run(config_of(folder, views, {"range": 360})).volume, wanted)
    denied = run(config_of(folder, views, {"range": 360, "includes_end": False}))
    assert "includes_end" in denied.warnings and not np.array_equal(denied.volume, wanted)
    views[50] = 0
    assert set(checked(config_of(folder, views, {"range": 360}))[1]) == {"bad-projections", "repeated-end"}


@pytest.mark.parametrize("sample", SAMPLES)
def test_ordinary_scans_are_left_alone(sample, folder):
    hardened = 0.6 * light_of(sample) ** 0.5 + 0.39 * light_of(sample) ** 2 + 0.01
    golden = np.arange(VIEWS) * 47 % VIEWS
    for views, angles in [
        (np.uint16(AIR * light_of(sample)), {"range": 360}),
        (counts_of(hardened), {"range": 360}),
        (counts_of(hardened, 300), {"range": 360}),
        (counts_of(hardened[:75]), ANGLES[:75]),
        (counts_of(light_of(sample)[::4]), {"range": 360}),
        (counts_of(light_of(sample)[golden]), ANGLES[golden]),
    ]:
        status, findings, said = checked(config_of(folder, views, angles))
        assert (status, findings) == (0, []), said
