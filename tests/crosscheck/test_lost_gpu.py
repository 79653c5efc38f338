"""A GPU is lost on the way: to a real fault in a kernel, or without a card, to a stand-in's.

The two copies of the program are made in tests/faults.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import program
import pytest
from batch_scans import make_scans, statuses_of, volume_of
from launchers import MPIRUN, mpi_environment, needs_mpi
from program import edit

FAULTY_NAME = "fdkrecon_faulting_kernel" if program.DEVICE == "gpu" else "fdkrecon_failing_gpu"
FAULTY_PATH = Path(program.PATH).with_name(FAULTY_NAME)
FAULTING_SIZE, FATAL_SIZE = [13, 8, 8], [14, 8, 8]
RESTART = "so it restarts for the remaining scans"

pytestmark = pytest.mark.skipif(not FAULTY_PATH.exists(), reason=f"needs {FAULTY_NAME} beside the program")


def run_batch(folder, configs, *options, devices="auto", launcher=(), environment=os.environ):
    words = [
        *launcher,
        FAULTY_PATH,
        "batch",
        *configs,
        "--json",
        "--set",
        f"compute.devices={devices}",
        *options,
    ]
    done = subprocess.run(words, capture_output=True, text=True, cwd=folder, env=environment, timeout=120)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize(("devices", "workers"), [("auto", [0]), ("[0]", [0]), ("[0,0]", [0, 0])])
@pytest.mark.parametrize("options", [["--overwrite"], ["--set", "compute.host_memory_mb=500"]])
def test_the_other_scans_go_on_in_a_new_process(folder, devices, workers, options):
    """With a cap the scans do not overlap, so each opens its GPU after the fault and not before."""
    configs = make_scans(folder, 7)
    for number in 1, 4:
        edit(configs[number], "volume", size=FAULTING_SIZE)
    report, log = run_batch(folder, configs, *options, devices=devices)
    assert statuses_of(report) == ["done", "failed", "done", "done", "failed", "done", "done"]
    assert log.count(RESTART) == 2 and log.count(": wrote ") == 5
    assert report["seconds"] >= sum(scan["seconds"] for scan in report["scans"]) / 2
    for config, scan in zip(configs, report["scans"], strict=True):
        if scan["status"] == "failed":
            assert "illegal memory access" in scan["error"]
            continue
        assert [worker["device"] for worker in scan["result"]["workers"]] == workers and not scan["warnings"]
        assert np.array_equal(volume_of(config), program.run(config, "--overwrite").volume)


def test_a_single_run_ends_with_one_error_and_no_volume(folder):
    (config,) = make_scans(folder, 1)
    edit(config, "volume", size=FAULTING_SIZE)
    words = [FAULTY_PATH, config, "--set", "compute.devices=[0]"]
    done = subprocess.run(words, capture_output=True, text=True, cwd=folder, timeout=120)
    assert (done.returncode, done.stderr.count("error: ")) == (1, 1), done.stderr
    assert "illegal memory access" in done.stderr and not (config.parent / "volume.tif").exists()


@pytest.mark.host_only
def test_a_card_that_stays_lost_is_not_replaced_by_the_cpu(folder):
    configs = make_scans(folder, 5)
    edit(configs[1], "volume", size=FATAL_SIZE)
    report, log = run_batch(folder, configs)
    assert statuses_of(report) == ["done"] + ["failed"] * 4
    assert log.count(RESTART) == 1 and "no GPU opens any more" in report["scans"][4]["error"]


def test_a_task_of_an_array_keeps_its_share(folder):
    configs = make_scans(folder, 6)
    edit(configs[1], "volume", size=FAULTING_SIZE)
    task = {
        f"SLURM_ARRAY_TASK_{name}": value for name, value in dict(ID="1", MIN="0", MAX="1", COUNT="2").items()
    }
    report, _ = run_batch(folder, configs, environment={**os.environ, **task})
    assert [(scan["number"], scan["status"]) for scan in report["scans"]] == [
        (2, "failed"),
        (4, "done"),
        (6, "done"),
    ]


@needs_mpi
def test_a_rank_fails_its_other_scans(folder):
    configs = make_scans(folder, 4)
    edit(configs[1], "volume", size=FAULTING_SIZE)
    report, log = run_batch(folder, configs, launcher=[*MPIRUN, "2"], environment=mpi_environment())
    assert statuses_of(report) == ["done", "failed", "done", "failed"]
    assert RESTART not in log and "start the program again" in report["scans"][3]["error"]
