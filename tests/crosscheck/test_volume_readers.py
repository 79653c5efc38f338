"""Other programs' readers find the same voxels, at the same places, in every format."""

import configparser
import json
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from phantoms import positions_of
from program import call, report_of
from volume_files import (
    ALL_KINDS,
    KINDS,
    ORIGIN_MM,
    VOLUME,
    VOXEL_MM,
    WATER_PER_MM,
    range_of,
    scale_of,
    type_of,
    unit_of,
    write_volume,
)

pytestmark = pytest.mark.host_only
every_kind = pytest.mark.parametrize("kind", KINDS)
both_ways = pytest.mark.parametrize("compress", [False, True])

IMAGEJ = Path("/usr/share/java/ij.jar")
IMAGEJ_MACRO = """
setBatchMode(true);
paths = split(getArgument(), ",");
for (i = 0; i < paths.length; i++) {
    open(paths[i]);
    getVoxelSize(width, height, depth, unit);
    x = 0; y = 0; z = 0;
    toScaled(x, y, z);
    setSlice(nSlices);
    getMinAndMax(black, white);
    numbers = newArray(nSlices, width, height, depth, x, y, z, getValue(7, 9), black, white);
    line = "unit " + (unit == getInfo("micrometer.abbreviation") || unit == "microns");
    for (j = 0; j < numbers.length; j++) line = line + " " + d2s(numbers[j], -9);
    print(line);
}
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """For each kind, the numbers of the plain TIFF, which other tests hold against the truth."""
    folder = tmp_path_factory.mktemp("stored")
    volumes = {kind: tifffile.imread(write_volume(folder, f"{kind}.tif", kind)) for kind in ALL_KINDS}
    assert all(len(np.unique(volume)) > 20 for volume in volumes.values())
    shutil.rmtree(folder)
    return volumes


def assert_same(found, wanted):
    assert found.dtype == wanted.dtype
    np.testing.assert_array_equal(found, wanted)


def values_of(kind, stored):
    """What the floats are in the kind's unit, and half a step."""
    floats = stored["float32"].astype(float)
    return (1000 * (floats / WATER_PER_MM - 1) if unit_of(kind) == "HU" else floats), 0.51 * scale_of(kind)[0]


@pytest.mark.parametrize("kind", list(ALL_KINDS)[1:])
def test_integers_stand_for_the_floats(kind, stored):
    slope, intercept = scale_of(kind)
    wanted, rounding = values_of(kind, stored)
    assert stored[kind].dtype == type_of(kind)
    np.testing.assert_allclose(intercept + slope * stored[kind].astype(float), wanted, rtol=0, atol=rounding)


@pytest.mark.parametrize("path", ["v.nrrd", "v.mha", "v.vgi", "v.ome.zarr"])
def test_unsigned_hounsfield_units_are_refused_where_no_scale_is_applied(path, folder, stored):
    write_volume(folder, "v.nii", "uint16-HU")
    config = [folder / "config.json", "--set", f"output.path={folder / path}"]
    for unsigned in ("uint16", "uint8"):
        done = call(*config, "--set", f"output.type={unsigned}")
        assert (done.returncode, '"int16"' in done.stderr) == (2, True), done.stderr
        assert not list(folder.glob(f"{path}*"))
    # The range may stay in the config.
    assert report_of(*config, "--set", "output.type=int16")["encoding"]["range"] == [-32768, 32767]
    found = report_of("compare", folder / path, write_volume(folder, "whole.tif", "int16-HU"))
    assert (found["max"], found["unit"]) == (0, "HU")


def inflate_one_stream(data, window_bits):
    """As a reader does that stops at the first stream's end. This checks its checksum too."""
    inflater = zlib.decompressobj(window_bits)
    plain = inflater.decompress(data)
    assert inflater.eof
    assert not inflater.unused_data
    return plain


