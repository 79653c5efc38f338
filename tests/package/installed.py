"""Installs the build under test, and uses an installation as a new user would."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import program
import pytest

BUILD = Path(program.PATH).parent
SOURCE = Path(__file__).resolve().parents[2]
SAMPLES = sorted((SOURCE / "data-samples").glob("*.json"))
HAS_CUDA = "CUDA" in program.call("--version").stdout

# A quarter of the sample's size each way, which an unoptimised build manages too.
SMALLER = ["--set=simulation.detector=[40,40]", "--set=geometry.pixel_mm=10", "--set=projections.count=60"]


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def reconstruct_sample(binary, samples, folder, launcher=()):
    """With a bare environment. Gives the report and the volume."""
    folder.mkdir()
    config = shutil.copy(samples / "shepp-logan.json", folder)
    options = {"cwd": folder, "env": {"PATH": os.defpath, "HOME": str(folder)}}
    output_of(binary, "simulate", config, *SMALLER, "--set=simulation.truth=truth.tif", **options)
    report = output_of(*launcher, binary, config, *SMALLER, "--set=compute.devices=cpu", "--json", **options)
    return json.loads(report), program.read_stack(folder / "shepp-logan/volume.tif")


def assert_reconstructs(prefix, folder, launcher=()):
    """The installed program must give the phantom, and what the program under test gives."""
    samples = prefix / "share/fdkrecon/samples"
    report, volume = reconstruct_sample(prefix / "bin/fdkrecon", samples, folder / "installed", launcher)
    _, expected = reconstruct_sample(program.PATH, SOURCE / "data-samples", folder / "built")
    assert np.linalg.norm(volume - expected) < 1e-4 * np.linalg.norm(expected)
    truth = program.read_stack(folder / "installed/truth.tif")
    assert np.corrcoef(volume.ravel(), truth.ravel())[0, 1] > 0.95
    assert volume.sum() == pytest.approx(truth.sum(), rel=0.03)
    return report


def assert_complete(prefix, page_ending=""):
    """All that comes with the program is there, as it is in the checkout."""
    share = prefix / "share"
    copies = {share / "fdkrecon/samples" / sample.name: sample for sample in SAMPLES}
    copies[share / "bash-completion/completions/fdkrecon"] = SOURCE / "packaging/completion.bash"
    for source in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*"), *SOURCE.glob("examples/**/*")]:
        if source.is_file():
            copies[share / "doc/fdkrecon" / source.relative_to(SOURCE)] = source
    for copy, source in copies.items():
        assert copy.read_bytes() == source.read_bytes()
    assert (share / "fdkrecon/config.schema.json").read_text() == program.call("--help", "schema").stdout
    for page in ("man1/fdkrecon.1", "man5/fdkrecon-config.5"):
        assert (share / "man" / (page + page_ending)).stat().st_size > 500
