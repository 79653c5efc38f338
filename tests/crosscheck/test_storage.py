"""How often a scan is read and opened, by the operating system's count."""

import json
import os
import re
import resource
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import program
import pytest
import tifffile
from image_files import save_metaimage, save_png
from long_job import OUTPUTS, start_halfway, write_sliced_job
from program import edit, read_stack, run, save_stack, write_config
from traced_disk import can_trace

pytestmark = pytest.mark.host_only

VIEWS, ROWS, COLUMNS, SLABS = 64, 192, 320, 8
# Too little for the scan's 7.5 MiB beside the calibration.
CAP = "--set=compute.host_memory_mb=8"
GEOMETRY = {
    "source_to_axis_mm": 500,
    "source_to_detector_mm": 1000,
    "pixel_mm": 0.5,
    "angles_deg": {"range": 360},
}
ALIGNED = {"axis_offset_px": 0, "axis_tilt_deg": 0, "direction": "as-given"}
VOLUME = {"size": [12, 12, 48], "voxel_mm": [4, 4, 1]}


def ball(noise):
    """A ball that circles the axis, in counts."""
    centres = 40 * np.cos(2 * np.pi * np.arange(VIEWS) / VIEWS)[:, None, None]
    rows, columns = np.ogrid[:ROWS, :COLUMNS]
    depth = np.sqrt(np.maximum(80**2 - (rows - 95.5) ** 2 - (columns - 159.5 - centres) ** 2, 0))
    counts = 40000 * np.exp(-depth / 80)
    return (counts + noise * np.random.default_rng(0).standard_normal(counts.shape, np.float32)).astype(
        np.uint16
    )


NOISY = ball(100)


def tiff(**options):
    return lambda path, image: tifffile.imwrite(path.with_suffix(".tif"), image, **options)


def deflated(**options):
    return tiff(compression="zlib", **options)


# How to save a projection, and the keys that undo it.
FORMATS = {
    "plain": (tiff(), {}),
    "thin strips": (deflated(rowsperstrip=2), {}),
    "strips": (deflated(rowsperstrip=40), {}),
    "one strip": (deflated(rowsperstrip=ROWS), {}),
    "tiles": (tiff(tile=(64, 64)), {}),
    "png": (lambda path, image: save_png(path.with_suffix(".png"), image), {}),
    "metaimage": (lambda path, image: save_metaimage(path.with_suffix(".mha"), image, True), {}),
    "metaimage stack": (None, {}),
    "rotated": (lambda path, image: tiff()(path, np.rot90(image, -1)), {"rotate_deg": 90}),
    "flipped, cropped strips": (
        lambda path, image: deflated(rowsperstrip=40)(path, np.pad(image, ((7, 7), (3, 3)))[::-1]),
        {"flip_rows": True, "crop": [3, 7, 3, 7]},
    ),
}


def write_scan(folder, kind, images=NOISY, geometry=ALIGNED, **projections):
    save, keys = FORMATS[kind]
    scan = folder / kind / "scan"
    scan.mkdir(parents=True)
    if save:
        for view, image in enumerate(images):
            save(scan / f"view{view}", image)
    else:
        save_metaimage(scan / "view0.mha", images, True)
    return write_config(
        scan.parent,
        projections={"files": "scan", "flats": 40000, **keys, **projections},
        geometry={**GEOMETRY, **geometry},
        volume=VOLUME,
        corrections={"flux": False, "zingers": False, "cone": False},
        compute={"slabs": SLABS, "threads": 2},
        output={"path": "volume.tif", "overwrite": True, "report": False},
    )


def bytes_read_here():
    """Linux adds what a process has read to its parent's count when it ends."""
    if not Path("/proc/self/io").exists():
        pytest.skip("the system does not count the bytes read")
    return int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0])


def counted(*arguments):
    before = bytes_read_here()
    report = program.report_of(*arguments)
    return report, bytes_read_here() - before


def times_read(config, *options):
    """The bytes that a run reads over the size of its scan, and its volume."""
    report, count = counted(config, *options)
    size = sum(path.stat().st_size for path in (config.parent / "scan").iterdir())
    # The system also counts the config, and what the libraries and the drivers read as they start.
    assert abs(count - counted("devices")[1] - report["bytes_read"]) < 0.02 * size + 20000
    return report["bytes_read"] / size, read_stack(report["output"])


def traced(calls, config, *options):
    if not can_trace() or program.IS_SANITIZED:
        pytest.skip("needs strace, and no sanitizer")
    log = config.parent / "trace"
    trace = ["strace", "-f", "--seccomp-bpf", f"-etrace={calls}", "-o", log]
    subprocess.run([*trace, program.PATH, config, "--quiet", *options], check=True)
    return log.read_text()


