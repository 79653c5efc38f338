"""What a run makes of slow or small GPUs. A copy of the program with made-up ones is made in tests/faults."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import program
import pytest
from batch_scans import make_scans
from phantoms import ALIGNED, even_turn, scanner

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


@pytest.mark.parametrize(
    ("cap_mb", "symmetry", "status", "words"),
    [
        (200, "auto", 0, "4 lanes to a texel: neighbouring slices"),
        (50, "auto", 0, 'compute.symmetry is "exact" here'),
        (50, "near", 2, 'with compute.symmetry "exact" it needs less'),
        (1, "auto", 2, "needs at least 10"),
    ],
)
def test_auto_gives_up_neighbouring_slices_only_to_avoid_a_refusal(tmp_path, cap_mb, symmetry, status, words):
    """The job is large enough for "auto" to mean "near", so it is only planned."""
    config = program.write_scan(
        tmp_path,
        np.zeros((301, 24, 24)),
        scanner(even_turn(301), pixel_mm=1, **ALIGNED),
        volume={"size": [600, 600, 100], "voxel_mm": [0.01, 0.01, 0.05], "center_mm": [1, 0, 0]},
        compute={"devices": [0], "device_memory_mb": cap_mb, "symmetry": symmetry},
    )
    done = subprocess.run(
        [MADE_UP_PATH, "check", config, "--verbose"], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert done.stderr.count("detail: gpu 0: ") == 1