@every_kind
@both_ways
def test_tifffile(kind, compress, folder, stored):
    with tifffile.TiffFile(write_volume(folder, "v.tif", kind, compress)) as file:
        assert file.series[0].axes == "ZYX"
        assert {page.compression for page in file.pages} == {8 if compress else 1}
        assert_same(file.asarray(), stored[kind])
        facts = file.imagej_metadata
    assert (facts.get("c1", 1), facts.get("c0", 0)) == pytest.approx(
        (scale_of(kind)[0], (range_of(kind) or [0])[0])
    )
    assert facts["vunit"] == unit_of(kind)
    assert [-facts[f"{axis}origin"] for axis in "xyz"] == pytest.approx(np.divide(ORIGIN_MM, VOXEL_MM))
    slices = sorted(write_volume(folder, "v/", kind, compress).iterdir())
    assert_same(np.array([tifffile.imread(path) for path in slices]), stored[kind])


@pytest.mark.slow
@pytest.mark.skipif(not IMAGEJ.exists() or not shutil.which("xvfb-run"), reason="needs imagej and xvfb")
def test_imagej(folder, stored):
    cases = [(kind, compress) for kind in ALL_KINDS for compress in (False, True)]
    paths = [str(write_volume(folder, f"{index}.tif", *case)) for index, case in enumerate(cases)]
    (folder / "probe.ijm").write_text(IMAGEJ_MACRO)
    # An error opens a dialog and waits. The limit is inside xvfb-run, so that the display is closed too.
    java = ["xvfb-run", "-a", "timeout", "60", "java", f"-Duser.home={folder}"]
    arguments = ["-jar", IMAGEJ, "-port0", "-batch", folder / "probe.ijm", ",".join(paths)]
    done = subprocess.run([*java, *arguments], capture_output=True, text=True)
    lines = [line.split() for line in done.stdout.splitlines() if line.startswith("unit ")]
    assert len(lines) == len(cases), done.stdout + done.stderr
    for (kind, _), line in zip(cases, lines, strict=True):
        is_um, slices, *lengths_um, value, black, white = map(float, line[1:])
        slope, intercept = scale_of(kind)
        assert (is_um, slices) == (1, VOLUME["size"][2])
        assert np.array(lengths_um) / 1000 == pytest.approx([*VOXEL_MM, *ORIGIN_MM], rel=1e-6)
        assert value == pytest.approx(intercept + slope * float(stored[kind][-1, 9, 7]), rel=1e-6)
        values = values_of(kind, stored)[0]
        air = -1000 if unit_of(kind) == "HU" else 0
        assert [black, white] == pytest.approx([air, values.max()], abs=0.15 * (values.max() - air))


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("path", ["v.nii", "v.nii.gz"])
def test_nibabel(kind, path, folder, stored):
    nibabel = pytest.importorskip("nibabel")
    path = write_volume(folder, path, kind)
    image = nibabel.load(path)
    assert_same(image.dataobj.get_unscaled().T, stored[kind])
    assert (image.dataobj.slope, image.dataobj.inter) == pytest.approx(scale_of(kind))
    assert image.header.get_xyzt_units()[0] == "mm"
    assert unit_of(kind) in image.header["descrip"].item().decode()
    in_lps = nibabel.affines.from_matvec(np.diag(VOXEL_MM), ORIGIN_MM)
    for affine, code in (image.get_sform(coded=True), image.get_qform(coded=True)):
        assert code == 1
        np.testing.assert_allclose(np.diag([-1, -1, 1, 1]) @ affine, in_lps, atol=1e-6)
    if path.suffix == ".gz":
        assert inflate_one_stream(path.read_bytes(), 31)[352:] == stored[kind].tobytes()


@every_kind
@both_ways
def test_teem(kind, compress, folder, stored):
    """Teem is NRRD's reference library. It rewrites the header from what it has understood."""
    if not shutil.which("teem-unu"):
        pytest.skip("needs teem-apps")
    path = write_volume(folder, "v.nrrd", kind, compress)
    subprocess.run(
        ["teem-unu", "save", "-f", "nrrd", "-e", "raw", "-i", path, "-o", folder / "t.nhdr"], check=True
    )
    assert (folder / "t.raw").read_bytes() == stored[kind].tobytes()
    lines = (folder / "t.nhdr").read_text().splitlines()
    fields = dict(line.split(": ", 1) for line in lines if ": " in line)

    def numbers(name):
        return [float(word) for word in fields[name].translate(str.maketrans("(),", "   ")).split()]

    assert fields["space"] == "left-posterior-superior"
    assert numbers("sizes") == VOLUME["size"]
    assert numbers("space directions") == pytest.approx(np.diag(VOXEL_MM).ravel())
    assert numbers("space origin") == pytest.approx(ORIGIN_MM)
    if compress:
        assert inflate_one_stream(path.read_bytes().split(b"\n\n", 1)[1], 31) == stored[kind].tobytes()
    assert ("old min" in fields) == kind.startswith("uint")
    if "old min" in fields:
        subprocess.run(["teem-unu", "unquantize", "-i", path, "-o", folder / "q.nhdr"], check=True)
        slope, intercept = scale_of(kind)
        wanted = intercept + slope * stored[kind].ravel().astype(float)
        np.testing.assert_allclose(np.fromfile(folder / "q.raw", np.float32), wanted, atol=0.05 * slope)


