"""A clone of the last commit builds, installs and runs, so nothing that it needs is left out of git."""

import os
import shutil

import pytest
from installed import SOURCE, assert_reconstructs, needs, output_of


@pytest.mark.slow
@needs("git")
@pytest.mark.skipif(not (SOURCE / ".git").exists(), reason="not a git checkout")
def test_a_clone_installs_and_reconstructs(folder):
    clone, build, prefix = folder / "a clone", folder / "its build", folder / "installed here"
    output_of("git", "clone", "--depth=1", SOURCE.as_uri(), clone)
    # Without optimisation and the optional parts, it compiles in a fraction of the time.
    options = [f"-DFDK_{part}=OFF" for part in ("CUDA", "MPI", "TESTS", "X86_KERNELS")]
    output_of("cmake", "-S", clone, "-B", build, "-DCMAKE_BUILD_TYPE=None", *options)
    output_of("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)))
    output_of("cmake", "--install", build, "--prefix", prefix)
    shutil.rmtree(clone)
    shutil.rmtree(build)
    assert_reconstructs(prefix, folder)
