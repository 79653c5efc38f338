"""scripts/setup.sh never lets apt touch the NVIDIA driver. Stand-ins answer for apt and nvidia-smi."""

import shutil
import subprocess

import pytest
from installed import SOURCE

STAND_INS = {
    "apt-get": """case "$*" in
        *--simulate*) printf "$PLAN"; exit "$STATUS";;
        install*) echo "$*" >>"$LOG";;
    esac""",
    "apt-cache": 'echo "Candidate: 11.8.89"; echo "Depends: g++-11"',
    "dpkg-query": "exit 1",
    "nvidia-smi": 'echo "535.104.05, 7.0"',
    "id": "echo 0",
}
TOOLKIT = [
    "nvidia-cuda-toolkit",
    "nvidia-cuda-dev",
    "libcudart11.0",
    "libnvidia-ml-dev",
    "libnvrtc11.2",
    "g++-11",
]


def set_up(folder, command, plan, status=0):
    """Gives the finished script, and what apt was told to install. The real apt is not on its path."""
    for name, script in STAND_INS.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    for name in "awk", "dirname", "env", "grep", "realpath":
        (folder / name).symlink_to(shutil.which(name))
    (folder / "log").touch()
    # The script also looks for nvcc outside the path.
    hide_nvcc = 'command() { [ "$2" != nvcc ] && builtin command "$@"; }'
    plan = "".join(f"Inst {name} (1.0 Debian:12 [amd64])\n" for name in TOOLKIT) + plan
    done = subprocess.run(
        [shutil.which("bash"), "-c", f'{hide_nvcc}; source "$0"; {command}', SOURCE / "scripts" / "setup.sh"],
        env={"PATH": str(folder), "PLAN": plan, "STATUS": str(status), "LOG": str(folder / "log")},
        capture_output=True,
        text=True,
    )
    return done, (folder / "log").read_text()


def test_the_toolkit_is_installed_beside_the_distributions_driver(folder):
    done, installed = set_up(folder, "install_cuda_if_useful", "")
    assert (done.returncode, done.stderr) == (0, "")
    assert installed.endswith("nvidia-cuda-toolkit g++-11\n")


@pytest.mark.parametrize(
    "line",
    [
        "Inst libcuda1 (535.216.01-1 Debian:12 [amd64])",
        "Inst libnvidia-ml1:amd64 [525.147.05-4] (535.216.01-1 Debian:12 [amd64])",
        "Inst libnvidia-compute-535 (535.183.01 Ubuntu:22.04 [amd64])",
        "Inst nvidia-kernel-dkms (535.216.01-1 Debian:12 [amd64])",
        "Inst libnvcuvid1 (535.216.01-1 Debian:12 [amd64])",
        "Remv cuda-drivers [550.54.15-1]",
    ],
    ids=lambda line: line.split()[1],
)
def test_the_build_goes_on_without_a_toolkit_that_needs_a_driver_package(folder, line):
    done, installed = set_up(folder, "install_cuda_if_useful", line)
    assert (done.returncode, installed) == (0, "")
    assert line.split()[1].split(":")[0] in done.stderr and "Building for the CPU" in done.stderr


def test_other_packages_are_held_to_the_same(folder):
    done, installed = set_up(folder, "install_packages slurmd", "Inst libnvidia-ml1 (535 Debian:12 [amd64])")
    assert (done.returncode, installed) == (1, "")


def test_nothing_is_installed_without_a_plan(folder):
    assert set_up(folder, "install_cuda_if_useful", "", status=100)[1] == ""
