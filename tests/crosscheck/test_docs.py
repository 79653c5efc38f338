"""Runs the commands and configs that the README and docs/ show."""

import json
import re
import subprocess
import sys
from pathlib import Path

import doc_scans
import program
import pytest
from array_kinds import output_of_python
from doc_commands import full_name, is_excused, is_run, script_of
from doc_pages import EXAMPLES, PAGES, SOURCE, commands_of
from launchers import mpi_environment, needs_mpi

pytestmark = pytest.mark.host_only

# What the synopses' capitals stand for.
OPERANDS = {
    "CONFIG...": "monday/first.json monday/second.json",
    "simulate CONFIG": "simulate data-samples/short-scan.json",
    "calibrate CONFIG": "calibrate balls.json",
    "CONFIG": "config.json",
    "PATH": "bolt",
    "FOLDER": "scan",
    "FILE": "scan.mha",
    "A B": "volume.nrrd reference.tif",
}
INSTALLED_SAMPLES = "/usr/share/fdkrecon/samples/"
PAGES_WITH_PYTHON = [page for page in PAGES if "```python" in page.text]


def cases(examples):
    """Each text once, under its first place."""
    unique = {(example.language, example.text): example for example in reversed(examples)}
    return [
        pytest.param(example, id=example.place, marks=[needs_mpi] if "mpirun" in example.text else [])
        for example in reversed(unique.values())
    ]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    doc_scans.make_scans(folder)
    return folder


@pytest.fixture
def desk(scans, folder):
    doc_scans.copy_scans(scans, folder)
    return folder


def run_script(script, folder):
    for word, operand in OPERANDS.items():
        script = script.replace(f" {word}", f" {operand}")
    environment = mpi_environment(
        CUDA_VISIBLE_DEVICES="",
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
    )
    printed = ""
    for part in re.split(r"(?<=nulls\n)", script.replace(INSTALLED_SAMPLES, "data-samples/") + "\n"):
        done = subprocess.run(
            ["bash", "-euc", f"exec 2>&1\n{part}"],
            cwd=folder,
            env=environment,
            capture_output=True,
            timeout=200,
        )
        printed += done.stdout.decode()
        assert done.returncode == 0, f"{part}\n{printed}"
        if part.endswith("nulls\n"):
            doc_scans.fill_in(folder / re.findall(r"> (\S+)", part)[-1])
    return printed


def labels_of(output):
    """How each line starts, up to its value."""
    return {
        re.split(r"  | [-\d]|(?<=[^e]:) |(?<=scan:)|(?<=volume:)| =", line)[0] for line in output.splitlines()
    }


@pytest.mark.parametrize(
    "example", cases([e for e in EXAMPLES if any(map(is_run, commands_of(script_of(e))))])
)
def test_commands_run(example, desk):
    script = script_of(example)
    for command in filter(is_excused, commands_of(script)):
        script = script.replace(command, "true")
    printed = run_script(script, desk)
    if example.language == "console":
        shown = "\n".join(line for line in example.text.splitlines() if not line.startswith(("$ ", "...")))
        assert labels_of(shown) <= labels_of(printed)
    for written in re.findall(r"# writes (\S+)", script):
        assert (desk / written).exists()


def config_of(text):
    """A fragment takes the place of its keys in a whole config."""
    if text.startswith("{"):
        return json.loads(text)
    config = json.loads(json.dumps(doc_scans.CONFIG))
    for name, value in json.loads(f"{{{text}}}").items():
        assert full_name(name), f"{name} is no key"
        section, _, leaf = full_name(name).partition(".")
        config[section] = config.get(section, {}) | ({leaf: value} if leaf else value)
    return config


def run_config(text, folder):
    config = config_of(text)
    doc_scans.provide_for(config, folder)
    path = folder / "shown.json"
    if "simulation" in config:
        config["projections"] = {"files": "simulated/*.tif", "count": doc_scans.VIEWS}
        config["geometry"]["pixel_mm"] = 2
        config["simulation"].setdefault("detector", [64, 48])
    doc_scans.save_json(path, config)
    if "simulation" in config:
        program.report_of("simulate", path)
    assert Path(program.report_of(path, "--set", "compute.devices=cpu")["output"]).exists()


@pytest.mark.parametrize("example", cases([e for e in EXAMPLES if e.language == "json"]))
def test_configs_run(example, desk):
    run_config(example.text, desk)


@pytest.mark.skipif(program.IS_SANITIZED, reason="Python cannot load a sanitized library")
@pytest.mark.parametrize("page", PAGES_WITH_PYTHON, ids=lambda page: page.path.name)
def test_python_runs(page, desk):
    """A page's blocks build on each other."""
    script = "\n".join(example.text for example in page.examples() if example.language == "python")
    output_of_python("-c", script, cwd=desk)


@pytest.mark.slow
def test_the_pictured_cures_work(folder):
    script = [sys.executable, "-B", SOURCE / "bench/pictures.py", "--parts", "symptoms"]
    told = subprocess.check_output([*script, "--program", program.PATH, "--into", folder], text=True)
    page = (SOURCE / "docs/troubleshooting.md").read_text()
    assert set(re.findall(r"with (\S+),", told)) == set(re.findall(r"\| With `(.*?)` \|", page))
    assert {path.name for path in folder.iterdir()} == set(re.findall(r"pictures/([^)]+)", page))


def test_a_failing_example_is_found(desk):
    with pytest.raises(AssertionError, match="exists already"):
        run_script("fdkrecon config.json\nfdkrecon config.json\nfdkrecon --version", desk)
    with pytest.raises(AssertionError, match="corrections.rings.width"):
        run_config('"corrections": {"rings": {"width": 6}}', desk)