@every_kind
@both_ways
def test_metaimage_has_one_zlib_stream_of_the_stated_length(kind, compress, folder, stored):
    header, data = write_volume(folder, "v.mha", kind, compress).read_bytes().split(b" = LOCAL\n", 1)
    fields = dict(line.split(" = ") for line in header.decode().splitlines()[:-1])
    assert (inflate_one_stream(data, 15) if compress else data) == stored[kind].tobytes()
    assert fields.get("CompressedDataSize") == (str(len(data)) if compress else None)
    assert np.array(fields["Offset"].split(), float) == pytest.approx(ORIGIN_MM)


@every_kind
@pytest.mark.parametrize(
    ("path", "compress"),
    [
        ("v.nrrd", False),
        ("v.nrrd", True),
        ("v.mha", False),
        ("v.mha", True),
        ("v.nii", False),
        ("v.nii.gz", True),
    ],
)
def test_itk(kind, path, compress, folder, stored):
    itk = pytest.importorskip("SimpleITK")
    image = itk.ReadImage(str(write_volume(folder, path, kind, compress)))
    assert image.GetSpacing() == pytest.approx(VOXEL_MM)
    assert image.GetOrigin() == pytest.approx(ORIGIN_MM)
    assert image.GetDirection() == pytest.approx(np.eye(3).ravel())
    if ".nii" in path:
        slope, intercept = scale_of(kind)
        np.testing.assert_allclose(
            itk.GetArrayFromImage(image), intercept + slope * stored[kind], atol=0.01 * slope
        )
    else:
        assert_same(itk.GetArrayFromImage(image), stored[kind])


@every_kind
def test_vgi_describes_its_vol(kind, folder, stored):
    name = "a <&\"'> é"
    text = write_volume(folder, f"{name}.vgi", kind).read_text("utf-8")
    header = configparser.ConfigParser()
    header.read_string(text.replace("{", "[").replace("}", "]"))
    file = header["file1"]
    assert file["Name"] == f"{name}.vol"
    dtype = {"float": "float", "unsigned integer": "uint", "signed integer": "int"}[file["Datatype"]] + file[
        "BitsPerElement"
    ]
    shape = [int(word) for word in reversed(file["Size"].split())]
    assert_same(np.fromfile(folder / file["Name"], dtype).reshape(shape), stored[kind])
    assert np.array(header["geometry"]["resolution"].split(), float) == pytest.approx(VOXEL_MM)
    limits = None if kind == "float32" else np.iinfo(type_of(kind))
    wanted = [limits.min, limits.max] if limits else [stored[kind].min(), stored[kind].max()]
    assert np.array(file["datarange"].split(), float) == pytest.approx(wanted)


