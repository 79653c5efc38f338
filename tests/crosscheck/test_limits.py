"""docs/limits.md: past a limit, refusal is cheap; below it, costs grow no faster than the job."""

import json
import os
import struct

import numpy as np
import pytest
from image_files import save_metaimage
from phantoms import even_turn, poses_of, scanner
from program import assert_cheap_refusal, cost_of, report_of, save_stack, write_config

pytestmark = pytest.mark.host_only

MIB = 2**20
MOST_VALUES = 4_200_000
GEOMETRY = {**scanner([0], pixel_mm=1), "angles_deg": {"range": 360}}
VIEW = np.full((2, 8), 900, np.uint16)


def config_of(folder, files="scan.tif", geometry=GEOMETRY, projections=None, **sections):
    save_stack(folder / "scan.tif", np.array([VIEW] * 8))
    projections = {"files": files, "flats": 1000, **(projections or {})}
    return write_config(folder, projections=projections, geometry=geometry, **sections)


def text_file(name, *pieces, command="info"):
    """Each piece is a text and how often it stands there."""

    def make(folder):
        (folder / name).write_text("".join(text * count for text, count in pieces))
        if command == "angles":
            return "check", config_of(folder, geometry={**GEOMETRY, "angles_deg": name})
        return command, folder / name

    return make


def hollow_file(name, size):
    def make(folder):
        with open(folder / name, "wb") as file:
            file.truncate(size)
        return "check", folder / name

    return make


def hollow_raw(size, count):
    def make(folder):
        hollow_file("scan.raw", size[0] * size[1] * count)(folder)
        return "check", config_of(folder, "scan.raw", projections={"raw": {"size": size, "type": "uint8"}})

    return make


def setting(text, command="check"):
    return lambda folder: (command, config_of(folder, projections={"count": 8}), "--set", text)


def metaimage(size):
    def make(folder):
        save_metaimage(folder / "a.mha", VIEW[None], DimSize=size)
        return "info", folder / "a.mha"

    return make


def volume_of(folder, name):
    report_of(config_of(folder, volume={"size": [4, 4, 2]}, output={"path": name}))
    return folder / name


def lying_zarr(**lies):
    def make(folder):
        path = volume_of(folder, "v.ome.zarr")
        header = path / "0/.zarray"
        header.write_text(json.dumps({**json.loads(header.read_text()), **lies}))
        return "compare", path, path

    return make


def lying_volume(name, truth, lie):
    def make(folder):
        path = volume_of(folder, name)
        assert truth in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(truth, lie))
        return "compare", path, path

    return make


