"""A file of the user's beside the result is replaced only with --overwrite, and never if it is being run."""

import json
import signal
from pathlib import Path

import pytest
from long_job import OUTPUTS, output_of, start_halfway, write_sliced_job
from program import call, edit, report_of, write_scan
from small_scan import GEOMETRY, INTEGRALS, VOLUME

pytestmark = pytest.mark.host_only


@pytest.fixture
def config(folder):
    return write_scan(folder, INTEGRALS, GEOMETRY, volume=VOLUME, output={"path": "v.tif"})


def contents_of(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def assert_refused(folder, name, *arguments):
    before = contents_of(folder)
    done = call(*arguments)
    assert (done.returncode, name in done.stderr) == (2, True), done.stderr
    assert contents_of(folder) == before


@pytest.mark.parametrize("ending", [".config.json", ".report.html", ".partial", ".resume"])
def test_a_file_of_the_users_is_refused_by_every_command(ending, config, folder):
    name = f"v.tif{ending}"
    (folder / name).write_text("mine")
    for command in [[], ["--resume"], ["validate"]] + [["check"]] * (ending != ".resume"):
        assert_refused(folder, name, *command, config)
    done = call("batch", config)
    assert (done.returncode != 0, name in done.stderr) == (True, True)
    assert (folder / name).read_text() == "mine"
    assert (call(config, "--overwrite").returncode == 0) == (ending != ".resume")


def test_links_and_folders_are_the_users(config, folder):
    report_of(config)
    (folder / "v.tif").unlink()
    saved = (folder / "v.tif.config.json").rename(folder / "kept.json").read_bytes()
    for target in ("kept.json", "nowhere.json"):
        (folder / "v.tif.config.json").symlink_to(target)
        assert_refused(folder, "v.tif.config.json", config)
        (folder / "v.tif.config.json").unlink()
    (folder / "v.tif.config.json").mkdir()
    assert_refused(folder, "v.tif.config.json", config)
    (folder / "v.tif.config.json").rmdir()
    (folder / "v.tif.config.json").symlink_to("kept.json")
    report_of(config, "--overwrite", "--set=filter.window=hann")
    assert (folder / "kept.json").read_bytes() == saved


@pytest.mark.parametrize("ending", [".config.json", ".report.html"])
def test_what_a_deleted_result_left_is_replaced_unless_it_was_edited(ending, config, folder):
    path = folder / f"v.tif{ending}"
    report_of(config)
    (folder / "v.tif").unlink()
    report_of(config, "--set=filter.window=hann")
    (folder / "v.tif").unlink()
    path.write_text(path.read_text().replace("hann", "HANN"))
    assert_refused(folder, path.name, config)


def test_without_a_report_only_fdkrecons_own_is_removed(config, folder):
    report_of(config)
    for left in (False, True):
        (folder / "v.tif").unlink()
        report_of(config, "--set=output.report=false")
        assert (folder / "v.tif.report.html").exists() == left
        (folder / "v.tif.report.html").write_text("mine")


@pytest.mark.parametrize("command", [[], ["batch"]])
def test_the_config_being_run_is_an_input(command, config, folder):
    mine = config.rename(folder / "v.tif.config.json")
    text = mine.read_text()
    assert_refused(folder, mine.name, mine)
    (folder / "link.json").symlink_to(mine)
    for path in (mine, folder / "link.json"):
        done = call(*command, path, "--overwrite")
        assert (done.returncode, "so it is kept" in done.stderr) == (0, True), done.stderr
        assert mine.read_text() == text


def test_a_saved_config_makes_its_deleted_result_again(config, folder):
    report_of(config)
    saved, volume = folder / "v.tif.config.json", folder / "v.tif"
    text, voxels = saved.read_text(), volume.read_bytes()
    volume.unlink()
    assert_refused(folder, saved.name, saved, "--set=filter.window=hann")
    report_of(saved)
    assert (saved.read_text(), volume.read_bytes()) == (text, voxels)
    report_of(saved, "--set=filter.window=hann", "--overwrite")
    assert json.loads(saved.read_text())["filter"]["window"] == "hann"


def test_an_edited_config_does_not_vouch_for_the_result_before(config, folder):
    report_of(config)
    edit(folder / "v.tif.config.json", "filter", window="hann")
    report_of(folder / "v.tif.config.json", "--overwrite")
    assert_refused(folder, "exists already", config, "--resume")


def test_a_file_that_appears_during_the_run_is_kept(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    paths = [Path(f"{output_of(config)}{ending}") for ending in (".config.json", ".report.html")]
    process = start_halfway(config)
    for path in paths:
        path.write_text("mine")
    process.send_signal(signal.SIGCONT)
    assert process.communicate()[1].count("was not saved") == 2
    assert [path.read_text() for path in paths] == ["mine"] * 2


def test_a_sweep_replaces_only_a_sweep(config, folder):
    for offsets in ("0:1:1", "0:2:1"):
        report_of("align", config, f"--sweep={offsets}")
    with open(folder / "v.tif.sweep.png", "ab") as file:
        file.write(b"edited")
    assert_refused(folder, "v.tif.sweep.png", "align", config, "--sweep")
    report_of("align", config, "--sweep=0:1:1", "--overwrite")
