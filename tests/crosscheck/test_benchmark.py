"""The benchmark, at a size that takes seconds, and its check of results."""

import importlib
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import program
import pytest

BENCH = Path(__file__).resolve().parents[2] / "bench"
pytestmark = pytest.mark.host_only


@pytest.mark.slow
def test_prints_every_table_and_draws_the_chart(folder):
    options = "--shrink 16 --runs 1 --warm-ups 0 --jobs a b --tilts 0 --peer-jobs a --peers plastimatch"
    command = [sys.executable, "-B", BENCH / "benchmark.py", *options.split(), "--program", program.PATH]
    command += ["--disk", folder]
    command += ["--scratch", folder, "--chart", folder / "chart.svg", "--set", "compute.devices=cpu"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    tables = [section.split("\n\n")[1].splitlines() for section in done.stdout.split("\n## ")[1:]]
    assert len(tables) == 11
    for table in tables:
        assert len(table) > 2 and len({row.count("|") for row in table}) == 1
    assert len(tables[3]) == 2 + 8
    texts = [element.text for element in ElementTree.parse(folder / "chart.svg").iter()]
    assert texts.count("fdkrecon") == 2
    assert [path.name for path in folder.iterdir()] == ["chart.svg"]


@pytest.mark.parametrize(
    "spoil",
    [np.fliplr, np.flipud, np.transpose, lambda image: 1.1 * image, lambda image: image * np.nan],
    ids=["mirrored in x", "mirrored in y", "transposed", "too bright", "not a number"],
)
def test_a_wrong_volume_is_refused(spoil, monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    phantom = importlib.import_module("phantom")
    volume, places = {"size": [128] * 3, "voxel_mm": 1.6}, (np.arange(128) - 63.5) * 1.6

    def truth(index):
        return phantom.attenuation(places[None], places[:, None], places[index])

    assert phantom.check(truth, volume) < 1e-6
    with pytest.raises(phantom.WrongResult):
        phantom.check(lambda index: spoil(truth(index)), volume)


@pytest.mark.skipif(program.IS_SANITIZED, reason="Python cannot load a sanitized library")
def test_times_and_checks_the_projector_and_the_python_package():
    options = "--parts projector arrays --shrink 16 --runs 1 --warm-ups 0 --set compute.devices=cpu"
    command = [sys.executable, "-B", BENCH / "benchmark.py", "--program", program.PATH, *options.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    assert [done.stdout.count(words) for words in ("off analytic", "dot products", "% error")] == [3, 4, 2]


def test_shifted_projections_are_refused(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    projector = importlib.import_module("projector")
    config = projector.scans.job("b", 8)
    config["projections"]["count"] = 7
    pixels = np.stack([projector.analytic_projection(config, view, np) for view in range(7)])
    assert projector.check_projections(pixels, config, np).startswith("0.00%")
    with pytest.raises(projector.phantom.WrongResult):
        projector.check_projections(np.roll(pixels, 1, axis=2), config, np)


def test_the_trial_of_mishaps_prints_its_table():
    """With the program as its own baseline, ordinary scans keep their bits and no mishap counts as caught."""
    command = [sys.executable, "-B", BENCH / "mishaps.py", program.PATH, program.PATH, "2", "--size=tiny"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    assert "Ordinary: 2 same bits" in done.stdout and "Costing more: 0 of " in done.stdout
    mild = re.findall(r"(\d+) mild", done.stdout.split("## ")[1])
    costly = re.findall(r"\d+", done.stdout.splitlines()[-1])
    assert sum(map(int, mild + costly)) == 4


@pytest.mark.parametrize(
    "cost, error, least, outcome",
    [
        (0.5, 0.04, np.inf, "repaired"),
        (0.5, 0.12, 0.1, "repaired"),
        (0.5, 0.2, 0.1, "missed"),
        (0.5, 0.2, np.inf, "missed"),
        (0.5, np.inf, np.inf, "refused"),
        (np.inf, np.inf, np.inf, "refused already"),
        (np.inf, 0.5, 0, "missed"),
        (0.12, 0.12, 0.11, "no better possible"),
        (0.03, 0.2, np.inf, "mild, made worse"),
    ],
)
def test_a_repair_must_come_near_the_best_possible(cost, error, least, outcome, monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    errors = (np.full(2, value) for value in (cost, error, least))
    assert importlib.import_module("mishaps").outcome_of(*errors) == outcome
