"""--watch gives the bits of an ordinary run, however the files arrive."""

import json
import signal
import time

import live_scan as live
import numpy as np
import program
import pytest
import tifffile
from launchers import MPIRUN, needs_mpi
from live_scan import (
    FLATS,
    IMAGES,
    STALL_S,
    VIEWS,
    config_in,
    tiff_bytes,
    watching,
    write_fields,
    write_series,
)
from program import edit, run
from vendor_folders import OPTIONS, Scan, nikon, run_scanner

FIRST = range(20)
REST = range(20, VIEWS)
STALLED_VIEWS = (40, VIEWS - 1)


def stall_at(view):
    return lambda: time.sleep(STALL_S if view in STALLED_VIEWS else 0)


def begin(folder, watcher, images=IMAGES):
    write_fields(folder)
    write_series(folder, "view", images, FIRST)
    watcher.wait_for_start()


@pytest.mark.parametrize(
    "write",
    [
        live.write_in_halves,
        live.write_directory_last,
        live.write_preallocated,
        live.write_through_mapping,
        live.write_under_other_name,
        live.write_with_wrong_clock,
    ],
)
def test_half_written_files_are_not_used(folder, write):
    """Names have no padding, and the folder is not there at first. Using one would mean a restart."""
    config = config_in(folder)
    with watching(config) as watcher:
        begin(folder, watcher)
        for view in REST:
            write(folder / "raw" / f"view_{view}.tif", tiff_bytes(IMAGES[view]), stall_at(view))
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 0
        assert "using the 4 that are there; if more come after the scan, set watch.flat_count" in watcher.log


@pytest.mark.host_only
@pytest.mark.parametrize("compute", [{"lanes": 1}, {"devices": ["cpu", "cpu"]}])
def test_views_are_computed_as_they_come(folder, compute):
    """Views go to a device in batches, and a GPU's would hold this whole scan."""
    config = config_in(folder, compute=compute)
    with watching(config) as watcher:
        begin(folder, watcher)
        write_series(folder, "view", IMAGES, REST[:-1])
        time.sleep(1)
        write_series(folder, "view", IMAGES, REST[-1:])
        report = watcher.check_against_ordinary_run(config)
    assert report["watch"]["early_views"] > VIEWS / 2
    assert report["slabs"] == len(report["workers"])


@pytest.mark.parametrize(("fault", "restarts"), [("zingers", 0), ("last view dim", 1)])
def test_faults_that_come_late(folder, fault, restarts):
    images = IMAGES.copy()
    if fault == "zingers":
        images[50::9, 19, 22] = 65535
    else:
        images[-1] = 0.8 * images[-1]
    config = config_in(folder)
    with watching(config) as watcher:
        begin(folder, watcher)
        write_series(folder, "view", images, REST)
        report = watcher.check_against_ordinary_run(config)
    assert report["watch"]["restarts"] == restarts
    assert report["corrections"]["flux_drift" if restarts else "zingers"] > 0


def attenuation_scan(folder):
    values = {"values": "attenuation", "flats": "auto", "darks": 0}
    return config_in(folder, projections=values), np.float32(np.log(40000 / IMAGES))


def test_a_last_attenuation_image_that_stalls(folder):
    config, images = attenuation_scan(folder)
    edit(config, "volume", size=[22, 22, 26])
    edit(config, "corrections", flux=False)  # which would wait for the last view
    write_series(folder, "view", images, range(VIEWS - 1))
    with watching(config) as watcher:
        watcher.wait_for_start()
        data = tiff_bytes(images[-1])
        path = folder / "raw" / f"view_{VIEWS - 1}.tif"
        path.write_bytes(data[:-1000] + bytes(1000))
        time.sleep(4 * STALL_S)
        path.write_bytes(data)
        watcher.check_against_ordinary_run(config)


def test_a_scan_that_is_all_there_can_be_resumed(folder):
    """One view has a few zeros, and so takes longer than the others to count as whole."""
    config, images = attenuation_scan(folder)
    images[80, -1, -3:] = 0
    write_series(folder, "view", images)
    limit = ["prlimit", "--fsize=20000"]
    options = ["--set=compute.slabs=6", "--set=output.report=false", "--set=watch.settle_s=0.5"]
    with watching(config, *options, launcher=limit) as watcher:
        assert "slices are kept" in watcher.end(1)["error"]
    resumed = run(config, *options, "--resume")
    assert resumed.report["earlier_slices"] > 0
    assert np.array_equal(resumed.volume, run(config, "--overwrite").volume)


