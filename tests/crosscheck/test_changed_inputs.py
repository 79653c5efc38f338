"""A run whose inputs are rewritten never gives a volume of two scans, nor does a later --resume."""

import os
import signal

import pytest
from long_job import OUTPUTS, files_in, kill_halfway, start_halfway, write_sliced_job
from program import edit

pytestmark = pytest.mark.host_only


def while_paused(process, change):
    process.send_signal(signal.SIGSTOP)
    change()
    process.send_signal(signal.SIGCONT)
    said = process.communicate()[1]
    return process.returncode, said


def rewrite_in_place(path):
    """One value changes, far from the bytes that a job's fingerprint samples. The time is put back."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(before.st_size // 4 & ~3)
        file.write(bytes(4))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_resumed_run_drops_its_slabs_after_a_change_that_keeps_the_time(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    kept = kill_halfway(config)
    process = start_halfway(config, "--resume", count=len(kept) + 1)
    status, said = while_paused(process, lambda: rewrite_in_place(folder / "scan.tif"))
    assert (status, "scan.tif changed during the run" in said) == (2, True), said
    assert files_in(folder / "out") == {}


def test_a_touched_file_does_not_end_a_watch(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    edit(config, "projections", count=48)
    status, said = while_paused(start_halfway(config, "--watch"), (folder / "scan.tif").touch)
    assert status == 0, said
