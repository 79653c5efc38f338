"""One volume on several ranks, under real Open MPI."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from journal_file import finished_slices
from launchers import MPIRUN, PLUGIN, await_true, launch, mpi_environment, needs_mpi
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
    outcome_of,
    output_of,
    start_halfway,
    uninterrupted,
    write_job,
    write_sliced_job,
)
from program import PATH, call, edit, report_of

pytestmark = needs_mpi


def report_on(ranks, *arguments):
    done = launch(*MPIRUN, ranks, PATH, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    lines = [line for line in done.stderr.splitlines() if not line.startswith("reconstructing")]
    assert len(lines) == len(set(lines)), "something was said twice"
    return json.loads(done.stdout)


def ranks_of(launcher):
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return sorted(map(int, children))


def test_any_number_of_ranks_gives_the_same_bits(folder):
    automatic = {"axis_offset_px": "auto", "direction": "auto"}
    corrections = {"rings": True, "zingers": True}
    config = write_job(
        folder, {"path": "v.tif", "type": "uint16"}, geometry=automatic, corrections=corrections
    )
    add_weak_column(config)
    wanted = uninterrupted(config)
    for ranks in (1, 2, 3, 5):
        report = report_on(ranks, config)
        assert_same(outcome_of(config, report), wanted, f"{ranks} ranks")
        assert [worker["rank"] for worker in report["workers"]] == list(range(ranks))
        assert computed_slices(report) == SLICES
        assert all(abs(worker["slices"] - SLICES / ranks) <= 2 for worker in report["workers"])
        assert all(rank["threads"] <= -(-len(os.sched_getaffinity(0)) // ranks) for rank in report["ranks"])
        clear(config)


def test_ranks_make_the_same_repairs(folder):
    config = write_job(folder, OUTPUTS["tiff"])
    names = add_mishaps(config)
    wanted = uninterrupted(config)
    assert_repaired(wanted, names)
    assert_same(outcome_of(config, report_on(2, config)), wanted)


@pytest.mark.sampled
@pytest.mark.parametrize("kind", OUTPUTS)
def test_every_kind_of_output(folder, kind):
    config = write_job(folder, OUTPUTS[kind])
    wanted = uninterrupted(config)
    assert_same(outcome_of(config, report_on(3, config)), wanted)


def test_near_symmetry_on_a_tilted_detector(folder):
    config = write_job(folder, OUTPUTS["nrrd"], geometry={"axis_tilt_deg": 1, "row_offset_px": 2.3})
    near = "--set=compute.symmetry=near"
    wanted = outcome_of(config, report_of(config, near))
    assert_same(outcome_of(config, report_on(3, config, near, "--overwrite")), wanted)


def test_each_rank_reads_only_its_rows(folder):
    config = write_job(folder, OUTPUTS["nrrd"], {"voxel_mm": 0.6}, slabs=1)
    # Zingers are sought in six more rows to each side, which is much on so small a detector. The cone
    # correction reads 24 whole projections, which is much of so few.
    edit(config, "corrections", zingers=False, cone=False)
    # Every rank calibrates, which reads as much for one slice as for all.
    common = report_of(config, "--set=volume.size=[8,8,1]")["bytes_read"]
    whole = report_of(config, "--overwrite")["bytes_read"] - common
    # Only rank 0 checks the fit, so each rank has a baseline of its own.
    bases = report_on(4, config, "--overwrite", "--set=volume.size=[8,8,1]")["ranks"]
    ranks = report_on(4, config, "--overwrite")["ranks"]
    shares = [rank["bytes_read"] - base["bytes_read"] for rank, base in zip(ranks, bases, strict=True)]
    assert len(shares) == 4 and 0 < min(shares) and max(shares) < whole / 2


def test_more_ranks_than_slices(folder):
    config = write_job(folder, OUTPUTS["nifti-gzip"], {"size": [24, 24, 2], "voxel_mm": 1})
    wanted = uninterrupted(config)
    assert_same(outcome_of(config, report_on(3, config)), wanted)


@pytest.mark.host_only
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_loss_of_one_rank_stops_all_and_other_ranks_go_on(folder, number):
    config = write_sliced_job(folder, OUTPUTS["mha-deflated"])
    wanted = uninterrupted(config)
    launcher = start_halfway(config, count=2, launcher=[*MPIRUN, 2], env=mpi_environment())
    os.kill(ranks_of(launcher)[1], number)
    _, log = launcher.communicate(timeout=60)
    kept = len(finished_slices(output_of(config)))
    assert launcher.returncode != 0 and 0 < kept < SLICES and not output_of(config).exists()
    if number == signal.SIGTERM:
        assert log.count("error: ") == 1 and f"another rank was stopped by a signal; {kept} of" in log
        assert kept < SLICES // 2, "rank 0 went on to the end of its share"
    report = report_on(3, config, "--resume")
    assert computed_slices(report) == SLICES - kept
    assert_same(outcome_of(config, report), wanted)


@pytest.mark.host_only
def test_a_rank_that_outlives_the_first_keeps_a_new_run_out(folder):
    config = write_sliced_job(folder, OUTPUTS["slices"])
    launcher = start_halfway(config, count=1, launcher=[*MPIRUN, 2], env=mpi_environment())
    first, second = ranks_of(launcher)
    try:
        for process in (launcher.pid, second):
            os.kill(process, signal.SIGSTOP)
        os.kill(first, signal.SIGKILL)
        status = Path(f"/proc/{first}/status")
        await_true(lambda: "zombie" in status.read_text(), status.read_text)
        done = call(config, "--resume")
    finally:
        os.kill(second, signal.SIGKILL)
        launcher.send_signal(signal.SIGCONT)
        launcher.communicate()
    assert done.returncode == 2 and "another run" in done.stderr


def with_another_second(config, *command):
    return launch(*MPIRUN, 1, PATH, config, "--json", ":", "-n", "1", *command)


@pytest.mark.host_only
def test_a_rank_that_cannot_write_is_named(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"], side=220)
    done = with_another_second(config, "prlimit", "--fsize=4500000", PATH, config)
    assert done.returncode == 1 and not output_of(config).exists()
    assert done.stderr.count("error: ") == 1
    assert "rank 1 on" in json.loads(done.stdout)["error"] and "limit on a file's size" in done.stderr


@pytest.mark.host_only
def test_ranks_with_different_jobs_are_refused(folder):
    config = write_job(folder, OUTPUTS["nrrd"])
    for setting in ("filter.window=hann", "output.path=out/w.nrrd", "filter.window=none"):
        done = with_another_second(config, PATH, config, "--set", setting)
        assert done.returncode == 2 and "rank 1 on" in done.stderr and setting.split("=")[0] in done.stderr
        assert files_in(folder / "out") == {}


@pytest.mark.host_only
def test_ranks_that_round_differently_are_warned_of(folder, monkeypatch):
    monkeypatch.setenv("FDKRECON_CPU", "plain")
    config = write_job(folder, OUTPUTS["nrrd"])
    done = with_another_second(config, "env", "FDKRECON_CPU=avx2", PATH, config)
    if "FDKRECON_CPU" in done.stderr:
        pytest.skip("this processor has no AVX2")
    assert any(text.startswith("rank 1: some slices") for text in json.loads(done.stdout)["warnings"])


@pytest.mark.host_only
def test_an_output_that_the_ranks_do_not_share_is_refused(folder):
    config = write_job(folder / "a", OUTPUTS["nrrd"])
    shutil.copytree(folder / "a", folder / "b")
    sides = [["-n", "1", "-wdir", folder / side, PATH, config.name] for side in "ab"]
    done = launch(*MPIRUN[:-1], *sides[0], ":", *sides[1])
    assert done.returncode == 2 and "that all ranks share" in done.stderr
    assert files_in(folder / "a/out") == files_in(folder / "b/out") == {}


@pytest.mark.host_only
@pytest.mark.skipif(not shutil.which("taskset") or os.cpu_count() < 2, reason="there is nothing to pin to")
def test_pinning_is_warned_of(folder):
    config = write_job(folder, OUTPUTS["nrrd"])
    done = launch(*MPIRUN, 2, "taskset", "-c", min(os.sched_getaffinity(0)), PATH, config, "--json")
    assert sum("2 of 2 ranks are pinned" in text for text in json.loads(done.stdout)["warnings"]) == 1
    if len(os.sched_getaffinity(0)) == os.cpu_count():
        assert not any("pinned" in text for text in report_on(2, config, "--overwrite")["warnings"])


@pytest.mark.host_only
def test_other_commands_run_once(folder):
    config = write_job(folder, OUTPUTS["nrrd"])
    assert report_on(2, "check", config)["slabs"] == 8
    assert launch(*MPIRUN, 2, PATH, "--version", FDKRECON_MPI="off").stdout.count("fdkrecon") == 2


@pytest.mark.host_only
def test_the_plugin_is_needed_only_by_several_ranks(folder):
    config = write_job(folder, OUTPUTS["nrrd"])
    alone = shutil.copy(PATH, folder)
    done = launch(*MPIRUN, 2, alone, config)
    assert done.returncode == 2 and "MPI plug-in" in done.stderr and files_in(folder / "out") == {}
    done = launch(alone, config, LD_DEBUG="files", SLURM_NTASKS="4", SLURM_PROCID="0")
    assert done.returncode == 0 and "libtiff" in done.stderr and "libmpi" not in done.stderr


@pytest.mark.sampled
@pytest.mark.host_only
@pytest.mark.skipif(not PLUGIN.with_name("cmake_install.cmake").exists(), reason="this is no build folder")
@pytest.mark.parametrize("component", ["program", "bundle"])
def test_an_installed_program_finds_the_plugin(folder, component):
    config = write_job(folder, OUTPUTS["nrrd"])
    install = ["cmake", "--install", PLUGIN.parent, "--component", component, "--prefix", folder / "first"]
    subprocess.run(install, check=True, capture_output=True)
    moved = (folder / "first").rename(folder / "moved")
    assert not list(moved.rglob("libmpi*"))
    done = launch(*MPIRUN, 2, moved / "bin/fdkrecon", config, "--json")
    assert len(json.loads(done.stdout)["ranks"]) == 2