NIKON = (
    "[XTekCT]\nName=p\nInputDigits=6\nSrcToObject=200\nSrcToDetector=400\nDetectorPixelsX=8\nDetectorPixelsY=2\n"
    "DetectorPixelSizeX=1\nDetectorPixelSizeY=1\nWhiteLevel=1000\nProjections={}\nAngularStep={}\n"
)
RTK = "<RTKThreeDCircularGeometry>"
TOO_MANY = f"more than {MOST_VALUES} values"
PAST_A_LIMIT = {
    "config's bytes": (hollow_file("a.json", 2**36), "the limit is 64.0 MiB"),
    "scanner file's bytes": (hollow_file("a.xtekct", 64 * MIB + 1), "the limit is 64.0 MiB"),
    "config's values": (text_file("a.json", ('{"_": [', 1), ("0,", MOST_VALUES), command="check"), TOO_MANY),
    "table's lines": (text_file("a.txt", ("0\n", 2 * MOST_VALUES), command="angles"), TOO_MANY),
    "table's columns": (text_file("a.txt", (";", MOST_VALUES), ("0", 1), command="angles"), TOO_MANY),
    "XML's values": (text_file("a.xml", (RTK, 1), ("<a/>", MOST_VALUES)), TOO_MANY),
    "scanner file's keys": (text_file("a.xtekct", ("[XTekCT]\n", 1), ("a=1\n", 20001)), "20000 keys"),
    "config's nesting": (text_file("a.json", ("[", MIB), command="check"), "column 33"),
    "XML's nesting": (text_file("a.xml", (RTK, 1), ("<a>", MIB)), "nested deeper"),
    "stated views": (text_file("a.xtekct", (NIKON.format(4_000_001, 1), 1)), "at most 4 million"),
    "counted views": (setting("projections.count=4000001"), "4000000"),
    "stored views": (hollow_raw([2, 1], 2**22 + 1), "at most 4194304"),
    "image's side": (metaimage("262145 1 1"), "from 1 to 262144"),
    "image's pixels": (hollow_raw([32768, 32769], 1), "at most 1073741824"),
    "simulated pixels": (setting("simulation.detector=[32768,32769]", "simulate"), "at most 1073741824"),
    "volume's side": (setting("volume.size=[262145,1,1]"), "262144"),
    "volume's slices": (setting("volume.size=[1,1,4194305]"), "4194304"),
    "volume by its voxels": (setting("volume.voxel_mm=1e-9"), "choose larger ones"),
    "Zarr's shape": (lying_zarr(shape=[2, 32768, 32768]), "v.ome.zarr/0/1/"),
    "Zarr's chunks": (lying_zarr(shape=[2, 16384, 16384], chunks=[1, 16384, 16384]), "cut short"),
    "Zarr's slices": (lying_zarr(shape=[2, 262144, 262144]), "at most 1073741824"),
    "NRRD's sizes": (lying_volume("v.nrrd", b"sizes: 4 4 2", b"sizes: 32768 32768 2"), "cut short"),
    "VGI's sizes": (lying_volume("v.vgi", b"Size = 4 4 2", b"Size = 32768 32768 2"), "cut short"),
    "NIfTI's sizes": (
        lying_volume("v.nii", struct.pack("4h", 3, 4, 4, 2), struct.pack("4h", 3, 32767, 32767, 2)),
        "cut short",
    ),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_refusal_is_cheap(name, folder, figure):
    make, cause = PAST_A_LIMIT[name]
    figure(assert_cheap_refusal(*make(folder), cause=cause), "seconds")


def save_views(folder, names):
    save_stack(folder / "first.tif", VIEW)
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        os.link(folder / "first.tif", folder / name)
    return names


def numbered(folder, count):
    return save_views(folder, [f"raw/p{i:06}.tif" for i in range(count)])


def by_pattern(folder, count):
    numbered(folder, count)
    return (config_of(folder, "raw/p*.tif"),)


def all_listed(folder, count):
    geometry = {"vectors": np.reshape(poses_of(scanner(even_turn(count), pixel_mm=1)), (-1, 12))}
    return "check", config_of(folder, numbered(folder, count), geometry)


def in_folders_with_flats(folder, count):
    """Ten views and a flat in each."""
    parts = range(count // 10)
    save_views(folder, [f"{part}/p{i}.tif" for part in parts for i in range(10)])
    flats = save_views(folder, [f"{part}/flat.tif" for part in parts])
    return "check", config_of(folder, [f"{part}/*.tif" for part in parts], projections={"flats": flats})


def by_a_scanners_file(folder, count):
    numbered(folder, count)
    (folder / "raw/p.xtekct").write_text(NIKON.format(count, 360 / count))
    return "init", folder / "raw"


def with_notes(folder, count):
    return "check", config_of(folder, **{f"_{i}": i for i in range(10 * count)})


def with_odd_table(start, filler, end):
    def make(folder, count):
        angles = " ".join(map(str, even_turn(8)))
        pieces = [(start, 1), (filler, 30 * count), (f"{end}\n{angles}\n", 1)]
        return text_file("a.txt", *pieces, command="angles")(folder)

    return make


JOBS = {
    "files by a pattern": by_pattern,
    "files and poses listed": all_listed,
    "folders with flats": in_folders_with_flats,
    "files of a scanner": by_a_scanners_file,
    "notes": with_notes,
    "spaces in a table": with_odd_table("", " ", "title"),
    "colons in a table": with_odd_table("", "a:", ""),
}


@pytest.mark.sampled
@pytest.mark.measures
@pytest.mark.parametrize("name", JOBS)
def test_ten_times_the_job_costs_ten_times_as_much(name, folder, figure):
    """A square law would make it a hundred. The floors keep the clock's ticks out of the ratio."""
    costs = []
    for count in [1200, 12000]:
        (folder / str(count)).mkdir()
        status, message, seconds, peak_mib = cost_of(*JOBS[name](folder / str(count), count))
        assert status == 0, message
        costs.append((max(figure(seconds, f"seconds for {count}"), 0.02), peak_mib))
    assert costs[1][0] < 25 * costs[0][0]
    assert costs[1][1] < 10 * costs[0][1]
