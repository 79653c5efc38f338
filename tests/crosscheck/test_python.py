"""The Python package's functions give what the command gives, from files and from any kind of array."""

import json
import logging
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import program
import pytest
import vendor_folders
from array_kinds import COMPUTE, KINDS, as_kind, as_numpy, output_of_python
from array_scan import COLUMNS, CONFIG, GEOMETRY, ROWS, SHAPE, VOLUME, commands_volume, save_scan, scan
from phantoms import even_turn, matrices_of, poses_of, rays_of, relative_rms, scanner
from program import read_stack, report_of

import fdkrecon

SOURCE = Path(__file__).resolve().parents[2]


def reconstruct(convert=lambda images: images, **options):
    views, flats, darks = map(convert, scan().values())
    sections = {**CONFIG, "projections": {"flats": flats, "darks": darks}, "compute": COMPUTE}
    return fdkrecon.reconstruct(views, **{**sections, **options})


def files_in(folder):
    return sorted(folder.rglob("*"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_volume_is_the_commands_and_of_the_inputs_kind(kind):
    views = as_kind(scan()["projections"], kind)
    volume = reconstruct(lambda images: as_kind(images, kind))
    assert np.array_equal(as_numpy(volume, views), commands_volume())


def unaligned(images):
    moved = np.empty(images.nbytes + 1, np.uint8)[1:].view(images.dtype).reshape(images.shape)
    moved[:] = images
    return moved


def read_only(images):
    return np.frombuffer(images.tobytes(), images.dtype).reshape(images.shape)


LAYOUTS = {
    **{
        name: lambda images, name=name: images.astype(name)
        for name in "i2 i8 u4 f2 f8 g >u2 >i4 >f4 >f8".split()
    },
    "fortran": np.asfortranarray,
    "reversed": lambda images: images[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "every other": lambda images: np.repeat(images, 2, axis=2)[..., ::2],
    "unaligned": unaligned,
    "read-only": read_only,
    "list of images": list,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_real_type_and_any_strides_are_read_and_not_changed(layout):
    given = []

    def convert(images):
        given.append(LAYOUTS[layout](images.copy()))
        return given[-1]

    assert relative_rms(reconstruct(convert), commands_volume()) < 1e-6
    assert all(map(np.array_equal, given, scan().values()))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_tensor_may_be_strided_and_of_any_type(kind):
    def convert(images):
        wider = np.zeros((images.shape[2] + 3, *images.shape[:2]))
        wider[3:] = images.transpose(2, 0, 1)
        return as_kind(wider, kind)[3:].swapaxes(0, 1).swapaxes(1, 2)

    volume = as_numpy(reconstruct(convert), convert(scan()["darks"]))
    assert relative_rms(volume, commands_volume()) < 1e-6


def test_one_flat_may_be_a_plain_image():
    fields = {"flats": scan()["flats"][0], "darks": scan()["darks"][0]}
    assert np.array_equal(reconstruct(projections=fields), commands_volume())


def test_memory_mapped_arrays_go_in_and_come_out(folder):
    def mapped(images):
        np.save(path := folder / f"{len(files_in(folder))}.npy", images.astype(">u2"))
        return np.load(path, mmap_mode="r")

    out = np.lib.format.open_memmap(folder / "volume.npy", "w+", np.float32, SHAPE)
    assert reconstruct(mapped, out=out, compute={**COMPUTE, "host_memory_mb": 400, "slabs": 5}) is out
    out.flush()
    assert np.array_equal(np.load(folder / "volume.npy"), commands_volume())


def test_numpy_values_and_tables_of_poses_are_settings():
    poses = poses_of(GEOMETRY)
    volume = {
        "size": np.array(VOLUME["size"]),
        "voxel_mm": np.float32(0.25),
        "mask": np.True_,
        "center_mm": None,
    }
    for geometry in (
        {"vectors": poses},
        {"vectors": poses.reshape(-1, 12)},
        {"matrices": matrices_of(poses, COLUMNS, ROWS), "pixel_mm": (0.5, 0.5)},
    ):
        assert (
            relative_rms(reconstruct(geometry=geometry, volume=volume), commands_volume()) < program.ROUNDING
        )


def test_a_config_file_writes_nothing_unless_the_call_has_an_output(folder, monkeypatch):
    (folder / "scan").mkdir()
    config, work = save_scan(folder / "scan"), folder / "work [1]"
    work.mkdir()
    monkeypatch.chdir(work)
    before = files_in(folder)
    volume, result = fdkrecon.reconstruct(config, filter={"window": "hann"}, return_result=True)
    assert np.array_equal(volume, commands_volume("filter.window=hann"))
    assert fdkrecon.reconstruct(config, output={"type": "uint8"}, volume=None).shape != SHAPE
    assert (result["volume"]["voxel_mm"], result["output"], files_in(folder)) == ([0.25] * 3, None, before)

    # A path in a call starts at the working folder, and one in the config at the config's.
    program.save_stack("flat.tif", scan()["flats"])
    volume = fdkrecon.reconstruct("../scan/config.json", projections={"flats": "fl*.tif"}, output="é.tif")
    assert np.array_equal(volume, commands_volume())
    assert np.array_equal(read_stack(work / "é.tif"), volume)
    with pytest.raises(fdkrecon.Error, match="exists"):
        fdkrecon.reconstruct(config, output={"path": Path("é.tif"), "overwrite": None})
    fdkrecon.reconstruct(config, output={"path": Path("é.tif"), "overwrite": None}, overwrite=True)


def test_an_array_takes_the_place_of_a_config_files_flats(folder):
    config = save_scan(folder)
    (folder / "flats.tif").unlink()
    assert np.array_equal(
        fdkrecon.reconstruct(config, projections={"flats": scan()["flats"]}), commands_volume()
    )


def test_a_config_as_a_dict_is_merged_with_the_keywords_and_not_changed(folder, monkeypatch):
    monkeypatch.chdir(folder)
    text = save_scan(folder, output={}).read_text()
    config = json.loads(text)
    volume = fdkrecon.reconstruct(config, volume={"mask": False})
    assert np.array_equal(volume, commands_volume("volume.mask=false"))
    assert config == json.loads(text)


def test_a_name_that_is_not_utf8(folder):
    odd = Path(os.fsdecode(bytes(folder) + b"/gr\xf6\xdfe"))
    odd.mkdir()
    config = save_scan(odd)
    fdkrecon.run(config, output=odd / "v.nrrd")
    assert np.array_equal(fdkrecon.read_volume(odd / "v.nrrd"), commands_volume())


def test_run_writes_files_and_resumes(folder):
    config = save_scan(folder, output={"path": "volume.tif"})
    assert fdkrecon.run(config)["output"] == str(folder / "volume.tif")
    assert np.array_equal(read_stack(folder / "volume.tif"), commands_volume())
    with pytest.raises(fdkrecon.Error, match="exists"):
        fdkrecon.run(config)
    assert fdkrecon.run(config, resume=True)["slabs"] == 0
    program.edit(config, "projections", count=80)
    assert "watch" in fdkrecon.run(config, overwrite=True, watch={"settle_s": 0.1})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"convert": lambda images: images[0]}, r"shape is \(50, 72\), but it must have the axes \(view"),
        ({"convert": lambda images: images[None]}, "must have the axes"),
        ({"convert": lambda images: images + 0j}, "complex128, but it must hold real numbers"),
        ({"convert": lambda images: images.astype(str)}, "real numbers"),
        ({"convert": lambda images: images[:0]}, "empty"),
        ({"convert": lambda images: [images[0], images[1][1:]]}, "the projections"),
        ({"projections": {"flats": np.ones((3, 3))}}, "is 3 x 3 pixels, but the projections are 72 x 50"),
        ({"out": np.empty(SHAPE)}, "float64, but the result is 18 x 40 x 44 float32"),
        ({"out": np.empty(SHAPE, ">f4")}, "byte order"),
        ({"out": np.empty(SHAPE[1:], np.float32)}, r"\(z, y, x\)"),
        ({"out": read_only(np.empty(SHAPE, np.float32))}, "read-only"),
        ({"out": [1, 2]}, "it is a list"),
        ({"volume": {"voxel_mm": float("nan")}}, "volume.voxel_mm: found nan"),
        ({"volume": {"voxel_mm": object()}}, "volume.voxel_mm: found a object"),
        ({"volume": {"size": [60000] * 3, "voxel_mm": 0.0002}}, "memory"),
        ({"convert": lambda images: np.ma.masked_greater(images, 1990)}, "masked values"),
        ({"volume": {(1, 2): 3}}, r"\(1, 2\)"),
        ({"volume": 3}, "volume: found 3"),
        ({"filtre": {}}, "filter"),
        ({"output": "a\0b.tif"}, "output.path: it holds a null"),
        ({"geometry": None}, "geometry.source_to_axis_mm: is missing"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_wrong_call_raises_an_error_with_its_cause(change, cause):
    with pytest.raises(fdkrecon.Error, match=cause):
        reconstruct(**change)


def test_an_error_has_the_commands_message(folder):
    config = save_scan(folder)
    (folder / "darks.tif").write_bytes(b"II*\0")
    for path in (config, folder / "absent.json"):
        with pytest.raises(fdkrecon.Error) as caught:
            fdkrecon.reconstruct(path)
        assert program.call(path).stderr == f"error: {caught.value}\n"


def test_a_finding_is_an_error_until_it_is_accepted():
    part = {"convert": lambda images: images[:25], "geometry": {**GEOMETRY, "angles_deg": even_turn(80)[:25]}}
    with pytest.raises(fdkrecon.Error) as caught:
        reconstruct(**part)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.finding, str(copy), copy.result) == ("short-arc", str(caught.value), caught.value.result)
    with pytest.warns(fdkrecon.ScanWarning) as seen:
        reconstruct(**part, accept=caught.value.finding)
    assert [(entry.message.finding, entry.message.is_repaired, entry.filename) for entry in seen] == [
        ("short-arc", False, __file__)
    ]


def test_a_repair_is_a_warning_and_a_faultless_scan_draws_none(capfd, caplog):
    views = scan()["projections"].copy()
    views[30:32] = 0
    fields = {"flats": scan()["flats"], "darks": scan()["darks"]}
    with pytest.warns(fdkrecon.ScanWarning) as seen:
        fdkrecon.reconstruct(views, **CONFIG, projections=fields, compute=COMPUTE)
    assert ("bad-projections", True) in [(entry.message.finding, entry.message.is_repaired) for entry in seen]
    with warnings.catch_warnings(), caplog.at_level(logging.INFO, "fdkrecon"):
        warnings.simplefilter("error")
        reconstruct()
    assert "80 projections of 72 x 50 uint16" in caplog.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.host_only
def test_align_takes_arrays_and_files(folder):
    unaligned_geometry = scanner(even_turn(80))
    fields = {"flats": scan()["flats"], "darks": scan()["darks"]}
    found = fdkrecon.align(scan()["projections"], geometry=unaligned_geometry, projections=fields)
    assert found["axis_offset_px"] == pytest.approx(1.5, abs=0.05)
    config = save_scan(folder, geometry=unaligned_geometry)
    assert found == fdkrecon.align(config) == report_of("align", config)


def test_check_foresees_a_reconstruction_and_writes_nothing(folder):
    config = save_scan(folder, volume={})
    before = files_in(folder)
    fields = {"flats": scan()["flats"], "darks": scan()["darks"]}
    of_arrays = fdkrecon.check(scan()["projections"], geometry=GEOMETRY, projections=fields, compute=COMPUTE)
    wanted = report_of("check", config)
    for result in (of_arrays, fdkrecon.check(config)):
        assert [result[key] for key in ("volume", "fit", "findings")] == [
            wanted[key] for key in ("volume", "fit", "findings")
        ]
        assert result["expected_seconds"]["total"] > 0 == result["disk_needed_bytes"]
    assert (
        fdkrecon.check(config, output=folder / "volume.tif")["disk_needed_bytes"]
        == wanted["disk_needed_bytes"]
    )
    assert files_in(folder) == before
    with pytest.raises(fdkrecon.Error, match="short-arc"):
        fdkrecon.check(config, geometry={"angles_deg": {"range": 100}})


BALL = {"center_mm": [2, -1, 0.5], "radii_mm": 3, "attenuation_per_mm": 0.1}


def test_simulate_gives_a_balls_chords_and_its_volume(folder, monkeypatch):
    monkeypatch.chdir(folder)
    sections = {**CONFIG, "simulation": {"detector": (COLUMNS, ROWS), "phantom": [BALL]}, "compute": COMPUTE}
    sections["volume"] = {"size": [52, 44, 32], "voxel_mm": 0.25}
    integrals, truth = fdkrecon.simulate(**sections, projections={"values": "attenuation"}, return_truth=True)
    source, ray = rays_of(poses_of(GEOMETRY), COLUMNS, ROWS)
    beside = np.cross(source - np.reshape(BALL["center_mm"], (3, 1, 1, 1)), ray, axis=0)
    chords = 2 * np.sqrt(np.maximum(9 - np.square(beside).sum(0) / np.square(ray).sum(0), 0))
    assert relative_rms(integrals, 0.1 * chords) < 1e-5
    assert truth.sum() * 0.25**3 == pytest.approx(0.1 * 4 / 3 * np.pi * 27, rel=0.01)

    counts = fdkrecon.simulate(**sections)
    assert counts.dtype == np.uint16
    assert relative_rms(fdkrecon.reconstruct(counts, **sections), truth) < 0.1
    assert not files_in(folder)

    files = {"files": "scan.tif", "rotate_deg": 90}
    assert np.array_equal(fdkrecon.simulate(**sections, projections=files), read_stack("scan.tif"))
    with pytest.raises(fdkrecon.Error, match="exists"):
        fdkrecon.simulate(**sections, projections=files)


def test_validate_measures_as_the_command_does(folder, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    sections = {"geometry": GEOMETRY, "simulation": {"detector": [COLUMNS, ROWS]}, "compute": COMPUTE}
    result = fdkrecon.validate(**sections)
    with pytest.raises(fdkrecon.Error, match="the validation failed") as caught:
        fdkrecon.validate(**sections, validation={"rms_error_percent": 1e-3})
    assert (result["passed"], caught.value.result["passed"], files_in(folder)) == (True, False, [])
    config = program.write_config(folder, **sections, projections={"files": "view_*.tif"})
    assert fdkrecon.validate(config)["figures"] == result["figures"]
    assert files_in(folder) == [config]
    assert report_of("validate", config)["figures"] == result["figures"]


@pytest.mark.parametrize("write", vendor_folders.WRITERS)
@pytest.mark.filterwarnings("ignore")
def test_a_scanners_scan_is_read_with_all_that_reconstructs_it(write, folder):
    scanned = vendor_folders.Scan("reversed")
    path = write(folder, scanned)
    before = files_in(folder)
    volume = fdkrecon.reconstruct(path, compute=COMPUTE)
    stored = fdkrecon.read_scan(path)
    assert stored.projections.dtype == np.uint16
    assert np.array_equal(
        fdkrecon.reconstruct(stored.projections, **stored.settings, compute=COMPUTE), volume
    )

    corrected = fdkrecon.read_scan(path, corrected=True)
    assert relative_rms(corrected.projections, -np.log(scanned.images() / vendor_folders.AIR)) < 3e-3
    projector = fdkrecon.Projector(
        detector=corrected.projections.shape[:0:-1], **corrected.settings, compute=COMPUTE
    )
    plain = fdkrecon.reconstruct(path, corrections={"cone": False}, compute=COMPUTE)
    assert relative_rms(projector.fbp(corrected.projections), plain) < 2 * program.ROUNDING
    assert files_in(folder) == before


@pytest.mark.filterwarnings("ignore")
def test_a_scan_is_read_as_it_is_stored_whatever_its_faults(folder):
    np.savetxt(folder / "angles.txt", GEOMETRY["angles_deg"])
    config = save_scan(folder, geometry={**GEOMETRY, "angles_deg": "angles.txt"}, volume={})
    turned = {"flip_rows": True, "bin": 2, "every": 2}
    stored = fdkrecon.read_scan(config, projections=turned)
    assert all(map(np.array_equal, (stored.projections, stored.flats, stored.darks), scan().values()))
    volume = fdkrecon.reconstruct(stored.projections, **stored.settings, compute=COMPUTE)
    assert np.array_equal(volume, fdkrecon.reconstruct(config, projections=turned))
    assert fdkrecon.read_scan(config, projections=turned, corrected=True).projections.shape == (40, 25, 36)
    with pytest.warns(fdkrecon.ScanWarning, match="wrong-angles|short-arc"):
        faulty = fdkrecon.read_scan(config, geometry={"angles_deg": {"range": 100}})
    assert np.array_equal(faulty.projections, stored.projections)


@pytest.mark.parametrize("name", ["cylinder", "molar"])
@pytest.mark.filterwarnings("ignore")
def test_a_measured_scan_gives_one_volume_from_compressed_files_and_from_arrays(name, shared):
    """Struts pass the edge of the cylinder's field, which is no change of the flux."""
    config, sections = shared / "scans" / name / "config.json", {"volume": {"size": [150, 150, 3]}}
    volume, result = fdkrecon.reconstruct(config, **sections, compute=COMPUTE, return_result=True)
    assert name != "cylinder" or result["corrections"]["air_levels"] is None
    for corrected, tolerance in ((False, 0), (True, 2 * program.ROUNDING)):
        scanned = fdkrecon.read_scan(config, corrected=corrected, **sections)
        again = fdkrecon.reconstruct(scanned.projections, **scanned.settings, compute=COMPUTE)
        assert relative_rms(again, volume) <= tolerance


@pytest.mark.host_only
@pytest.mark.parametrize("name", ["v.tif", "slices/", "v.nii.gz", "v.nrrd", "v.mha", "v.vgi", "v.ome.zarr"])
def test_a_volume_is_read_in_its_unit_with_its_grid(name, folder):
    path = f"{folder}/{name}"
    grid = {"size": VOLUME["size"], "voxel_mm": [0.25, 0.2, 0.3], "center_mm": [0.5, -0.25, 0.125]}
    floats = reconstruct(volume=grid)
    stored = reconstruct(volume=grid, output={"path": path, "type": "uint16"})
    volume, result = fdkrecon.read_volume(path, return_result=True)
    assert (stored.dtype, volume.dtype, result["unit"]) == (np.uint16, np.float32, "1/mm")
    assert np.abs(volume - floats).max() < np.ptp(floats) / 30000
    assert all(result["volume"][key] == pytest.approx(value, abs=1e-5) for key, value in grid.items())
    with pytest.raises(fdkrecon.Error, match="absent"):
        fdkrecon.read_volume(folder / "absent.nrrd")


@pytest.mark.host_only
def test_the_settings_are_those_of_the_table_of_keys(folder):
    (folder / "schema.json").write_text(program.call("--help", "schema").stdout)
    with open(folder / "schema.json") as schema:
        generated = output_of_python(SOURCE / "packaging/python_settings.py", stdin=schema)
    committed = (SOURCE / "python/fdkrecon/settings.py").read_text()
    assert generated == committed, "regenerate it, as packaging/python_settings.py says"
    assert f"fdkrecon {fdkrecon.__version__} " in program.call("--version").stdout


def test_the_example_draws_a_scanners_middle_slice(folder):
    image = pytest.importorskip("PIL.Image")
    path = vendor_folders.nikon(folder, vendor_folders.Scan())
    output_of_python(SOURCE / "examples/python/scan_to_picture.py", path, folder / "bolt.png")
    volume = program.run(path).volume
    picture = np.asarray(image.open(folder / "bolt.png"))[::-1]
    assert np.corrcoef(picture.ravel(), volume[len(volume) // 2].ravel())[0, 1] > 0.99


def test_the_example_ported_from_astra_reconstructs_its_box():
    lines = output_of_python(SOURCE / "examples/python/astra_port.py").splitlines()
    fdk_percent, sirt_percent = (float(line.split()[1].rstrip("%")) for line in lines)
    assert sirt_percent < 6 < fdk_percent < 15


def test_the_example_of_training_lowers_its_loss():
    pytest.importorskip("torch")
    lines = output_of_python(SOURCE / "examples/python/training.py").splitlines()
    losses = [float(line.split()[-1]) for line in lines]
    assert losses[-1] < 0.9 * losses[0]
