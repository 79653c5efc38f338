"""The example scripts, as they are shipped, under real Slurm."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from journal_file import finished_slices
from launchers import mpi_environment, needs_mpi
from long_job import (
    OUTPUTS,
    SLICES,
    await_slices,
    clear,
    files_in,
    output_of,
    uninterrupted,
    write_job,
    write_sliced_job,
)
from program import PATH
from slurm_node import running_slurm

pytestmark = [pytest.mark.host_only, pytest.mark.slow, pytest.mark.usefixtures("slow_cpu")]

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "slurm"


@pytest.fixture(scope="module")
def slurm():
    with running_slurm() as running:
        yield running


@needs_mpi
def test_a_cancelled_job_is_submitted_again(slurm, folder):
    config = write_sliced_job(folder, OUTPUTS["tiff"], side=420)
    wanted = uninterrupted(config)["files"]
    script = EXAMPLES / "one-volume.sbatch"
    job = slurm.submit("--nodes=1", "--ntasks-per-node=2", script, config)
    await_slices(config, 2, lambda: True)
    slurm.run("scancel", job)
    assert slurm.wait(job) == ["CANCELLED"]
    kept = len(finished_slices(output_of(config)))
    assert 0 < kept < SLICES
    assert f"{kept} of {SLICES} slices are kept" in slurm.outputs(job)[0]

    job = slurm.submit("--nodes=1", "--ntasks-per-node=3", script, config, "--json", "--quiet")
    assert slurm.wait(job) == ["COMPLETED"], slurm.outputs(job)
    report = json.loads(re.search(r"^{.*^}", slurm.outputs(job)[0], re.M | re.S)[0])
    shares = [worker["slices"] for worker in report["workers"]]
    assert len(shares) == 3 and min(shares) > 0 and sum(shares) == SLICES - kept
    assert files_in(folder / "out") == wanted

    job = slurm.submit("--nodes=1", script, config)
    assert slurm.wait(job) == ["COMPLETED"]
    assert slurm.outputs(job)[0].count("finished already") == 1


@pytest.mark.parametrize(("options", "tasks"), [([], 4), (["--array=1,2,5"], 3), (["--array=0-7:4"], 2)])
def test_an_array_does_every_scan_once(slurm, folder, options, tasks):
    configs = [
        write_job(folder / f"scan{number}", OUTPUTS["nrrd"], filter={"cutoff": 1 - number / 10})
        for number in range(7)
    ]
    wanted = [uninterrupted(config)["files"]["v.nrrd"] for config in configs]
    for expected in (configs, configs[2:3]):
        job = slurm.submit(*options, EXAMPLES / "many-scans.sbatch", *configs)
        assert slurm.wait(job) == ["COMPLETED"] * tasks, slurm.outputs(job)
        written = re.findall(r"wrote (\S+)", "".join(slurm.outputs(job)))
        assert sorted(written) == [str(output_of(config)) for config in expected]
        assert [output_of(config).read_bytes() for config in configs] == wanted
        clear(configs[2])


def test_tasks_without_srun_are_no_ranks(slurm, folder):
    config = write_job(folder, OUTPUTS["nrrd"])
    job = slurm.submit("--ntasks=3", "--wrap", shlex.join([PATH, str(config), "--json"]))
    assert slurm.wait(job) == ["COMPLETED"]
    assert slurm.outputs(job)[0].count('"host"') == 1


def test_srun_without_mpi_is_refused(slurm, folder):
    config = write_job(folder, OUTPUTS["nrrd"])
    done = slurm.run("srun", "--mpi=none", "-n2", PATH, config, check=False)
    assert done.returncode == 2 and "srun --mpi=pmix" in done.stderr
    assert files_in(folder / "out") == {}


def in_interactive_shell(slurm, folder, command):
    """Runs a command line as in `srun --pty bash` with two tasks. Gives its exit status and its stderr."""
    script = f'[ "$SLURM_PROCID" != 0 ] || {{ {command} 2>{folder}/said; echo $? >{folder}/status; }}'
    terminal, its_other_end = os.openpty()
    subprocess.run(
        ["srun", "--mpi=none", "-n2", "--pty", "bash", "-c", script],
        stdin=its_other_end,
        stdout=its_other_end,
        stderr=its_other_end,
        env=mpi_environment(**slurm.variables),
        cwd=folder,
        timeout=100,
        check=True,
    )
    os.close(terminal)
    os.close(its_other_end)
    return int((folder / "status").read_text()), (folder / "said").read_text()


@pytest.mark.parametrize("redirection", ["", "</dev/null"])
def test_a_command_in_an_interactive_shell_runs_alone(slurm, folder, redirection):
    config = write_job(folder, OUTPUTS["nrrd"])
    status, said = in_interactive_shell(slurm, folder, f"{PATH} {config} {redirection}")
    assert (status, "ranks:" in said) == (0, False), said


@needs_mpi
@pytest.mark.parametrize("wrapper", ["", "timeout 100"])
def test_a_step_from_an_interactive_shell_has_ranks(slurm, folder, wrapper):
    config = write_job(folder, OUTPUTS["nrrd"])
    status, said = in_interactive_shell(
        slurm, folder, f"srun --overlap --mpi=pmix -n2 {wrapper} {PATH} {config}"
    )
    assert (status, said.count("ranks:   2"), said.count("wrote ")) == (0, 1, 1), said
