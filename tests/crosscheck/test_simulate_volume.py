"""simulation.volume: `simulate` projects a volume file in place of a phantom."""

import numpy as np
import program
import pytest
from phantoms import (
    ALIGNED,
    attenuation_at,
    blobs,
    even_turn,
    poses_of,
    positions_of,
    project,
    relative_rms,
    scanner,
)
from program import call, read_stack, report_of, save_stack, write_config

WORKER = [0] if program.DEVICE == "gpu" else ["cpu"]
COLUMNS, ROWS = 50, 40
GEOMETRY = scanner(even_turn(12, start=5), **{**ALIGNED, "axis_offset_px": 1.5})
VOLUME = {"size": [60, 52, 36], "voxel_mm": [0.2, 0.25, 0.3], "center_mm": [0.5, -0.25, 0.3]}
PARTS = blobs(6, 0.7)
VOXELS = attenuation_at(PARTS, positions_of(VOLUME)).astype(np.float32)
INTEGRALS = project(PARTS, poses_of(GEOMETRY), COLUMNS, ROWS)


def write_nrrd(path, voxels=VOXELS, volume=VOLUME, **fields):
    """As another program would. None removes a field."""
    origin = np.array(volume["center_mm"]) - (np.array(voxels.shape[::-1]) - 1) / 2 * volume["voxel_mm"]
    header = {
        "type": {"float32": "float", "int16": "short"}[voxels.dtype.name],
        "dimension": 3,
        "space dimension": 3,
        "sizes": " ".join(map(str, voxels.shape[::-1])),
        "space directions": "({},0,0) (0,{},0) (0,0,{})".format(*volume["voxel_mm"]),
        "space origin": "({},{},{})".format(*origin),
        "endian": "little",
        "encoding": "raw",
        **{name.replace("_", " "): value for name, value in fields.items()},
    }
    lines = [f"{name}: {value}\n" for name, value in header.items() if value is not None]
    with path.open("wb") as file:
        file.write(f"NRRD0004\n{''.join(lines)}\n".encode())
        voxels.tofile(file)


def config_of(folder, path="sample.nrrd", projections=None, simulation=None, **sections):
    return write_config(
        folder,
        projections=projections or {"files": "scan.tif", "values": "attenuation"},
        geometry=GEOMETRY,
        simulation={"detector": [COLUMNS, ROWS], "volume": path, **(simulation or {})},
        **sections,
    )


def simulate(config, *options):
    report = report_of("simulate", config, "--overwrite", *options)
    return read_stack(config.with_name("scan.tif")), "\n".join(report["warnings"])


def test_another_programs_volume(folder, figure):
    write_nrrd(folder / "sample.nrrd")
    images, warnings = simulate(config_of(folder))
    assert figure(relative_rms(images, INTEGRALS)) < 0.013
    assert not warnings


@pytest.mark.parametrize(
    ("path", "output"),
    [
        ("v/", {}),
        ("v.tif", {"type": "uint16", "range": [-0.01, 0.06]}),
        ("v.nrrd", {"water_per_mm": 0.02, "compress": True}),
        ("v.mha", {"type": "int16", "water_per_mm": 0.002}),
        ("v.nii.gz", {"type": "uint16", "range": [0, 0.06]}),
        ("v.vgi", {}),
        ("v.ome.zarr", {}),
    ],
)
def test_every_format_keeps_its_grid_and_unit(folder, path, output):
    """The ground truth on the file's own grid is the file again, in the format under test."""
    write_nrrd(folder / "sample.nrrd")
    sections = {"volume": {**VOLUME, "mask": False}, "output": {"path": "unused.nrrd", **output}}
    wanted, _ = simulate(config_of(folder, simulation={"truth": path}, **sections))
    images, warnings = simulate(config_of(folder, path, compute={"devices": 2 * WORKER, "slabs": 3}))
    assert relative_rms(images, wanted) < 1e-3
    assert not warnings


def test_the_ground_truth_is_the_mean_over_each_voxel(folder):
    write_nrrd(folder / "sample.nrrd")
    coarse = {**VOLUME, "size": [30, 13, 24], "voxel_mm": [0.4, 1, 0.45], "mask": False}
    simulate(config_of(folder, simulation={"truth": "truth.tif"}, volume=coarse))
    wanted = VOXELS.repeat(2, axis=0).reshape(24, 3, 13, 4, 30, 2).mean(axis=(1, 3, 5))
    assert relative_rms(read_stack(folder / "truth.tif"), wanted) < 1e-5


