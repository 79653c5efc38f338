"""Files that cannot be read are named for what they are, wherever they are given."""

import gzip
import io
import zipfile

import numpy as np
import pytest
from image_files import IMAGES, save_metaimage
from program import call, save_stack, write_config

pytestmark = pytest.mark.host_only

GEOMETRY = {
    "source_to_axis_mm": 100,
    "source_to_detector_mm": 200,
    "pixel_mm": 1,
    "angles_deg": {"range": 360},
}


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def write_zip(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("angles.csv", "0\n1\n2\n")


FILES = {
    "DICOM": ("a.dcm", bytes(128) + b"DICM\2\0\0\0UL\4\0"),
    "HDF5": ("a.nxs", b"\x89HDF\r\n\x1a\n" + bytes(100)),
    "DICOM file": ("a.dcm", b"\x08\0\5\0\x0a\0\0\0ISO_IR 100" + bytes(20)),  # no preamble
    "a DICOM": ("a.ima", b"\x08\0\0\0\4\0\0\0\x90\1\0\0\x08\0\5\0"),  # the group's length first
    "is a DICOM": ("a.dcm", b"\2\0\0\0UL\4\0\xc0\0\0\0"),  # with types
    "HDF5 file": ("a.h5", bytes(512) + b"\x89HDF\r\n\x1a\n" + bytes(100)),  # after a user block
    "an HDF5": ("a.nxs", b"<?xml?>".ljust(4096) + b"\x89HDF\r\n\x1a\n" + bytes(100)),
    "Zeiss": ("a.txrm", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(100)),
    "JPEG": ("a.jpg", b"\xff\xd8\xff\xe0\0\x10JFIF\0"),
    "BMP": ("a.bmp", b"BM\x46\0\0\0\0\0\0\0\x36\0\0\0"),
    "NumPy .npy": ("a.npy", written(lambda stream: np.save(stream, IMAGES))),
    "ZIP": ("a.xlsx", written(write_zip)),
    "gzip": ("a.gz", gzip.compress(b"0\n1\n2\n")),
}


def said(*arguments):
    done = call(*arguments)
    assert done.returncode in (1, 2) if arguments[0] == "batch" else done.returncode == 2, done.stderr
    return done.stderr


def messages_about(path, folder):
    save_stack(folder / "scan.tif", IMAGES)
    yield said(path)
    for command in "info", "init", "batch":
        yield said(command, path)
    for sections in (
        {"scanner": str(path)},
        {"projections": {"files": str(path)}, "geometry": GEOMETRY},
        {"projections": {"files": "scan.tif", "flats": str(path)}, "geometry": GEOMETRY},
        {"projections": {"files": "scan.tif"}, "geometry": {**GEOMETRY, "angles_deg": str(path)}},
    ):
        yield said(write_config(folder, **sections))


@pytest.mark.parametrize("kind", FILES)
def test_a_file(folder, kind):
    name, data = FILES[kind]
    (folder / name).write_bytes(data)
    for message in messages_about(folder / name, folder):
        assert name in message and kind in message


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("zeiss-chip/*.txrm", "Zeiss"),
        ("nexus-diamond/**/*.nxs", "NeXus"),
        ("dataexchange-tooth/*.h5", "HDF5"),
    ],
)
def test_real_files(shared, folder, path, kind):
    found = next((shared / "formats").glob(path), None)
    if not found:
        pytest.skip("the sample file is absent")
    assert all(kind in message for message in messages_about(found, folder))
    assert kind in said("init", found.parent) and kind in said(found.parent)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("IM%04d", FILES["DICOM"][1], "is a DICOM file"),
        ("view_%d.JPG", FILES["JPEG"][1], "is a JPEG image"),
        ("raw.%04d", IMAGES[0].tobytes(), "projections.raw"),
        (
            "view.%04d",
            written(lambda stream: save_stack(stream, IMAGES[0])),
            "is a TIFF image without the usual ending",
        ),
    ],
    ids=["dicom", "jpeg", "raw", "tiff"],
)
def test_a_folder(folder, name, data, words):
    views = folder / "scan" / "views"
    views.mkdir(parents=True)
    for view in range(12):
        (views / (name % view)).write_bytes(data)
    (views.parent / "about.pdf").write_bytes(b"%PDF-1.4\n")
    config = write_config(folder, projections={"files": str(views)}, geometry=GEOMETRY)
    for arguments in (
        ["init", views],
        ["init", views.parent],
        ["info", views],
        [config],
        [views],
        [views.parent],
    ):
        assert words in said(*arguments)
    save_stack(views / "photo.tif", IMAGES[0])
    assert words in said("init", views)


def test_init_is_advised_only_for_a_folder_that_it_takes(folder):
    assert "neither a scanner file nor images" in said(folder)
    save_stack(folder / "scan.tif", IMAGES)
    assert "`fdkrecon init`" in said(folder)
    assert call("init", folder).returncode == 0


def test_dark_pixels_are_no_dicom_tag(folder):
    for view in range(4):
        (folder / f"raw.{view:04}").write_bytes(np.uint16([8, 5, 10, 0, 7, 9, 8, 6, 7, 8, 9, 9]).tobytes())
    assert "projections.raw" in said(folder)


def test_an_image_as_the_config(folder):
    save_stack(folder / "scan.tif", IMAGES)
    assert "scan.tif is a TIFF image" in said(folder / "scan.tif")


def test_text_that_starts_like_a_signature(folder):
    save_stack(folder / "scan.tif", IMAGES)
    (folder / "angles.txt").write_text("BM05 beamline\n0\n120\n240\n")
    geometry = {
        **GEOMETRY,
        "angles_deg": "angles.txt",
        "axis_offset_px": 0,
        "axis_tilt_deg": 0,
        "direction": "as-given",
    }
    done = call("check", write_config(folder, projections={"files": "scan.tif"}, geometry=geometry))
    assert done.returncode == 0, done.stderr


def test_a_header_over_the_limit(folder):
    save_metaimage(folder / "a.mha", IMAGES, Comment="x" * 2**20)
    assert "longer than the limit of 1.00 MiB" in said("info", folder / "a.mha")
    (folder / "a.nrrd").write_text("NRRD0004\n# " + "x" * 2**20 + "\n\n")
    assert "longer than the limit of 1.00 MiB" in said("info", folder / "a.nrrd")
