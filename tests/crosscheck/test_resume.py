"""Runs that are killed, stopped or short of disk, and then resumed."""

import os
import random
import shutil
import signal
import struct
import time

import numpy as np
import pytest
import tifffile
from journal_file import SECONDS_OFFSET, finished_slices, path_of, read_journal
from long_job import (
    OUTPUTS,
    SLICES,
    add_mishaps,
    add_weak_column,
    assert_repaired,
    assert_same,
    clear,
    computed_slices,
    files_in,
    kill_halfway,
    outcome_of,
    output_of,
    start,
    start_halfway,
    uninterrupted,
    write_job,
    write_sliced_job,
)
from program import call, edit, report_of
from report_page import read_page

pytestmark = pytest.mark.host_only

KILLS = 50
OTHER_MEANS = [
    [],
    ['--set=compute.devices=["cpu","cpu"]'],
    ["--set=compute.slabs=5", "--set=compute.threads=3"],
]


@pytest.mark.parametrize("kind", OUTPUTS)
def test_a_killed_run_is_resumed_to_the_same_bits(folder, kind):
    config = write_sliced_job(folder, OUTPUTS[kind])
    wanted = uninterrupted(config)
    dice = random.Random(kind)
    kept = kill_halfway(config, count=dice.randint(1, 30))
    resumed = report_of(config, "--resume", *dice.choice(OTHER_MEANS))
    assert computed_slices(resumed) == SLICES - len(kept)
    assert_same(outcome_of(config, resumed), wanted)


