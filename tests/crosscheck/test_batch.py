"""A batch gives each scan the bits, the warnings and the errors of a run of its own."""

import json
import os
import shutil
import signal
import subprocess
import time

import live_scan as live
import numpy as np
import program
import pytest
from batch_scans import make_scans, statuses_of, volume_of
from launchers import MPIRUN, launch, needs_mpi
from program import edit
from small_scan import GEOMETRY, INTEGRALS
from vendor_folders import OPTIONS, Scan, nikon, run_scanner


def batch(*words, status=0):
    done = program.call("batch", *words, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_scans_that_differ(folder):
    configs = make_scans(folder, 7)
    worker = 0 if program.DEVICE == "gpu" else "cpu"
    edit(configs[2], "volume", size=[30, 17, 5])
    edit(configs[3], "compute", devices=[worker] * 3, threads=3)
    edit(configs[4], "output", type="uint16")
    edit(configs[5], "compute", devices="cpu")
    edit(configs[5], "geometry", axis_offset_px="auto")
    edit(configs[6], "projections", crop=[16, 0, 16, 0])
    report = batch(*configs, "--set", "filter.window=hann")
    assert statuses_of(report) == ["done"] * 7
    assert report["warnings"] == [] and report["scans"][6]["warnings"] and not report["scans"][0]["warnings"]
    for config, scan in zip(configs, report["scans"], strict=True):
        volume, page = volume_of(config), (config.parent / "volume.tif.report.html").read_text()
        alone = program.run(config, "--set", "filter.window=hann", "--overwrite")
        assert volume.std() > 0 and np.array_equal(volume, alone.volume)
        assert scan["warnings"] == alone.report["warnings"]
        assert page.count("Warning: ") + page.count("finding warned") == len(scan["warnings"])
        assert scan["result"]["geometry"] == alone.report["geometry"]


def test_bad_scans_do_not_stop_the_rest(folder):
    configs = make_scans(folder, 5)
    configs[0].write_text("{")
    os.truncate(configs[2].parent / "scan.tif", 5000)
    (configs[3].parent / "volume.tif").write_text("precious")
    done = program.call("batch", *configs, folder / "absent.json", "--quiet")
    assert done.returncode == 1
    rows = done.stdout.splitlines()[1:]
    names = [*configs, folder / "absent.json"]
    assert [row[len(str(name)) :].split()[0] for name, row in zip(names, rows, strict=False)] == [
        *("failed", "done", "failed", "failed", "done", "failed")
    ]
    assert "scan.tif" in rows[2] and rows[-1].startswith("2 done, 0 skipped, 4 failed")
    assert all(line.startswith("error: ") for line in done.stderr.splitlines())
    assert f"error: {configs[2]}: " in done.stderr
    assert (configs[3].parent / "volume.tif").read_text() == "precious"


def test_a_second_run(folder):
    configs = make_scans(folder, 8)
    for config in configs[:2]:
        edit(config, "geometry", axis_offset_px="auto")
        edit(config, "output", type="uint8")
    batch(*configs)
    made = [(config.parent / "volume.tif").stat().st_mtime_ns for config in configs]
    assert statuses_of(batch(*configs)) == ["skipped"] * 8

    (configs[0].parent / "scan.tif").unlink()
    edit(configs[0], "compute", threads=1)
    edit(configs[1], "geometry", axis_offset_px=0)
    edit(configs[2], "geometry", axis_offset_px="auto")
    edit(configs[3], "volume", size=None)
    edit(configs[4], "filter", cutoff=0.5)
    edit(configs[4], "output", overwrite=True)
    (configs[5].parent / "volume.tif").unlink()
    (configs[6].parent / "scan.tif").chmod(0o444)
    program.save_stack(configs[7].parent / "scan.tif", np.float32(INTEGRALS))
    report = batch(*configs, status=1)
    assert statuses_of(report) == [
        "skipped",
        "failed",
        "failed",
        "failed",
        "done",
        "done",
        "skipped",
        "failed",
    ]
    for number, key in (
        (1, "geometry.axis_offset_px"),
        (2, "geometry.axis_offset_px"),
        (3, "volume.size"),
        (7, "scan.tif"),
    ):
        assert f"{key} has changed" in report["scans"][number]["error"]
        assert (configs[number].parent / "volume.tif").stat().st_mtime_ns == made[number]
    assert not report["scans"][6]["warnings"]

    assert statuses_of(batch(*configs, "--overwrite", "--resume")) == ["skipped"] + ["done"] * 3 + [
        "skipped"
    ] * 3 + ["done"]
    assert statuses_of(batch(*configs[4:], "--overwrite")) == ["done"] * 4


def test_inputs_that_change_without_getting_newer(folder):
    """The other scan's file even has the same size and time, as in some archives."""
    configs = make_scans(folder, 3)
    for config in configs:
        os.utime(config.parent / "scan.tif", (0, 0))
    for name, config in (("first", configs[0]), ("again", configs[2])):
        (folder / name).mkdir()
        shutil.copy2(config.parent / "scan.tif", folder / name)
    edit(configs[0], "projections", files="../first/scan.tif")
    for number in range(3):
        program.save_stack(
            configs[1].parent / f"flat_{number}.tif", np.float32(INTEGRALS[0] * 0 + 9 + number)
        )
    program.save_stack(configs[1].parent / "scan.tif", np.float32(11 * np.exp(-INTEGRALS) - 1))
    edit(configs[1], "projections", values="intensity", flats="flat_*.tif", darks=-1)
    batch(*configs)

    (folder / "first").rename(folder / "spoilt")
    (folder / "again").rename(folder / "first")
    (configs[1].parent / "flat_2.tif").unlink()
    (configs[2].parent / "scan.tif").chmod(0o444)
    edit(configs[2], "compute", lanes=1)
    report = batch(*configs, status=1)
    assert statuses_of(report) == ["failed", "failed", "skipped"]
    assert "input files has changed" in report["scans"][0]["error"]
    assert program.call(configs[0], "--resume").returncode == 2


def test_what_only_looks_finished_is_not_skipped(folder):
    emptied, parted, phantom = configs = make_scans(folder, 3)
    edit(emptied, "output", path="slices/")
    edit(parted, "output", path="volume.vgi", overwrite=True)
    batch(emptied, parted)
    for path in [*(emptied.parent / "slices").iterdir(), parted.parent / "volume.vol"]:
        path.unlink()
    (phantom.parent / "scan.tif").rename(folder / "later.tif")
    edit(phantom, "simulation", detector=[50, 38])
    program.call("validate", phantom)
    assert volume_of(phantom).std() > 0
    (folder / "later.tif").rename(phantom.parent / "scan.tif")
    assert statuses_of(batch(*configs, status=1)) == ["done", "done", "failed"]


def test_a_pattern_that_comes_to_match_saved_configs(folder):
    (config,) = make_scans(folder, 1)
    edit(config, "output", path="a.tif")
    batch(config)
    words = sorted(config.parent.glob("*.json"))
    assert [path.name for path in words] == ["a.tif.config.json", "config.json"]
    assert statuses_of(batch(*words)) == statuses_of(batch(words[0])) == ["skipped"]
    edit(config, "volume", size=[5, 6, 7])
    assert statuses_of(batch(*words, "--overwrite")) == ["done"]
    assert program.read_stack(config.parent / "a.tif").shape == (7, 6, 5)


def test_a_result_of_the_first_release_is_skipped(folder):
    (config,) = make_scans(folder, 1)
    edit(config, "geometry", axis_offset_px="auto")
    batch(config)
    saved = config.parent / "volume.tif.config.json"
    sections = json.loads(saved.read_text())
    saved.write_text(
        json.dumps({key: value for key, value in sections.items() if key == "_format" or key[0] != "_"})
    )
    assert statuses_of(batch(config)) == ["skipped"]
    assert statuses_of(batch(config, "--set", "filter.window=hann", status=1)) == ["failed"]
    (config.parent / "scan.tif").touch()
    assert "scan.tif is newer" in batch(config)["scans"][0]["warnings"][0]


def test_two_configs_with_one_output(folder):
    configs = make_scans(folder, 2)
    edit(configs[1], "output", path=f"../{configs[0].parent.name}/./volume.tif")
    report = batch(*configs, configs[0], "--overwrite", status=1)
    assert statuses_of(report) == ["done", "failed"]
    assert f"also the output of {configs[0]}" in report["scans"][1]["error"]
    assert np.array_equal(volume_of(configs[0]), program.run(configs[0], "--overwrite").volume)


def test_a_list_with_a_scanner_file(folder):
    (config,) = make_scans(folder, 1)
    (folder / "a bolt").mkdir()
    path = nikon(folder / "a bolt", Scan())
    lines = ["# tonight", str(config.relative_to(folder)), "", '"a bolt/bolt.xtekct"']
    (folder / "list.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    options = [word for word in OPTIONS if word != "--overwrite"]
    report = batch(folder / "list.txt", *options)
    assert statuses_of(report) == ["done"] * 2
    assert statuses_of(batch(folder / "list.txt", *options)) == ["skipped"] * 2
    assert np.array_equal(program.read_stack(report["scans"][1]["output"]), run_scanner(path).volume)


def test_a_signal_and_then_resume(folder):
    configs = make_scans(folder, 4)
    edit(configs[1], "volume", size=[400, 400, 400], voxel_mm=0.04)
    edit(configs[1], "compute", devices="cpu", slabs=1, threads=1)
    words = [program.PATH, "batch", *configs, "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith(f"{configs[1]}: plan:") for line in process.stderr)
        # The second scan is planned while the first is still being finished.
        while not list(configs[0].parent.glob("*.report.html")) or list(configs[0].parent.glob("*.resume")):
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        output, errors = process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert statuses_of(json.loads(output)) == ["done", "stopped", "stopped", "stopped"]
    assert "3 of 4 scans are left" in errors and "--resume" in errors
    assert statuses_of(batch(configs[0], *configs[2:], "--resume")) == ["skipped", "done", "done"]


def test_an_unfinished_scan_is_resumed(folder):
    """A limit on the size of files stops the first run, some slabs in."""
    (config,) = make_scans(folder, 1)
    edit(config, "volume", size=[100, 100, 48], voxel_mm=0.2)
    edit(config, "compute", slabs=12)
    edit(config, "output", report=False)
    subprocess.run(["prlimit", "--fsize=1200000", program.PATH, "batch", config], capture_output=True)
    (scan,) = batch(config, "--resume")["scans"]
    assert 0 < scan["result"]["workers"][0]["slices"] < 48
    assert np.array_equal(volume_of(config), program.run(config, "--overwrite").volume)


@needs_mpi
def test_ranks_share_out_scans(folder):
    configs = make_scans(folder, 7)
    configs[4].write_text("{")
    done = launch(*MPIRUN, 3, program.PATH, "batch", *configs, "--json")
    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    assert statuses_of(report) == ["done"] * 4 + ["failed"] + ["done"] * 2
    assert [scan["rank"] for scan in report["scans"]] == [0, 1, 2, 0, 1, 2, 0]
    assert ["result" in scan for scan in report["scans"]] == [True] * 4 + [False] + [True] * 2
    assert done.stderr.count(": wrote ") == 6
    for config in configs[:4] + configs[5:]:
        assert np.array_equal(volume_of(config), program.run(config, "--overwrite").volume)


@pytest.mark.measures
def test_nothing_piles_up(folder):
    """A leaked ring or slab would be over 1 MiB a scan, and a leaked descriptor would reach the limit."""
    configs = make_scans(folder, 40)
    words = ["--set", "volume.size=[128,128,16]", "--set", "projections.every=6", "--overwrite"]
    peaks = []
    for count in 8, 40:
        limit = ["prlimit", "--nofile=30"] if program.DEVICE == "cpu" else []
        command = [*limit, program.PATH, "batch", *configs[:count], *words]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            readings = [resident_peak_kib(process.pid) for line in process.stderr if ": plan:" in line]
        assert process.returncode == 0
        peaks.append(max(readings))
    assert peaks[1] - peaks[0] < 12 << 10


def resident_peak_kib(pid):
    with open(f"/proc/{pid}/status") as status:
        return max((int(line.split()[1]) for line in status if line.startswith("VmHWM")), default=0)


def test_watching_in_a_batch(folder):
    config = live.config_in(folder)
    with live.watching(config, command=["batch"]) as watcher:
        live.write_fields(folder)
        live.write_series(folder, "view", live.IMAGES, range(20))
        watcher.wait_for_start()
        live.write_series(folder, "view", live.IMAGES + 9)
        assert watcher.end(0)["scans"][0]["result"]["watch"]["restarts"] >= 1
    assert np.array_equal(volume_of(config), program.run(config).volume)


def test_a_scan_stays_finished_after_its_saved_config_is_run(folder):
    """That run gives the same voxels, and saves a config in which nothing was left to find."""
    config = program.write_scan(folder, INTEGRALS, GEOMETRY, output={"path": "volume.tif"})
    saved = folder / "volume.tif.config.json"
    assert program.call("batch", config).returncode == 0
    program.report_of(saved, "--overwrite")
    assert program.call("batch", config).returncode == 0
    assert "finished already" in program.call(config, "--resume").stderr
    program.report_of(saved, "--overwrite", "--set", "geometry.axis_offset_px=2")
    assert "has changed since it was made" in program.call("batch", config).stderr