@pytest.fixture
def disk(folder):
    if subprocess.check_output(["stat", "-f", "-c%T", folder], text=True).strip() in ("tmpfs", "ramfs"):
        pytest.skip("the temporary folder is not on a disk")
    return folder


@pytest.fixture(scope="module")
def wanted(tmp_path_factory):
    return run(write_scan(tmp_path_factory.mktemp("plain"), "plain"), "--set=compute.slabs=1").volume


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_is_read_about_once_and_at_most_twice_and_a_half(disk, wanted, kind):
    config = write_scan(disk, kind)
    # The calibration reads some projections again that are not worth keeping.
    for options, most in ([], 1.6 if kind == "plain" else 1.15), ([CAP], 2.5):
        times, volume = times_read(config, *options)
        assert times <= most
        assert np.ptp(volume) > 0 and np.array_equal(volume, wanted)
    assert len(list(config.parent.iterdir())) == len(["config", "scan", "volume", "saved config"])


@pytest.mark.parametrize("kind", ["strips", "rotated"])
def test_binned_and_thinned_scans(disk, kind):
    wanted = run(write_scan(disk, "plain", bin=3, every=2)).volume
    config = write_scan(disk, kind, bin=3, every=2)
    for options in [], ["--set=compute.host_memory_mb=5"]:
        times, volume = times_read(config, *options)
        # The search for failed lines reads nine projections, which are many among these 32.
        assert times <= 2.8 / 2 and np.array_equal(volume, wanted)


def test_the_scratch_copy_of_a_well_compressed_scan_is_small_too(disk):
    config = write_scan(disk, "one strip", ball(0))
    assert program.report_of(config, CAP)["bytes_read"] < NOISY.nbytes


def limited_to(most_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))


def test_without_room_for_a_scratch_file_the_scan_is_read_again(disk, wanted):
    config = write_scan(disk, "one strip")
    command = [program.PATH, config, CAP, "--json"]
    report = json.loads(subprocess.check_output(command, preexec_fn=limited_to(2 << 20)))
    assert report["bytes_read"] > SLABS / 2 * NOISY.nbytes and not report["warnings"]
    assert np.array_equal(read_stack(report["output"]), wanted)


@pytest.mark.parametrize("place", ["/dev/shm", "absent"])
def test_a_scratch_folder_that_will_not_do_is_warned_of(disk, wanted, place):
    result = run(write_scan(disk, "rotated"), CAP, f"--set=compute.scratch={place}")
    assert "compute.scratch" in result.warnings and np.array_equal(result.volume, wanted)


@pytest.mark.parametrize(
    ("kind", "options", "most"), [("plain", [], SLABS + 8), ("png", [CAP], 3), ("strips", [], 5)]
)
def test_each_file_is_opened_few_times_with_every_default_on(disk, kind, options, most):
    config = write_scan(disk, kind, geometry={})
    edit(config, "corrections", flux=None, zingers=None)
    opens = Counter(re.findall(r"scan/view\d+", traced("openat", config, *options)))
    assert len(opens) == VIEWS and np.median(list(opens.values())) <= most


def test_a_file_that_changes_after_it_was_decoded_ends_the_run(folder):
    config = write_sliced_job(folder, OUTPUTS["nrrd"])
    save_stack(folder / "scan.tif", read_stack(folder / "scan.tif"), compression="zlib")
    process = start_halfway(config)
    process.send_signal(signal.SIGSTOP)
    os.utime(folder / "scan.tif")
    process.send_signal(signal.SIGCONT)
    said = process.communicate()[1]
    assert (process.returncode, "scan.tif changed during the run" in said) == (2, True), said


def test_what_a_watch_reads_to_check_the_files_is_counted(disk):
    config = write_scan(disk, "strips", count=VIEWS)
    assert times_read(config, "--watch", "--set=watch.settle_s=0.1")[0] >= 2


def test_a_cold_scan_is_read_ahead_but_only_the_rows_that_are_needed(disk):
    config = write_scan(disk, "plain")

    def requests(*options):
        log = traced("fadvise64", config, *options)
        return {(int(at), int(count)) for at, count in re.findall(r"(\d+), (\d+), POSIX_FADV_WILLNEED", log)}

    def evict():
        for path in config.parent.glob("scan/*"):
            with open(path) as file:
                os.fdatasync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    image_bytes = NOISY[0].nbytes
    evict()
    assert sum(count for _, count in requests()) > 0.95 * image_bytes
    evict()
    ((offset, count),) = requests("--set=volume.size=[12,12,2]", "--set=volume.center_mm=[0,0,12]")
    assert offset < image_bytes / 4 < offset + count < image_bytes / 2
