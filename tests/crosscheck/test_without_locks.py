"""Where the file system has no locks, leases keep two runs apart."""

import errno
import os
import signal
import time
from pathlib import Path

import program
import pytest
from launchers import MPIRUN, launch, needs_mpi
from long_job import (
    OUTPUTS,
    clear,
    files_in,
    kill_halfway,
    output_of,
    start_halfway,
    write_job,
    write_sliced_job,
)
from program import call, report_of

pytestmark = pytest.mark.host_only

OTHER_JOB = "--set=filter.window=hann"


@pytest.fixture(autouse=True)
def without_locks(monkeypatch):
    monkeypatch.setattr(program, "PATH", str(Path(program.PATH).with_name("fdkrecon_no_locks")))


def files_of_a_lone_run(config, *options):
    assert not any("lock" in warning for warning in report_of(config, *options)["warnings"])
    files = files_in(output_of(config).parent)
    assert not [name for name in files if ".running" in name]
    clear(config)
    return files


def leases_of(config):
    return list(Path(f"{output_of(config)}.running").iterdir())


def move_to_another_host(lease):
    return lease.rename(lease.with_name(lease.name.split("@")[0] + "@elsewhere-1"))


def age(lease, seconds):
    os.utime(lease, (time.time() - seconds,) * 2)


@pytest.mark.parametrize(
    ("kind", "code"), [("nrrd", errno.ENOLCK), ("slices", errno.ENOSYS), ("vgi", errno.EOPNOTSUPP)]
)
def test_a_second_run_is_refused(kind, code, folder, monkeypatch):
    monkeypatch.setenv("FDK_LOCK_ERRNO", str(code))
    config = write_sliced_job(folder, OUTPUTS[kind])
    wanted = files_of_a_lone_run(config)
    first = start_halfway(config)
    first.send_signal(signal.SIGSTOP)
    age(*leases_of(config), 40)
    others = [call(config, *options) for options in ([OTHER_JOB, "--overwrite"], ["--resume"])]
    others.append(call("validate", config, "--overwrite"))
    first.send_signal(signal.SIGCONT)
    first.communicate()
    assert [(done.returncode, "another run is writing" in done.stderr) for done in others] == [(2, True)] * 3
    assert first.returncode == 0
    assert files_in(folder / "out") == wanted


def test_a_killed_run_is_resumed_at_once_on_its_host_and_later_on_another(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    wanted = files_of_a_lone_run(config)
    kill_halfway(config)
    kept = kill_halfway(config, "--resume", count=24)
    lease = move_to_another_host(*leases_of(config))
    age(lease, 20)
    assert "expires after 30 s" in call(config, "--resume").stderr
    age(lease, 40)
    assert report_of(config, "--resume")["earlier_slices"] == len(kept)
    assert files_in(folder / "out") == wanted


def test_a_run_that_was_suspended_on_another_host_leaves_its_successor_alone(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    wanted = files_of_a_lone_run(config, OTHER_JOB)
    first = start_halfway(config, count=24)
    first.send_signal(signal.SIGSTOP)
    os.waitpid(first.pid, os.WUNTRACED)
    age(move_to_another_host(*leases_of(config)), 40)
    second = call(config, OTHER_JOB)
    first.send_signal(signal.SIGCONT)
    assert ("has taken the output over" in first.communicate()[1], first.returncode) == (True, 1)
    assert second.returncode == 0, second.stderr
    assert files_in(folder / "out") == wanted


@needs_mpi
def test_ranks_share_the_output(folder):
    config = write_job(folder, OUTPUTS["tiff"])
    wanted = files_of_a_lone_run(config)
    done = launch(*MPIRUN, 3, program.PATH, config)
    assert done.returncode == 0, done.stderr
    assert files_in(folder / "out") == wanted
