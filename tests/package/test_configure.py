"""What the build makes of the CUDA compiler that it is given."""

import re
import subprocess

import pytest
from installed import BUILD, HAS_CUDA, SOURCE, output_of

pytestmark = pytest.mark.slow

CONFIGURE = ["cmake", "-S", SOURCE, "-DFDK_MPI=OFF", "-DFDK_TESTS=OFF", "-B"]


@pytest.mark.skipif(not HAS_CUDA, reason="needs a CUDA toolkit")
def test_the_architectures_come_from_the_compiler(folder, monkeypatch):
    monkeypatch.delenv("CUDAARCHS", raising=False)
    known = next(BUILD.glob("CMakeFiles/*/CMakeCUDACompiler.cmake")).read_text()
    compiler = re.search(r'set\(CMAKE_CUDA_COMPILER "(.*)"\)', known)[1]
    told = output_of(*CONFIGURE, folder, f"-DCMAKE_CUDA_COMPILER={compiler}")
    listed = {int(code) for code in re.findall(r"\d+", output_of(compiler, "--list-gpu-code"))}
    *older, newest = sorted(code for code in listed if code >= 50)
    assert f" for {''.join(f'{code}-real;' for code in older)}{newest}, " in told


def test_a_broken_compiler_is_no_reason_to_build_for_the_cpu(folder):
    done = subprocess.run(
        [*CONFIGURE, folder, "-DCMAKE_CUDA_COMPILER=/bin/false"], capture_output=True, text=True
    )
    assert done.returncode != 0 and "CUDA" in done.stderr
