"""pip installs the package and the command into a fresh environment, from the wheel and from a git URL."""

import os
import re
import sys
import zipfile

import numpy as np
import program
import pytest
from installed import SOURCE, needs, output_of, reconstruct_sample

pytestmark = pytest.mark.slow

SCRIPT = """
import sys, fdkrecon, numpy
assert fdkrecon.__file__.startswith(sys.prefix)
numpy.save("volume.npy", fdkrecon.reconstruct("shepp-logan/volume.tif.config.json"))
with open("/proc/self/maps") as maps:
    print(*{line.split()[-1] for line in maps if ".so" in line})
"""


def install(folder, source, **variables):
    output_of(sys.executable, "-m", "venv", folder / "env")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    output_of(folder / "env/bin/pip", "install", source, env={**environment, **variables})
    listed = output_of(folder / "env/bin/pip", "freeze", env=environment)
    assert re.findall(r"(?m)^\w+", listed) == ["fdkrecon", "numpy"]


def assert_works(folder):
    """Returns the libraries that Python has loaded."""
    _, expected = reconstruct_sample(program.PATH, SOURCE / "data-samples", folder / "built")
    _, volume = reconstruct_sample(folder / "env/bin/fdkrecon", SOURCE / "data-samples", folder / "installed")
    assert np.linalg.norm(volume - expected) < 1e-4 * np.linalg.norm(expected)
    loaded = output_of(folder / "env/bin/python", "-c", SCRIPT, cwd=folder / "installed", env={})
    assert np.array_equal(np.load(folder / "installed/volume.npy"), volume)
    return loaded.split()


@needs("git")
@pytest.mark.skipif(not (SOURCE / ".git").exists(), reason="not a git checkout")
def test_a_git_url_installs(folder):
    commit = output_of("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
    install(folder, f"git+{SOURCE.as_uri()}@{commit}", CMAKE_ARGS="-DFDK_CUDA=OFF")
    assert_works(folder)


@needs("micromamba")
def test_the_wheel_holds_all_that_it_needs(folder):
    output_of(SOURCE / "scripts/package", "wheel", env={**os.environ, "FDK_DIST_DIR": str(folder)})
    (wheel,) = folder.glob("fdkrecon-*-py3-none-manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 30e6
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        licences = {
            name.rpartition("/")[2]: archive.read(name).decode() for name in names if "/licenses/lib" in name
        }
    bundled = re.findall(r"fdkrecon\.libs/(lib\w+)-", " ".join(names))
    assert "libtiff" in bundled and "fdkrecon/py.typed" in names
    assert {name.partition(".")[0] for name in licences} >= {*bundled, "libexpat", "libcudart_static"}
    assert "libjbig" not in bundled and not any("licence was not found" in text for text in licences.values())

    install(folder, wheel)
    from_system = {
        os.path.basename(path) for path in assert_works(folder) if not path.startswith(str(folder))
    }
    assert not {name for name in from_system if re.match("lib(tiff|png|cjson|isal|deflate)", name)}
    assert "CUDA" in output_of(folder / "env/bin/fdkrecon", "--version")