def test_the_detector_records_it_as_it_would_a_phantom(folder):
    write_nrrd(folder / "sample.nrrd")
    projections = {"files": "scan.tif", "flats": "flats.tif", "darks": "darks.tif", "rotate_deg": 180}
    counts, _ = simulate(config_of(folder, projections=projections, simulation={"photons": 20000}))
    flat, dark = (np.float64(read_stack(folder / name)[0]) for name in ("flats.tif", "darks.tif"))
    transmission = ((counts - dark) / (flat - dark))[:, ::-1, ::-1]
    deviations = (transmission - np.exp(-INTEGRALS)) / np.sqrt(np.exp(-INTEGRALS) / 20000)
    assert counts.dtype == np.uint16
    assert deviations.std() == pytest.approx(1, abs=0.03)


@pytest.mark.measures
def test_a_volume_larger_than_the_memory_caps(folder):
    volume = {"size": [300, 260, 180], "voxel_mm": [0.04, 0.05, 0.06], "center_mm": VOLUME["center_mm"]}
    write_nrrd(folder / "sample.nrrd", VOXELS.repeat(5, 0).repeat(5, 1).repeat(5, 2), volume)
    config = config_of(folder)
    wanted, _ = simulate(config)
    caps = ["--set", "compute.host_memory_mb=8", "--set", "compute.device_memory_mb=8"]
    status, message, _, peak_mib = program.cost_of("simulate", config, "--overwrite", *caps)
    assert status == 0, message
    assert np.array_equal(read_stack(folder / "scan.tif"), wanted)
    assert program.DEVICE == "gpu" or peak_mib < program.cost_of("--version")[3] + 8 + 3
    refused = call("simulate", config, "--overwrite", "--set", "compute.device_memory_mb=1")
    assert "compute.device_memory_mb is 1, but this job needs at least" in refused.stderr


def with_voxel(value):
    voxels = VOXELS.copy()
    voxels[30, 2, 7] = value
    return voxels


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"space_directions": None}, "does not state its voxel size"),
        ({"space_directions": "(-0.2,0,0) (0,0.25,0) (0,0,0.3)"}, "rotated or mirrored"),
        ({"voxels": np.int16(1000 * VOXELS)}, "holds int16, and does not say what attenuation"),
        ({"voxels": with_voxel(np.nan)}, "voxel (7, 2, 30) of"),
        ({"sizes": "60 52 37"}, "sample.nrrd"),
    ],
)
def test_a_file_that_cannot_be_projected_is_refused(folder, arguments, words):
    write_nrrd(folder / "sample.nrrd", **arguments)
    done = call("simulate", config_of(folder))
    assert (done.returncode, "simulation.volume" in done.stderr, words in done.stderr) == (2, True, True), (
        done.stderr
    )
    assert not (folder / "scan.tif").exists()


@pytest.mark.host_only
def test_other_refusals(folder):
    save_stack(folder / "plain.tif", VOXELS)
    assert "does not state its voxel size" in call("simulate", config_of(folder, "plain.tif")).stderr
    assert "simulation.volume: " in call("simulate", config_of(folder, "absent.nrrd")).stderr
    write_nrrd(folder / "sample.nrrd")
    assert "`fdkrecon compare`" in call("validate", config_of(folder)).stderr
    config = config_of(folder, simulation={"truth": "./sample.nrrd"})
    assert "would be replaced" in call("simulate", config, "--overwrite").stderr


@pytest.mark.host_only
def test_a_folder_of_slices_is_never_written_over(folder):
    write_nrrd(folder / "sample.nrrd")
    simulate(config_of(folder, simulation={"truth": "v/"}, volume={**VOLUME, "size": [60, 52, 12]}))
    before = {path: path.read_bytes() for path in folder.glob("v/*")}
    for files in "v/slice_*.tif", "v/scan.tif":
        done = call("simulate", config_of(folder, "v/", {"files": files}), "--overwrite")
        assert (done.returncode, "among the slices of simulation.volume" in done.stderr) == (2, True)
    assert {path: path.read_bytes() for path in folder.glob("v/*")} == before


def test_a_doubtful_position_or_unit_is_warned_of(folder):
    config = config_of(folder, projections={"files": "scan.tif"})
    write_nrrd(folder / "sample.nrrd", space_origin="(0,0,200)")
    warnings = simulate(config)[1]
    assert "beside the rotation axis" in warnings
    assert "only air" in warnings
    write_nrrd(folder / "sample.nrrd", 1000 * VOXELS)
    assert "are in 1/mm" in simulate(config)[1]
