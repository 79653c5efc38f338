"""projections.range and projections.windows, on a sample that changes from turn to turn."""

import json

import numpy as np
import pytest
from launchers import MPIRUN, launch, needs_mpi
from phantoms import even_turn, scanner
from program import PATH, Result, edit, read_stack, refusal, report_of, run, write_scan
from solids import Solid, error_of, marrow, scan_of

VIEWS, FACTORS = 90, (1, 1.5, 2.5)
SAMPLE = marrow(25, 13, 4)
TURN = scanner(even_turn(VIEWS), 150, 300, 2, axis_offset_px=1.6)
SERIES = {key: value for key, value in TURN.items() if key != "axis_offset_px"} | {"angles_deg": {"step": 4}}


def sample_in(turn):
    """A bead gains attenuation."""
    return [*SAMPLE, Solid((-4, 15, 1), (5, 5, 5), 0.004 * FACTORS[turn])]


IMAGES = np.concatenate([scan_of(sample_in(turn), TURN, 64, 28) for turn in range(len(FACTORS))])


def write_series(folder, **projections):
    return write_scan(folder, IMAGES, SERIES, projections)


def result_of(report):
    return Result(report, read_stack(report["output"]))


def test_each_window_shows_its_own_time(folder, figure):
    report = report_of(write_series(folder, windows={"count": VIEWS}))
    windows = [result_of(window) for window in report["windows"]]
    assert [window.report["output"] for window in windows] == [
        f"{folder}/volume_000{i}.tif" for i in range(3)
    ]
    for turn, window in enumerate(windows):
        errors = [error_of(window, sample_in(other), 2.5) for other in range(3)]
        assert figure(errors[turn], str(turn)) < 0.02 and np.argmin(errors) == turn
    offsets = {window.report["geometry"]["axis_offset_px"] for window in windows}
    assert len(offsets) == 1 and offsets.pop() == pytest.approx(1.6, abs=0.15)
    assert np.array_equal(
        run(folder / "volume_0002.tif.config.json", "--overwrite").volume, windows[2].volume
    )


def test_a_window_reads_no_more_than_a_scan_of_its_own(folder):
    alone = report_of(write_scan(folder, IMAGES[:VIEWS], SERIES))["bytes_read"]
    report = report_of(write_series(folder, windows={"count": VIEWS}))
    assert all(0 < window["bytes_read"] < 1.1 * alone for window in report["windows"])


def test_short_windows_overlap_within_a_range(folder):
    config = write_series(folder, range=[10, 139], windows={"count": 56, "step": 30})
    edit(config, "geometry", axis_offset_px=1.6)
    report = report_of(config)
    saved = [json.loads(path.read_text()) for path in sorted(folder.glob("volume_*.config.json"))]
    assert [each["projections"]["range"] for each in saved] == [[10, 65], [40, 95], [70, 125]]
    assert error_of(result_of(report["windows"][0]), sample_in(0), 2.5) < 0.02


def test_turns_are_averaged_without_windows(folder):
    config = write_series(folder)
    edit(config, "geometry", axis_offset_px=1.6, axis_tilt_deg=0, direction="as-given")
    turns = [run(config, f"--set=projections.range=[{i},{i + VIEWS - 1}]").volume for i in (0, 90, 180)]
    assert np.abs(run(config).volume - np.mean(turns, axis=0)).max() < 1e-4


@pytest.mark.parametrize("is_batch", [False, True])
def test_only_the_missing_windows_are_computed(is_batch, folder):
    config = write_series(folder, windows={"count": VIEWS})
    edit(config, "output", overwrite=None)
    wanted = read_stack(report_of(config)["output"])
    for path in folder.glob("volume_0002.*"):
        path.unlink()
    report = report_of("batch", config)["scans"][0]["result"] if is_batch else report_of(config, "--resume")
    assert [window["slabs"] > 0 for window in report["windows"]] == [False, False, True]
    assert np.array_equal(read_stack(report["output"]), wanted)


@needs_mpi
def test_ranks_share_each_window(folder):
    config = write_series(folder, windows={"count": VIEWS})
    wanted = [read_stack(window["output"]) for window in report_of(config)["windows"]]
    done = launch(*MPIRUN, 2, PATH, config, "--json")
    assert done.returncode == 0, done.stderr
    for window, volume in zip(json.loads(done.stdout)["windows"], wanted, strict=True):
        assert len(window["ranks"]) == 2 and np.array_equal(read_stack(window["output"]), volume)


@pytest.mark.parametrize(
    ("path", "written"),
    [("0.5mm.nii.gz", "0.5mm_0000.nii.gz"), ("v.ome.zarr", "v_0000.ome.zarr"), ("slices/", "slices_0000")],
)
def test_the_number_stands_before_the_extension(path, written, folder):
    report_of(write_series(folder, windows={"count": 180}), f"--set=output.path={folder}/{path}")
    assert (folder / written).exists()


@pytest.mark.parametrize(
    ("projections", "cause"),
    [
        ({"windows": {"count": 271}}, "only 270 projections"),
        ({"windows": {"count": 20}}, "window 0, projections 0 to 19"),
        ({"range": [200, 270]}, "from 0 to 269"),
    ],
)
def test_refusals(projections, cause, folder):
    assert cause in refusal(write_series(folder, **projections))