def test_all_files_made_blank_beforehand(folder):
    config = config_in(folder)
    write_fields(folder)
    write_series(folder, "view", np.zeros_like(IMAGES))
    with watching(config) as watcher:
        time.sleep(STALL_S)
        for view in range(VIEWS):
            with open(folder / "raw" / f"view_{view}.tif", "r+b") as file:
                file.write(tiff_bytes(IMAGES[view]))
            stall_at(view)()
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 0


@pytest.mark.parametrize("kind", ["tif", "raw"])
def test_one_growing_stack(folder, kind):
    raw = {"raw": {"size": [live.COLUMNS, live.ROWS]}} if kind == "raw" else {}
    config = config_in(folder, {"files": f"stack.{kind}", **raw})
    write_fields(folder)
    with watching(config) as watcher:
        for view in range(VIEWS):
            if kind == "tif":
                program.save_stack(folder / "stack.tif", IMAGES[view], append=True, metadata=None)
            else:
                with open(folder / "stack.raw", "ab", buffering=0) as file:
                    file.write(IMAGES[view, :10].tobytes())
                    stall_at(view)()
                    file.write(IMAGES[view, 10:].tobytes())
            if view == FIRST[-1]:
                watcher.wait_for_start()
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 0


def test_compressed_views_thinned_and_binned(folder):
    config = config_in(folder, {"every": 2, "bin": 2})
    write_fields(folder)
    with watching(config) as watcher:
        for view in range(VIEWS):
            tifffile.imwrite(folder / "raw" / f"view_{view}.tif", IMAGES[view], compression="zlib")
            if view == 30:
                watcher.wait_for_start()
        watcher.check_against_ordinary_run(config)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "order",
    [
        [view ^ 1 for view in range(VIEWS)],
        [*range(1, VIEWS), 0],
        [*range(0, VIEWS, 2), *range(1, VIEWS, 2)],
        range(VIEWS)[::-1],
    ],
    ids=["pairs", "first-last", "interlaced", "backwards"],
)
def test_files_out_of_order(folder, order):
    config = config_in(folder)
    write_fields(folder)
    with watching(config) as watcher:
        for view in order:
            write_series(folder, "view", IMAGES, [view])
            time.sleep(0.005)
        watcher.check_against_ordinary_run(config)


@pytest.mark.parametrize("name, number", [("view", 3), ("flat", 1)])
def test_a_file_that_changes_after_use(folder, name, number):
    config = config_in(folder)
    with watching(config) as watcher:
        begin(folder, watcher)
        time.sleep(STALL_S)
        write_series(folder, name, {"view": IMAGES, "flat": FLATS}[name] - 500, [number])
        write_series(folder, "view", IMAGES, REST)
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] >= 1
        assert f"{name}_{number}.tif has changed" in watcher.log


def test_a_page_of_a_stack_that_changes_after_use(folder):
    config = config_in(folder, {"files": "stack.raw", "raw": {"size": [live.COLUMNS, live.ROWS]}})
    write_fields(folder)
    with watching(config) as watcher, open(folder / "stack.raw", "wb", buffering=0) as file:
        file.write(IMAGES[:-1].tobytes())
        watcher.wait_for_start()
        time.sleep(STALL_S)
        file.seek(0)
        file.write(IMAGES[50].tobytes() + IMAGES[1:].tobytes())
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 1


def test_new_permissions_are_no_change(folder):
    config = config_in(folder)
    with watching(config) as watcher:
        begin(folder, watcher)
        for path in (folder / "raw").iterdir():
            path.chmod(0o444)
        write_series(folder, "view", IMAGES, REST)
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 0


@pytest.mark.parametrize("fault", ["reaches past the detector", "defective pixels"])
def test_first_views_that_mislead(folder, fault):
    images = IMAGES.copy()
    if fault == "defective pixels":
        images[:30, 9, 8] = live.DARK
    else:
        images[30:, :, :12] //= 2
    config = config_in(folder)
    with watching(config) as watcher:
        begin(folder, watcher, images)
        write_series(folder, "view", images, REST)
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 1
        assert fault in watcher.log