def halved(array):
    """Means of 2 x 2 x 2, or of what there is at an odd edge."""
    padded = np.pad(array.astype(float), [(0, side % 2) for side in array.shape], mode="edge")
    return padded.reshape([count for side in padded.shape for count in (side // 2, 2)]).mean((1, 3, 5))


def check_pyramid(path, voxel_mm, origin_mm):
    """Gives the levels."""
    group = pytest.importorskip("zarr").open_group(str(path), mode="r")
    (multiscale,) = group.attrs["multiscales"]
    assert multiscale["version"] == "0.4"
    assert multiscale["axes"] == [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"]
    levels, voxel_mm, origin_mm = [], np.array(voxel_mm[::-1]), np.array(origin_mm[::-1])
    for dataset in multiscale["datasets"]:
        assert dataset["coordinateTransformations"] == [
            {"type": "scale", "scale": pytest.approx(voxel_mm)},
            {"type": "translation", "translation": pytest.approx(origin_mm)},
        ]
        assert group[dataset["path"]].compressor.codec_id == "zlib"
        level = group[dataset["path"]][:]
        if levels:
            rounding = 1e-6 if level.dtype == np.float32 else 0.5
            np.testing.assert_allclose(level, halved(levels[-1]), rtol=0, atol=rounding)
        levels.append(level)
        factors = np.minimum(level.shape, 2)
        voxel_mm, origin_mm = voxel_mm * factors, origin_mm + voxel_mm * (factors - 1) / 2
    return levels


@every_kind
@both_ways
def test_zarr(kind, compress, folder, stored):
    path = write_volume(folder, "v.ome.zarr", kind, compress)
    levels = check_pyramid(path, VOXEL_MM, ORIGIN_MM)
    assert len(levels) == 2
    assert_same(levels[0], stored[kind])
    notes = json.loads((path / ".zattrs").read_text())["fdkrecon"]
    assert (notes["value_unit"], notes.get("value_range")) == (unit_of(kind), range_of(kind))


@pytest.mark.parametrize("size", [[2051, 5, 3], [3, 3075, 5], [1027, 1030, 1]])
def test_zarr_with_several_chunks_a_slice(size, folder):
    volume = {"size": size, "voxel_mm": [8 / side for side in size], "center_mm": [0, 0, 0]}
    origin_mm = [-4 + 4 / side for side in size]
    levels = check_pyramid(write_volume(folder, "v.ome.zarr", **volume), volume["voxel_mm"], origin_mm)
    assert 128 < max(levels[-1].shape) <= 256
    assert_same(levels[0], tifffile.imread(write_volume(folder, "v.tif", **volume)).reshape(size[::-1]))


@pytest.mark.parametrize("kind", ["float32", "uint16", "int16", "int16-HU"])
@pytest.mark.parametrize("path", ["v.tif", "v/", "v.nrrd", "v.mha", "v.nii.gz", "v.vgi", "v.ome.zarr"])
def test_info(path, kind, folder, stored):
    found = report_of("info", write_volume(folder, path, kind))
    assert found["size"] == [found["columns"], found["rows"], found["pages"]] == VOLUME["size"]
    assert (found["type"], found["unit"]) == (type_of(kind), unit_of(kind))
    assert (found["spacing_mm"], found["center_mm"]) == (VOXEL_MM, VOLUME["center_mm"])
    assert found["origin_mm"] == pytest.approx(ORIGIN_MM)
    assert found.get("water_per_mm") == KINDS[kind].get("water_per_mm")
    assert found.get("range") == pytest.approx(range_of(kind), rel=1e-5)
    first = stored[kind][0].astype(float)
    assert [found["min"], found["max"], found["sum"]] == pytest.approx(
        [first.min(), first.max(), first.sum()]
    )


@pytest.mark.parametrize("turn", [[20, -35, 70], [0, 0, 180], [170, 60, -100], [90, 0, 0]], ids=str)
@pytest.mark.parametrize("path", ["v.nrrd", "v.mha", "v.nii"])
@pytest.mark.sampled("path")
def test_turned_grid_is_placed(path, turn, folder):
    path = write_volume(folder, path, rotate_deg=turn)
    corners = [(0, 0, 0), (30, 0, 0), (0, 21, 0), (0, 0, 11)]
    wanted = [positions_of({**VOLUME, "rotate_deg": turn})[corner[::-1]] for corner in corners]
    info = report_of("info", path)
    read = positions_of({**VOLUME, "rotate_deg": info["rotate_deg"], "center_mm": info["center_mm"]})
    np.testing.assert_allclose([read[corner[::-1]] for corner in corners], wanted, atol=1e-4)
    if path.suffix == ".nii":
        image = pytest.importorskip("nibabel").load(path)
        for affine in image.get_sform(), image.get_qform():
            found = [(affine @ [*corner, 1])[:3] * [-1, -1, 1] for corner in corners]
            np.testing.assert_allclose(found, wanted, atol=1e-4)
    image = pytest.importorskip("SimpleITK").ReadImage(str(path))
    np.testing.assert_allclose(list(map(image.TransformIndexToPhysicalPoint, corners)), wanted, atol=1e-4)
