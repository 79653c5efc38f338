"""A small scan that is written while fdkrecon watches it, in the ways that scanners write."""

import io
import json
import mmap
import os
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import program
import tifffile
from launchers import mpi_environment
from phantoms import blobs, even_turn, poses_of, project, scanner

VIEWS, COLUMNS, ROWS = 96, 50, 38
GEOMETRY = scanner(even_turn(VIEWS), pixel_mm=1.4, axis_offset_px=1.3)
AIR, DARK = 30000, 100
_random = np.random.default_rng(7)


def images_of(geometry):
    light = AIR * np.exp(-4 * project(blobs(13), poses_of(geometry), COLUMNS, ROWS))
    return (_random.poisson(light) + DARK).astype(np.uint16)


IMAGES = images_of(GEOMETRY)
FLATS = (_random.poisson(AIR, (4, ROWS, COLUMNS)) + DARK).astype(np.uint16)
DARKS = _random.poisson(DARK, (2, ROWS, COLUMNS)).astype(np.uint16)

# A stall outlasts the settling time, so that waiting alone cannot be what keeps a half-written file out.
SETTLE_S, STALL_S = 0.1, 0.25


def config_in(folder, projections=None, geometry=None, watch=None, **sections):
    files = {"files": "raw/view_*.tif", "flats": "raw/flat_*.tif", "darks": "raw/dark_*.tif", "count": VIEWS}
    return program.write_config(
        folder,
        projections={**files, **(projections or {})},
        geometry={**GEOMETRY, "angles_deg": {"range": 360}, **(geometry or {})},
        volume={"size": [22, 22, 12], "voxel_mm": 1},
        watch={"settle_s": SETTLE_S, "timeout_s": 60, **(watch or {})},
        **sections,
    )


def tiff_bytes(image):
    """With the directory before the pixels."""
    stream = io.BytesIO()
    tifffile.imwrite(stream, image, photometric="minisblack")
    data = stream.getvalue()
    assert data.endswith(image.tobytes())
    return data


def with_directory_last(data):
    offset = int.from_bytes(data[4:8], "little")
    length = 2 + 12 * int.from_bytes(data[offset : offset + 2], "little") + 4
    return data[:4] + len(data).to_bytes(4, "little") + data[8:] + data[offset : offset + length]


def write_in_halves(path, data, stall):
    with open(path, "wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        stall()
        file.write(data[len(data) // 2 :])


def write_directory_last(path, data, stall):
    write_in_halves(path, with_directory_last(data), stall)


def write_preallocated(path, data, stall):
    """All but the end of the last row is there during the stall."""
    with open(path, "wb", buffering=0) as file:
        file.truncate(len(data))
        file.write(data[:-60])
        stall()
        file.write(data[-60:])


def write_through_mapping(path, data, stall):
    """The second write to a mapped page changes none of the file's times."""
    with open(path, "w+b") as file:
        file.truncate(len(data))
        with mmap.mmap(file.fileno(), 0) as memory:
            memory[:] = data[:-1500] + bytes(500) + data[-1000:]
            stall()
            memory[:] = data


def write_under_other_name(path, data, stall):
    """The pattern matches the temporary name too, and it sorts first."""
    temporary = path.with_name("view_.new.tif")
    write_in_halves(temporary, data, stall)
    temporary.rename(path)


def write_with_wrong_clock(path, data, stall):
    """A year behind while it is unfinished, and a year ahead afterwards."""
    year_s = 3e7
    write_in_halves(path, data, lambda: (os.utime(path, (0, time.time() - year_s)), stall()))
    os.utime(path, (0, time.time() + year_s))


def write_series(folder, name, images, numbers=None):
    for number in range(len(images)) if numbers is None else numbers:
        (folder / "raw").mkdir(exist_ok=True)
        (folder / "raw" / f"{name}_{number}.tif").write_bytes(tiff_bytes(images[number]))


def write_fields(folder):
    write_series(folder, "dark", DARKS)
    write_series(folder, "flat", FLATS)


class Watcher:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, words, times=1):
        deadline = time.monotonic() + 60
        while self.log.count(words) < times:
            assert time.monotonic() < deadline, self.log
            assert self.process.poll() is None or self.log.count(words) >= times, self.log
            time.sleep(0.005)

    def wait_for_start(self):
        self.wait_for("plan: ")

    def end(self, status):
        assert self.process.wait(60) == status, self.log
        return json.loads((self.folder / "result").read_text())

    def check_against_ordinary_run(self, config):
        """Returns the watched run's JSON."""
        report = self.end(0)
        watched = program.read_stack(report["output"])
        ordinary = program.run(config, "--overwrite")
        assert watched.std() > 0 and watched.tobytes() == ordinary.volume.tobytes()
        assert sorted(report["warnings"]) == sorted(ordinary.report["warnings"])
        assert (report["findings"], report["fit"]) == (ordinary.report["findings"], ordinary.report["fit"])
        return report


@contextmanager
def watching(config, *options, launcher=(), command=()):
    folder = config.parent
    with open(folder / "log", "w") as log, open(folder / "result", "w") as result:
        words = [*launcher, program.PATH, *command, config, "--watch", "--json", *options]
        process = subprocess.Popen(
            words, stdout=result, stderr=log, env=mpi_environment() if launcher else None
        )
    try:
        watcher = Watcher(process, folder)
        watcher.wait_for("\n")
        yield watcher
    finally:
        process.kill()
        process.wait()