def test_a_watched_scan_is_checked_when_it_is_complete(folder):
    images = IMAGES.copy()
    images[VIEWS - 3] = live.DARK
    config = config_in(folder)
    with watching(config) as watcher:
        begin(folder, watcher, images)
        write_series(folder, "view", images, REST)
        report = watcher.check_against_ordinary_run(config)
    assert "bad-projections" in [finding["name"] for finding in report["findings"]]


def test_negatives_are_refused_with_their_cure(folder):
    with watching(config_in(folder)) as watcher:
        write_fields(folder)
        write_series(folder, "view", ~IMAGES, range(VIEWS))
        assert watcher.end(2)["findings"][-1]["name"] == "wrong-values"


def test_a_short_arc_is_refused_before_the_scan_ends(folder):
    with watching(config_in(folder, geometry={"angles_deg": {"range": 120}})) as watcher:
        write_fields(folder)
        write_series(folder, "view", IMAGES, FIRST)
        assert watcher.end(2)["findings"][0]["name"] == "short-arc"


@pytest.mark.parametrize("before, watch", [(0, {"settle_s": 1}), (2, {"flat_count": len(FLATS)})])
def test_flats_after_the_scan(folder, before, watch):
    config = config_in(folder, watch=watch)
    write_series(folder, "dark", live.DARKS)
    write_series(folder, "flat", FLATS, range(before))
    with watching(config) as watcher:
        write_series(folder, "view", IMAGES)
        watcher.wait_for("until projections.flats are there")
        for number in range(before, len(FLATS)):
            time.sleep(STALL_S if before else 0.1)
            write_series(folder, "flat", FLATS, [number])
        watcher.check_against_ordinary_run(config)


def test_flats_in_the_folder_of_views(folder):
    config = config_in(folder, {"files": "raw"})
    with watching(config) as watcher:
        begin(folder, watcher)
        write_series(folder, "view", IMAGES, REST)
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 0


@pytest.mark.parametrize(
    "first_angles, words",
    [
        (None, "angles.txt is there"),
        (np.arange(20) * 3.75, "once the scan is complete"),
        (np.arange(VIEWS) * 3.7, "plan:"),
    ],
    ids=["absent", "short", "provisional"],
)
def test_angles_written_at_the_end(folder, first_angles, words):
    config = config_in(folder, geometry={"angles_deg": "angles.txt"}, watch={"settle_s": 0.3})
    if first_angles is not None:
        np.savetxt(folder / "angles.txt", first_angles)
    with watching(config) as watcher:
        write_fields(folder)
        write_series(folder, "view", IMAGES, FIRST)
        watcher.wait_for(words)
        np.savetxt(folder / "angles.txt", live.GEOMETRY["angles_deg"])
        write_series(folder, "view", IMAGES, REST)
        watcher.check_against_ordinary_run(config)


def test_with_resume(folder):
    config = config_in(folder, output={"path": "volume.tif"})
    with watching(config) as watcher:
        begin(folder, watcher)
        write_series(folder, "view", IMAGES, REST)
        watcher.end(0)
    with watching(config, "--resume") as watcher:
        watcher.end(0)
        assert "--resume needs the whole scan" in watcher.log and "finished already" in watcher.log


@pytest.mark.host_only
def test_a_file_that_changes_under_resume(folder):
    config = config_in(folder, compute={"slabs": 4, "threads": 1})
    edit(config, "volume", size=[300, 300, 40], voxel_mm=0.08)
    write_fields(folder)
    write_series(folder, "view", IMAGES)
    with watching(config, "--resume", launcher=["nice"]) as watcher:
        watcher.wait_for_start()
        write_series(folder, "view", IMAGES[::-1], [5])
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 1


@needs_mpi
def test_with_ranks(folder):
    config = config_in(folder)
    with watching(config, launcher=[*MPIRUN, "2"]) as watcher:
        watcher.wait_for("several ranks needs the whole scan")
        write_fields(folder)
        write_series(folder, "view", IMAGES)
        watcher.check_against_ordinary_run(config)