def test_repairs_depend_neither_on_the_means_nor_on_a_resume(folder):
    config = write_sliced_job(folder, OUTPUTS["tiff"])
    names = add_mishaps(config)
    wanted = uninterrupted(config)
    assert_repaired(wanted, names)
    for means in (["threads=1", "host_memory_mb=3"], ["threads=5", "slabs=1"]):
        report = report_of(config, *(f"--set=compute.{setting}" for setting in means))
        assert_same(outcome_of(config, report), wanted, means)
        clear(config)
    kill_halfway(config)
    assert_same(outcome_of(config, report_of(config, "--resume")), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("kind", OUTPUTS)
def test_kills_at_random_moments(folder, slow_cpu, kind, figure):
    volume = {"size": [150, 150, SLICES], "voxel_mm": [0.18, 0.18, 0.5]}
    config = write_job(folder, OUTPUTS[kind], volume, slabs=12)
    started = time.monotonic()
    report = report_of(config)
    seconds = time.monotonic() - started
    wanted = outcome_of(config, report)
    dice = random.Random(kind)
    kills = with_work_kept = 0
    while kills < KILLS // len(OUTPUTS) or not with_work_kept:
        assert kills < KILLS, "no kill finds work to keep"
        clear(config)
        process = start(config)
        time.sleep(dice.random() * seconds)
        process.kill()
        process.communicate()
        if process.returncode == 0:
            seconds *= 0.8
            continue
        kills += 1
        kept = len(finished_slices(output_of(config)))
        with_work_kept += kept > 0
        was_done = not path_of(output_of(config)).exists() and output_of(config).exists()
        resumed = report_of(config, "--resume", *dice.choice(OTHER_MEANS))
        assert computed_slices(resumed) == (0 if was_done else SLICES - kept)
        assert_same(outcome_of(config, report if was_done else resumed), wanted, f"kill {kills}")
    figure(with_work_kept, "kills with work kept")


def test_kill_upon_kill_keeps_what_was_found_and_counted(folder):
    automatic = {"axis_offset_px": "auto", "axis_tilt_deg": "auto", "direction": "auto"}
    config = write_sliced_job(folder, {"path": "v.nrrd", "type": "uint8"}, geometry=automatic)
    add_weak_column(config)
    first = call(config)
    clear(config)
    wanted = uninterrupted(config)
    kept = kill_halfway(config)
    assert set(kill_halfway(config, "--resume", count=len(kept) + 4)) > set(kept)
    done = call(config, "--resume")
    found = [line for line in first.stderr.splitlines() if "geometry." in line or "output.range" in line]
    assert len(found) >= 4
    for line in found:
        assert line not in done.stderr and line.replace(": ", ": from the first run: ", 1) in done.stderr
    assert files_in(folder / "out") == wanted["files"]


@pytest.mark.parametrize("key", ["axis_offset_px", "_left_out"])
def test_the_saved_config_finds_the_same_bad_pixels(folder, key):
    config = write_job(folder, OUTPUTS["nrrd"], geometry={"axis_offset_px": "auto"})
    edit(config, "geometry", **{"axis_offset_px": None, key: "auto"})
    add_weak_column(config)
    assert report_of(config)["corrections"]["bad_pixels"] == 48
    wanted = files_in(folder / "out")
    report_of(f"{output_of(config)}.config.json", "--overwrite")
    assert files_in(folder / "out") == wanted


def test_a_black_view_stays_left_out_after_a_resume(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    views = tifffile.imread(folder / "scan.tif")
    views[7] = 9
    tifffile.imwrite(folder / "scan.tif", views)
    report_of(config)
    wanted = output_of(config).read_bytes()
    output_of(config).unlink()
    kill_halfway(config, count=24)
    assert "7 (black)" in call(config, "--resume").stderr
    assert output_of(config).read_bytes() == wanted


def test_the_report_still_tells_what_was_not_found(folder):
    automatic = {"axis_offset_px": "auto", "axis_tilt_deg": "auto", "direction": "auto"}
    config = write_sliced_job(folder, OUTPUTS["nrrd"], geometry=automatic)
    tifffile.imwrite(folder / "scan.tif", np.zeros((48, 48, 56), np.float32))
    kill_halfway(config)
    assert report_of(config, "--resume")["earlier_slices"] > 0
    facts = read_page(f"{output_of(config)}.report.html").facts
    for name in ("Centre of rotation", "Axis tilt", "Direction"):
        assert facts[name].endswith('("auto", but not found)')


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_and_says_how_to_go_on(folder, number, figure):
    config = write_sliced_job(folder, OUTPUTS["mha-deflated"])
    wanted = uninterrupted(config)
    process = start_halfway(config)
    process.send_signal(number)
    started = time.monotonic()
    _, log = process.communicate()
    assert figure(time.monotonic() - started, "seconds") < 2
    kept = len(finished_slices(output_of(config)))
    assert process.returncode == 128 + number
    assert f"{number.name}; {kept} of {SLICES} slices are kept" in log and "--resume" in log
    report = report_of(config, "--resume")
    assert (report["earlier_slices"], computed_slices(report)) == (kept, SLICES - kept)
    assert wanted["clipped_voxels"] > 0
    assert_same(outcome_of(config, report), wanted)


def test_a_file_that_may_not_grow_keeps_the_finished_work(folder):
    config = write_sliced_job(folder, {"path": "v.tif", "report": False})
    report_of(config)
    wanted = files_in(folder / "out")
    clear(config)
    limit = ["prlimit", f"--fsize={len(wanted['v.tif']) // 2}"]
    process = start(config, "--set=compute.threads=1", launcher=limit)
    _, log = process.communicate()
    assert process.returncode == 1 and "limit on a file's size" in log and "--resume" in log
    assert computed_slices(report_of(config, "--resume")) <= SLICES // 2 + 2
    assert files_in(folder / "out") == wanted


def test_changed_inputs_and_settings_are_refused(folder):
    angles, flat, scan = folder / "angles.txt", folder / "flat.tif", folder / "scan.tif"
    np.savetxt(angles, np.arange(48) * 7.5)
    config = write_sliced_job(folder, OUTPUTS["tiff"], geometry={"angles_deg": "angles.txt"})
    shutil.copy(scan, flat)
    same = [
        "--set=projections.values=intensity",
        "--set=projections.flats=5",
        "--set=projections.darks=flat.tif",
    ]
    kill_halfway(config, *same)
    before = files_in(folder / "out")

    def assert_refused(key, *options):
        for more in ([], ["--overwrite"]):
            done = call(config, "--resume", *same, *options, *more)
            assert done.returncode == 2 and "cannot resume" in done.stderr and key in done.stderr, done.stderr
        assert files_in(folder / "out") == before

    for setting in (
        "filter.window=hann",
        "geometry.axis_offset_px=1.3000001",
        "projections.every=2",
        "projections.flats=6",
        "corrections.rings=true",
        "volume.mask=false",
        "output.type=uint8",
        "output.compress=true",
        "output.water_per_mm=0.02",
        "compute.lanes=1",
    ):
        assert_refused(setting.split("=")[0], f"--set={setting}")
    for key, path in (("projections.files", scan), ("projections.darks", flat)):
        times = path.stat().st_atime_ns, path.stat().st_mtime_ns
        os.utime(path)
        assert_refused(key)
        os.utime(path, ns=times)
    np.savetxt(angles, np.arange(48) * 7.5 + 0.01)
    assert_refused("geometry.angles_deg")
    np.savetxt(angles, np.arange(48) * 7.5)

    moved = folder / "elsewhere"
    shutil.copytree(folder, moved)
    caps = [
        "--set=compute.host_memory_mb=500",
        "--set=compute.device_memory_mb=100",
        "--set=compute.threads=1",
    ]
    assert report_of(moved / config.name, "--resume", *same, *caps)["earlier_slices"] >= 4


def test_the_same_command_again_and_again(folder):
    config = write_job(folder, OUTPUTS["slices"])
    first = report_of(config, "--resume")
    assert computed_slices(first) == SLICES
    times = {path: path.stat().st_mtime_ns for path in (folder / "out").rglob("*")}
    for more in ([], ["--overwrite"]):
        again = report_of(config, "--resume", *more)
        assert (computed_slices(again), again["earlier_slices"]) == (0, SLICES)
        assert all(again[key] == first[key] for key in ("volume", "geometry", "projections"))
    refused = call(config, "--resume", "--set=filter.window=hann")
    assert refused.returncode == 2 and "other inputs or settings" in refused.stderr
    assert times == {path: path.stat().st_mtime_ns for path in (folder / "out").rglob("*")}
    assert computed_slices(report_of(config, "--resume", "--overwrite", "--set=filter.window=hann")) == SLICES
    for path in output_of(config).iterdir():
        path.unlink()
    assert computed_slices(report_of(config, "--resume", "--set=filter.window=hann")) == SLICES


@pytest.mark.sampled("kind")
@pytest.mark.parametrize("kind", OUTPUTS)
@pytest.mark.parametrize("command", [[], ["batch"]])
def test_a_finished_result_that_has_lost_slices(folder, command, kind):
    folder /= "a [1]*"
    config = write_job(folder, OUTPUTS[kind])
    report_of(config)
    output, wanted = output_of(config), files_in(folder / "out")
    if kind.startswith("slices"):
        shutil.copy(output / "slice_00003.tif", output / "slice_00003 copy.tif")
    done = call(*command, config, "--resume")
    assert done.returncode == 0 and "is finished" in done.stderr
    if kind.startswith("slices"):
        (output / "slice_00003 copy.tif").unlink()
        (output / "slice_00047.tif").unlink()
    elif kind == "zarr":
        shutil.rmtree(output / "0" / "5")
    else:
        voxels = output.with_suffix(".vol") if kind == "vgi" else output
        os.truncate(voxels, voxels.stat().st_size // 2)
    refused = call(*command, config, "--resume")
    assert refused.returncode != 0 and "--overwrite" in refused.stderr
    report_of(*command, config, "--resume", "--overwrite")
    assert files_in(folder / "out") == wanted


def test_a_plain_run_starts_over_unless_much_would_be_lost(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    kept = kill_halfway(config)
    shutil.copytree(folder / "out", folder / "saved")
    done = call(config)
    assert done.returncode == 0 and f"starting over, and dropping the {len(kept)} slices" in done.stderr
    wanted = files_in(folder / "out")

    def after_hours(*options):
        clear(config)
        shutil.copytree(folder / "saved", folder / "out", dirs_exist_ok=True)
        journal = read_journal(output_of(config))
        journal.change(journal.entries[0], "<d", SECONDS_OFFSET, 7200)
        return call(config, *options)

    assert f"finished {len(kept)} of" in after_hours().stderr and files_in(folder / "out") == wanted
    other = "--set=volume.size=[8,8,8]"
    refused = after_hours(other)
    assert refused.returncode == 2 and "2 h" in refused.stderr and finished_slices(output_of(config)) == kept
    done = after_hours(other, "--overwrite")
    assert done.returncode == 0 and "warning: starting over" in done.stderr


def test_other_volumes_do_not_displace_hours_of_work(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"], simulation={"detector": [56, 48]})
    kept = kill_halfway(config)
    journal = read_journal(output_of(config))
    journal.change(journal.entries[0], "<d", SECONDS_OFFSET, 7200)
    small = ["--overwrite", "--set=volume.size=[8,8,8]"]
    truth = [
        "--set=projections.files=other.tif",
        "--set=output.path=other.nrrd",
        "--set=simulation.truth=out/v.nrrd",
    ]
    for words in (["validate", config, *small], ["simulate", config, *small, *truth]):
        refused = call(*words)
        assert refused.returncode == 2 and "2 h" in refused.stderr, refused.stderr
        assert finished_slices(output_of(config)) == kept
    journal.change(journal.entries[0], "<d", SECONDS_OFFSET, 1)
    assert f"warning: dropping the {len(kept)} slices" in call("validate", config, *small).stderr


def cut_partial(output, kept):
    os.truncate(f"{output}.partial", 1000)


def remove_partial(output, kept):
    os.remove(f"{output}.partial")


def remove_slice(output, kept):
    os.remove(f"{output}.partial/slice_{kept[1]:05}.tif")


def remove_chunk(output, kept):
    os.remove(f"{output}.partial/0/{kept[1]}/0/0")


def tear_entry(output, kept):
    journal = read_journal(output)
    journal.slot(kept[1])[12] += 40  # its count of slices
    journal.path.write_bytes(journal.data)


def cut_journal(output, kept):
    os.truncate(path_of(output), 100)


@pytest.mark.parametrize(
    ("kind", "harm", "loses_all"),
    [
        ("nifti", cut_partial, True),
        ("vgi", remove_partial, True),
        ("slices", remove_slice, False),
        ("zarr", remove_chunk, False),
        ("nrrd", tear_entry, False),
        ("nrrd", cut_journal, True),
    ],
)
def test_what_was_lost_meanwhile_is_done_again(folder, kind, harm, loses_all):
    config = write_sliced_job(folder, OUTPUTS[kind])
    wanted = uninterrupted(config)
    kept = kill_halfway(config)
    harm(output_of(config), kept)
    report = report_of(config, "--resume")
    assert report["earlier_slices"] == (0 if loses_all else len(kept) - 1)
    assert_same(outcome_of(config, report), wanted)


def test_overwrite_keeps_the_old_result_and_other_files(folder):
    config = write_sliced_job(folder, OUTPUTS["slices"])
    wanted = uninterrupted(config)["files"]
    report_of(config, "--set=volume.size=[8,8,60]")
    (output_of(config) / "notes.txt").write_text("mine")
    old = files_in(output_of(config))
    kill_halfway(config, "--overwrite")
    assert files_in(output_of(config)) == old
    assert report_of(config, "--resume")["earlier_slices"] >= 4
    assert files_in(folder / "out") == {**wanted, "v/notes.txt": b"mine"}


@pytest.mark.parametrize("kind", ["slices", "vgi"])
def test_a_second_run_is_kept_out(folder, kind):
    config = write_sliced_job(folder, OUTPUTS[kind])
    wanted = uninterrupted(config)["files"]
    process = start_halfway(config)
    process.send_signal(signal.SIGSTOP)
    try:
        for options in ([], ["--resume"], ["--overwrite"], ["check"]):
            done = call(*options, config)
            assert done.returncode == 2 and "another run" in done.stderr
    finally:
        process.send_signal(signal.SIGCONT)
    process.communicate()
    assert process.returncode == 0 and files_in(folder / "out") == wanted


def test_state_that_is_not_ours_to_read_is_left_alone(folder):
    config = write_job(folder, OUTPUTS["tiff"])
    later = b"fdkrecon resume\n" + struct.pack("<4I", 2, 0, 0, 0)
    for content, words in ((b"my career so far", "in the way"), (later, "later version")):
        path_of(output_of(config)).write_bytes(content)
        done = call(config, "--resume", "--overwrite")
        assert done.returncode == 2 and words in done.stderr
        assert files_in(folder / "out") == {"v.tif.resume": content}


def test_a_report_needs_the_earlier_runs_samples(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    kill_halfway(config, "--set=output.report=false")
    assert any("no report" in warning for warning in report_of(config, "--resume")["warnings"])
    assert sorted(os.listdir(folder / "out")) == ["v.nrrd", "v.nrrd.config.json"]
