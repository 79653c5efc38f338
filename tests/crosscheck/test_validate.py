"""`fdkrecon validate`: it passes what is right, fails what is wrong, and its figures agree with numpy's."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import program
import pytest
import tifffile
from phantoms import positions_of, relative_rms
from program import call, report_of, save_stack, write_config

PHANTOMS = ["shepp-logan", "defrise", "quality"]
GEOMETRY = {"source_to_axis_mm": 200, "source_to_detector_mm": 400, "pixel_mm": 1.5, "axis_offset_px": 0}
ROD = {"shape": "cylinder", "center_mm": [4, -3, 0], "radii_mm": [12, 12, 90], "attenuation_per_mm": 0.04}


def config_of(folder, phantom, **simulation):
    return write_config(
        folder,
        projections={"files": "scan.tif", "values": "attenuation", "count": 120},
        geometry={**GEOMETRY, "angles_deg": {"range": 360}},
        simulation={"phantom": phantom, "detector": [72, 64], **simulation},
        output={"path": "volume.tif", "report": False},
    )


def validate(config, *settings):
    done = call("validate", config, "--json", "--overwrite", *(f"--set={setting}" for setting in settings))
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["passed"] else 1), done.stderr
    assert result["passed"] == (not missed(result))
    return result


def missed(result):
    return {figure["name"] for figure in result["figures"] if not figure["passed"]}


def value_of(result, name, shape=None):
    return next(f["value"] for f in result["figures"] if f["name"] == name and f.get("shape") == shape)


ORDINARY = {
    "plain": [],
    "short and tilted": ["geometry.angles_deg.range=200", "geometry.axis_tilt_deg=3"],
    "offset": ["geometry.axis_offset_px=-20.3", "projections.count=200", "simulation.detector=[56,48]"],
    "noisy": ["simulation.photons=5000", "filter.window=hann"],
    "bytes of HU": ["output.type=uint8", "output.water_per_mm=0.02", "filter.window=cosine"],
    "flat": ["simulation.detector=[200,8]", "geometry.pixel_mm=0.5", "projections.count=240"],
    "cropped and binned": [
        "simulation.detector=[140,90]",
        "projections.crop=[14,3,14,9]",
        "projections.bin=2",
    ],
    "coarse part": ["volume.voxel_mm=1.5", "volume.size=[20,30,9]", "volume.center_mm=[5,0,-2]"],
}


@pytest.mark.sampled("case")
@pytest.mark.parametrize("case", ORDINARY)
@pytest.mark.parametrize("phantom", PHANTOMS)
def test_a_sound_reconstruction_passes(phantom, case, folder):
    result = validate(config_of(folder, phantom), *ORDINARY[case])
    assert not missed(result)
    assert result["simulated"]
    assert {path.name for path in folder.iterdir()} == {"config.json", "volume.tif", "volume.tif.config.json"}


# For each: settings, a change to the images, and figures of which one must show it.
PLACES = {"marker_error_px", "edge_shift_px", "insert_error_percent"}
FAULTS = {
    "half a pixel": (["geometry.axis_offset_px=0.5"], None, {"mtf_50_per_mm"}),
    "direction": (["geometry.direction=reversed", "accept=wrong-angles"], None, PLACES),
    "mirror": (["geometry.direction=reversed", "projections.flip_columns=true"], None, PLACES),
    "upside down": (["projections.flip_rows=true"], None, PLACES),
    "size": (["geometry.source_to_axis_mm=206"], lambda p: 1.03 * p, {"marker_error_px", "edge_shift_px"}),
    "grey": ([], lambda p: 1.03 * p, {"insert_error_percent"}),
    "8 views": (["projections.every=15"], None, {"flat_error_percent"}),
}


@pytest.mark.sampled("fault")
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("phantom", PHANTOMS)
def test_a_fault_fails(phantom, fault, folder):
    settings, change, witnesses = FAULTS[fault]
    config = config_of(folder, phantom)
    report_of("simulate", config)
    if change:
        save_stack(folder / "scan.tif", change(tifffile.imread(folder / "scan.tif")))
    result = validate(config, *settings)
    assert not result["simulated"]
    assert missed(result) & witnesses


BALL = {"radii_mm": 18, "attenuation_per_mm": 0.02}
BEADS = [
    {"center_mm": center_mm, "radii_mm": 1.8, "attenuation_per_mm": 0.1}
    for center_mm in ([12, 3, 3], [-6, 9, -6], [0, -15, 9])
]


def untested(result):
    return {warning.split()[1] for warning in result["warnings"] if "not fully tested" in warning}


@pytest.mark.parametrize("phantom", PHANTOMS)
def test_a_built_in_phantom_leaves_nothing_untested(phantom, folder):
    counts = ["projections.values=null", "simulation.detector=[64,64]"]
    assert validate(config_of(folder, phantom), *counts)["warnings"] == []


# For each: the shapes, settings that must fail, the figure that shows it, and what is left untested.
PLAIN_SHAPES = {
    "ball": ([BALL], "geometry.axis_offset_px=0.5", "mtf_50_per_mm", set()),
    "cylinder": ([{**BALL, "shape": "cylinder"}], "geometry.axis_offset_px=1", "mtf_50_per_mm", {"centre"}),
    "beads": (BEADS, "geometry.axis_offset_px=0.5", "mtf_50_per_mm", {"values"}),
    "beads in 8 views": (BEADS, "projections.every=15", "rms_error_percent", {"values"}),
}


@pytest.mark.parametrize("case", PLAIN_SHAPES)
def test_plain_shapes_show_a_fault(case, folder):
    shapes, fault, witness, gaps = PLAIN_SHAPES[case]
    config = config_of(folder, shapes)
    report_of("simulate", config)
    sound = validate(config)
    assert sound["passed"]
    assert untested(sound) == gaps
    assert sound["figures"][0]["name"] == "rms_error_percent"
    assert sound["figures"][0]["limit"] < 100, "an empty volume would meet it"
    assert witness in missed(validate(config, fault))


@pytest.mark.parametrize("radius_px", [20.2, 20.45, 20.65, 20.8])
def test_a_centred_wall_passes_wherever_it_falls_in_a_pixel(radius_px, folder):
    rod = {**ROD, "center_mm": [0, 0, 0], "radii_mm": [0.75 * radius_px, 0.75 * radius_px, 90]}
    result = validate(config_of(folder, [rod], detector=[72, 16]))
    assert result["passed"]
    assert "mtf_50_per_mm" not in result["left_out"]


def test_a_lone_bead_on_the_axis_warns_of_all_it_cannot_show(folder):
    result = validate(config_of(folder, [{**BEADS[0], "center_mm": [0, 0, 0]}]))
    assert untested(result) == {"centre", "size", "values"}


@pytest.mark.parametrize(
    ("phantom", "setting"),
    [
        ("defrise", "volume.size=[24,24,24]"),
        ("defrise", "volume.voxel_mm=1.5"),
        ("defrise", "volume.voxel_mm=2.25"),
        ("quality", "volume.size=[20,20,20]"),
        ("quality", "volume.voxel_mm=2.97"),
    ],
)
def test_a_wall_with_too_few_voxels_is_left_out(phantom, setting, folder):
    result = validate(config_of(folder, phantom, detector=[64, 64]), setting)
    assert result["passed"]
    assert "too few voxels" in result["left_out"]["edge_shift_px"]


def test_a_scan_without_its_record_is_graded_with_a_warning(folder):
    config = config_of(folder, "quality", field_mm=[24, -18, 20])
    report_of("simulate", config)
    (folder / ".scan.tif.field").unlink()
    assert validate(config)["passed"]
    assert "simulation.field_mm" in "".join(validate(config, "simulation.field_mm=null")["warnings"])


WINDOWS = {
    "ram-lak": lambda f: 1,
    "shepp-logan": np.sinc,
    "hamming": lambda f: 0.54 + 0.46 * np.cos(2 * np.pi * f),
    "hann": lambda f: np.cos(np.pi * f) ** 2,
}


@pytest.mark.parametrize("window", WINDOWS)
def test_mtf_is_that_of_the_window_and_the_interpolation(window, folder, figure):
    result = validate(config_of(folder, [ROD]), f"filter.window={window}")
    per_px = np.linspace(0.5, 0, 501)
    wanted_per_mm = np.interp(0.5, WINDOWS[window](per_px) * np.sinc(per_px) ** 2, per_px) / 0.75
    assert figure(abs(value_of(result, "mtf_50_per_mm") / wanted_per_mm - 1)) < 0.04


def test_figures_and_truth_agree_with_numpy(folder):
    config = config_of(folder, [ROD], photons=3000, truth="truth.tif")
    volume = 'volume={"size": [48, 48, 10]}'
    report_of("simulate", config, "--set", volume)
    result = validate(config, volume)
    ours, truth = tifffile.imread(folder / "volume.tif"), tifffile.imread(folder / "truth.tif")
    points = positions_of(result["volume"])[..., :2] - ROD["center_mm"][:2]
    offsets = (np.indices((10, 10)).reshape(2, -1).T - 4.5) * 0.075
    wanted = 0.04 * np.mean([np.linalg.norm(points + offset, axis=-1) < 12 for offset in offsets], axis=0)
    assert relative_rms(truth, wanted) < 0.008
    assert value_of(result, "rms_error_percent") == pytest.approx(100 * relative_rms(ours, wanted), rel=0.01)
    inside = ours[np.linalg.norm(points, axis=-1) < 12 - 1.75 * 0.75] / 0.04
    assert value_of(result, "noise_percent", "shape 0") == pytest.approx(100 * inside.std(), rel=0.01)
    assert value_of(result, "insert_error_percent", "shape 0") == pytest.approx(
        100 * (inside.mean() - 1), abs=0.02
    )

    moved = validate(config, volume, "simulation.phantom=" + json.dumps([{**ROD, "center_mm": [4.3, -3, 0]}]))
    assert value_of(moved, "marker_error_px", "shape 0") == pytest.approx(0.4, abs=0.04)


def test_limits_can_be_set_and_do_not_pass_unmeasured(folder):
    config = config_of(folder, [{**BEADS[0], "center_mm": [0, 0, 0]}])
    assert "wall" in validate(config)["left_out"]["mtf_50_per_mm"]
    result = validate(config, "validation.rms_error_percent=0.1", "validation.mtf_50_per_mm=0.1")
    assert missed(result) == {"rms_error_percent", "mtf_50_per_mm"}


@pytest.mark.host_only
def test_a_result_is_kept_and_the_report_shows_the_verdict(folder):
    config = config_of(folder, "quality")
    validate(config, "output.report=true", "validation.noise_percent=1e-6")
    page = (folder / "volume.tif.report.html").read_text()
    assert all(part in page for part in ("Failed", 'id="mtf"', 'id="falloff"', 'id="difference-xy"'))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert call("validate", config).returncode == 2
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.host_only
def test_a_volume_with_nothing_to_grade_keeps_no_earlier_verdict(folder):
    config = config_of(folder, "quality")
    validate(config, "output.report=true", "volume.size=[8,8,8]")
    settings = ["output.report=true", "volume.size=[4,4,4]", "volume.center_mm=[9,9,0]"]
    settings += ['simulation.phantom=[{"radii_mm": 1, "attenuation_per_mm": 1}]']
    done = call("validate", config, "--overwrite", *(f"--set={setting}" for setting in settings))
    assert done.returncode == 1 and "nothing to measure" in done.stderr
    assert json.loads((folder / "volume.tif.config.json").read_text())["volume"]["size"] == [4, 4, 4]
    assert "Validation" not in (folder / "volume.tif.report.html").read_text()


@pytest.mark.host_only
def test_a_signal_leaves_nothing(folder):
    config = config_of(folder, "quality", detector=[256, 256])
    with subprocess.Popen([program.PATH, "validate", config, "--quiet"]) as process:
        while process.poll() is None and not list(folder.glob("fdkrecon-scratch-*/view*")):
            time.sleep(0.005)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert list(folder.iterdir()) == [config]


@pytest.mark.slow
def test_a_shell_passes_though_the_cone_smears_its_poles(folder):
    shell = [
        {"radii_mm": [24, 24, 20], "attenuation_per_mm": 0.05},
        {"radii_mm": [22, 22, 17.5], "attenuation_per_mm": -0.04},
    ]
    config = config_of(folder, shell, detector=[160, 160])
    wide = ["geometry.source_to_axis_mm=100", "geometry.source_to_detector_mm=200", "geometry.pixel_mm=0.75"]
    report_of("simulate", config, *(f"--set={setting}" for setting in wide))
    sound = validate(config, *wide)
    assert not missed(sound)
    assert value_of(sound, "cone_falloff_percent") < -15
    assert "cone_falloff_percent" in missed(validate(config, *wide, "geometry.row_offset_px=6"))


@pytest.mark.sampled
@pytest.mark.parametrize("name", [*PHANTOMS, "short-scan", "offset-detector"])
def test_samples_pass(name, folder):
    sample = shutil.copy(Path(__file__).parents[2] / "data-samples" / f"{name}.json", folder)
    assert validate(sample, f"compute.devices={program.DEVICES}")["passed"]