@pytest.mark.parametrize(
    "sections, words",
    [
        ({"geometry": {"axis_offset_px": "auto"}}, '"auto" in the geometry needs the whole scan'),
        ({"output": {"path": "volume.tif", "type": "uint16"}}, 'output.range = "auto" needs the whole scan'),
        ({"corrections": {"flux": True}}, "corrections.flux needs the whole scan"),
        ({"projections": {"flats": "auto"}}, "computing starts after 96 of the 96"),
        ({"corrections": {"zingers": True, "flux": False}}, "computing starts after 89 of the 96"),
        ({"compute": {"slabs": 3}}, "only 1 of its 3 slabs"),
    ],
)
def test_says_what_cannot_be_done_early(folder, sections, words):
    config = config_in(folder, **sections)
    with watching(config) as watcher:
        write_fields(folder)
        write_series(folder, "view", IMAGES, FIRST)
        watcher.wait_for(words)
        write_series(folder, "view", IMAGES, REST)
        assert watcher.check_against_ordinary_run(config)["watch"]["restarts"] == 0


@pytest.mark.parametrize(
    "views, last, words",
    [
        ([], None, "no file matches"),
        (range(30), None, "nothing follows FOLDER/raw/view_29.tif"),
        ([*range(30), *range(31, VIEWS)], None, "number 30 is missing"),
        (range(VIEWS - 1), tiff_bytes(IMAGES[-1])[:2000], "view_95.tif is incomplete"),
        (range(VIEWS - 1), tiff_bytes(IMAGES[-1])[:-900] + bytes(900), "view_95.tif is incomplete"),
    ],
    ids=["nothing", "stopped", "gap", "cut", "unfilled"],
)
def test_time_out_names_the_file(folder, views, last, words):
    config = config_in(folder, watch={"timeout_s": 0.5})
    write_fields(folder)
    write_series(folder, "view", IMAGES, views)
    if last:
        (folder / "raw" / "view_95.tif").write_bytes(last)
    with watching(config) as watcher:
        message = watcher.end(1)["error"]
    assert "watch.timeout_s" in message and words.replace("FOLDER", str(folder)) in message
    assert not list(folder.glob("volume*"))


@pytest.mark.parametrize("views", [[], FIRST])
def test_signal_while_waiting(folder, views):
    config = config_in(folder)
    write_fields(folder)
    write_series(folder, "view", IMAGES, views)
    with watching(config) as watcher:
        if views:
            watcher.wait_for_start()
        watcher.process.terminate()
        watcher.process.wait(2)
        watcher.end(128 + signal.SIGTERM)
    assert not list(folder.glob("volume*"))


def test_refusals_do_not_wait_for_the_scan(folder):
    assert "projections.count" in program.refusal(config_in(folder, {"count": None}), "--watch")
    (folder / "old.tif").write_text("precious")
    assert "old.tif" in program.refusal(config_in(folder, output={"path": "old.tif"}), "--watch")


def test_more_views_than_stated(folder):
    config = config_in(folder, {"count": VIEWS - 6})
    with watching(config) as watcher:
        begin(folder, watcher)
        write_series(folder, "view", IMAGES, REST[::-1])
        assert "projections.count is 90" in watcher.end(2)["error"]
    assert not list(folder.glob("volume*"))


def test_a_scanner_file_before_its_images(folder):
    path = nikon(folder, Scan())
    wanted = run_scanner(path)
    images = {image: image.read_bytes() for image in sorted(folder.glob("bolt_0*.tif"))}
    for image in images:
        image.unlink()
    with watching(path, *OPTIONS, "--set", "watch.settle_s=0.1") as watcher:
        for number, (image, data) in enumerate(images.items()):
            live.write_in_halves(image, data, stall_at(number if number < len(images) - 1 else VIEWS - 1))
        assert np.array_equal(program.read_stack(watcher.end(0)["output"]), wanted.volume)
    assert program.report_of("batch", path, *OPTIONS, "--resume")["skipped"] == 1


@pytest.mark.parametrize(("axis_px", "restarts"), [(0, 0), (2.4, 1)])
def test_default_axis_is_assumed_until_the_whole_scan_shows_it(folder, axis_px, restarts):
    images = live.images_of({**live.GEOMETRY, "axis_offset_px": axis_px})
    config = config_in(folder, compute={"lanes": 1})
    edit(config, "geometry", axis_offset_px=None)
    with watching(config) as watcher:
        begin(folder, watcher, images)
        write_series(folder, "view", images, REST)
        report = watcher.check_against_ordinary_run(config)
        assert ("the projections contradict the default axis" in watcher.log) == (restarts > 0)
    assert report["watch"]["restarts"] == restarts
    saved = json.loads((folder / "volume.tif.config.json").read_text())
    assert saved["geometry"]["axis_offset_px"] == pytest.approx(axis_px, abs=0.1)
