"""Whatever keeps a GPU from working, the rest works and the message names the cure."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import program
import pytest
from installed import BUILD, HAS_CUDA
from small_scan import GEOMETRY, INTEGRALS, VOLUME

MADE_UP = {
    "no-driver": r"no NVIDIA driver is installed .*driver \d{3} or later",
    "stub-driver": "stubs folder out of LD_LIBRARY_PATH",
    "updated-driver": "updated, so restart the machine",
    "broken-driver": "does not start .*nvidia-smi",
    "no-card": "shows no GPU .*CUDA_VISIBLE_DEVICES",
    "taken-card": "another process",
    "ancient-card": r"Made-up Card \(compute capability 3.5\) is too old; it takes a card of 5.0",
    "old-card": "capability 6.1.*build with CUDA 12 and -DCMAKE_CUDA_ARCHITECTURES=61",
    "other-card": "capability 8.6.*knows the card and -DCMAKE_CUDA_ARCHITECTURES=86",
    "card-newer-than-driver": "update the driver",
}


def machines():
    """The program, its variables, and the message."""
    if not HAS_CUDA:
        return {"no-cuda": (program.PATH, {}, "built without CUDA; build it again with the CUDA toolkit")}
    found = {
        fault: (BUILD / "fdkrecon_made_up_gpu", {"MADE_UP_FAULT": fault}, cure)
        for fault, cure in MADE_UP.items()
    }
    # These meet the real runtime.
    too_old = r"supports CUDA 10.2, but this build needs \d+; install driver \d{3} or later"
    found["old-driver"] = (
        program.PATH,
        {"LD_LIBRARY_PATH": str(BUILD / "tests/package/old-driver")},
        too_old,
    )
    if not any(Path(sign).exists() for sign in ("/dev/nvidiactl", "/dev/dxg")):
        found["this-machine"] = (program.PATH, {}, "NVIDIA driver")
    return found


MACHINES = machines()


@pytest.fixture(scope="module")
def expected():
    return program.reconstruct(INTEGRALS, GEOMETRY, volume=VOLUME).volume


@pytest.mark.parametrize("machine", MACHINES)
def test_without_a_working_gpu(machine, expected, folder):
    binary, variables, cure = MACHINES[machine]
    config = program.write_scan(folder, INTEGRALS, GEOMETRY, volume=VOLUME)

    def call(*arguments):
        done = subprocess.run(
            [binary, *arguments], env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode >= 0, done.stderr
        return done

    for devices in ("[0]", "[0,0]"):
        for command in ([], ["check"]):
            done = call(*command, config, "--quiet", f"--set=compute.devices={devices}")
            assert done.returncode in (1, 2)
            assert re.search(f"error: .*{cure}", done.stderr), done.stderr
            assert not list(folder.glob("volume*"))

    done = call("--help")
    assert (done.returncode, done.stderr) == (0, "")
    for arguments in (["devices"], ["check", config, "--set=compute.devices=auto"]):
        done = call(*arguments)
        assert done.returncode == 0 and re.search(cure, done.stderr), done.stderr

    for devices in ("cpu", "auto"):
        done = call(config, f"--set=compute.devices={devices}")
        assert done.returncode == 0, done.stderr
        assert np.array_equal(program.read_stack(folder / "volume.tif"), expected)
        assert bool(re.search(cure, done.stderr)) == ("using the CPU" in done.stderr) == (devices == "auto")
        (folder / "volume.tif").unlink()

    # Beside other workers it is refused or left out, and --quiet hides neither.
    assert re.search(cure, call(config, "--quiet", '--set=compute.devices=[0,"cpu"]').stderr)
