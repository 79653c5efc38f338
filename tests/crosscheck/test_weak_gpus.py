"""Which of several made-up GPUs a run uses. The copy of the program that has them is made in tests/faults."""

import json
import os
import subprocess
from pathlib import Path

import program
import pytest
from batch_scans import make_scans

MADE_UP_PATH = Path(program.PATH).with_name("fdkrecon_failing_gpu")

pytestmark = pytest.mark.skipif(
    not MADE_UP_PATH.exists(), reason="needs fdkrecon_failing_gpu beside the program"
)


@pytest.mark.parametrize(
    ("speeds", "devices", "used", "too_slow"),
    [
        ("18", "auto", [1], [0]),
        ("8281", "auto", [0, 1, 2], [3]),
        ("18", "[0,1]", [0, 1], []),
        ("18", "[0]", [0], []),
        ("08", "auto", [0, 1], []),
        ("91", "auto", [1], []),
    ],
    ids=["weak", "a quarter", "listed", "listed alone", "unknown speed", "the strong one does not open"],
)
def test_a_weak_gpu_is_used_only_if_listed_or_needed(tmp_path, speeds, devices, used, too_slow):
    words = [MADE_UP_PATH, *make_scans(tmp_path, 1), "--json", "--set", f"compute.devices={devices}"]
    environment = {**os.environ, "FDK_GPU_SPEEDS": speeds}
    done = subprocess.run(words, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr
    assert [worker["device"] for worker in json.loads(done.stdout)["workers"]] == used
    notes = [
        done.stderr.count(f"gpu {gpu} is left out, since it is much slower") for gpu in range(len(speeds))
    ]
    assert notes == [gpu in too_slow for gpu in range(len(speeds))]
