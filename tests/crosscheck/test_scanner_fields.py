"""Vendors' fields against the phantom itself. Each scan is made in the scanner's own frame, where the source
and the detector stand still and the sample turns about an axis that may stand aside and lean."""

import json

import numpy as np
import pytest
import tifffile
from image_files import save_metaimage
from phantoms import attenuation_at, blobs, poses_of, positions_of, project, radii_of, relative_rms, rotation
from program import DEVICES, call, reconstruct, report_of, run
from vendor_folders import save_ini, save_series, save_text

VIEWS, COLUMNS, ROWS = 90, 64, 44
AXIS_MM, DETECTOR_MM, PIXEL_MM, AIR = 80, 160, 0.8, 60000
VOXEL_MM = PIXEL_MM * AXIS_MM / DETECTOR_MM
SAMPLE = blobs(10, 0.8)
DENSITY = 6
ON_DEVICE = ["--overwrite", "--set", f"compute.devices={json.dumps(DEVICES)}"]

# The detector's pixels blur the smallest blob by about half of this.
CLOSE = 0.04


def settings(**keys):
    """Two underscores stand for a key's dot."""
    pairs = (f"{key.replace('__', '.')}={json.dumps(value)}" for key, value in keys.items())
    return [word for pair in pairs for word in ("--set", pair)]


def poses(aside_mm=0, roll_deg=0, lean_deg=0, detector_mm=(0, 0), scale=1):
    """As seen from the source. The axis stands to the right, and its top leans right and away. The detector
    has moved right and up. The sample's origin is where the axis passes the central ray."""
    source = np.array([-aside_mm, -AXIS_MM * scale, 0])
    middle = source + [detector_mm[0], DETECTOR_MM * scale, detector_mm[1]]
    to_scanner = rotation(0, -lean_deg) @ rotation(1, roll_deg)
    pose = np.array([source, middle, [PIXEL_MM, 0, 0], [0, 0, -PIXEL_MM]]) @ to_scanner
    # The sample's frame is the one in which the first view's source stands on -y.
    first_deg = np.degrees(np.arctan2(pose[0, 0], -pose[0, 1]))
    turns = rotation(2, np.arange(VIEWS) * 360 / VIEWS - first_deg)
    return pose @ turns.transpose(0, 2, 1)


def integrals(**placement):
    return DENSITY * project(SAMPLE, poses(**placement), COLUMNS, ROWS)


def assert_same_detector(result, **placement):
    """A yaw of some degrees hardly shows in so small a volume, so the first pose is compared too."""
    (found,) = poses_of(result.report["geometry"] | {"angles_deg": [0]})
    true = poses(**placement)[0]
    assert found[1] - found[0] == pytest.approx(true[1] - true[0], abs=0.05)
    assert found[2:] == pytest.approx(true[2:], abs=1e-3)


def counts(values):
    return np.round(AIR * np.exp(-values)).astype(np.uint16)


def error_of(result, center_mm=None):
    """`center_mm` is where in the sample the volume's middle should lie, if not where the report says."""
    grid = result.report["volume"]
    positions = positions_of(grid | {"center_mm": grid["center_mm"] if center_mm is None else center_mm})
    inside = (radii_of(positions) < 9) & (abs(positions[..., 2]) < 5)
    return relative_rms(result.volume[inside], DENSITY * attenuation_at(SAMPLE, positions[inside]))


BOX = {"VoxelsX": 40, "VoxelsY": 36, "VoxelsZ": 20, "OffsetX": -1.0, "OffsetY": 0.6, "OffsetZ": -0.8}
BOX |= {f"VoxelSize{axis}": 0.45 for axis in "XYZ"}
BOX_CENTER_MM = [1, -0.6, -0.8]


def nikon(folder, values, name="a", scale=1, **keys):
    save_series(folder, "a_{:04}.tif", counts(values)[..., ::-1], 1)
    stated = {
        "Name": "a",
        "InputSeparator": "_",
        "SrcToObject": AXIS_MM * scale,
        "SrcToDetector": DETECTOR_MM * scale,
        "DetectorPixelsX": COLUMNS,
        "DetectorPixelsY": ROWS,
        "DetectorPixelSizeX": PIXEL_MM,
        "DetectorPixelSizeY": PIXEL_MM,
        "Projections": VIEWS,
        "AngularStep": 360 / VIEWS,
        "WhiteLevel": AIR,
    }
    return save_ini(folder / f"{name}.xtekct", {"XTekCT": stated | BOX | keys})


def as_stated(path):
    """Settings that keep the views from correcting the file."""
    stated = report_of("info", path)
    return settings(
        **{f"geometry__{key}": stated[key] for key in ("axis_offset_px", "row_offset_px", "direction")}
    )


NIKON_AXES = {
    "a fan too narrow to show the direction": ({"scale": 5000}, {"scale": 5000}),
    "far aside": ({"aside_mm": -8}, {"ObjectOffsetX": 8}),
    "far aside, in an old file": (
        {"aside_mm": 8},
        {"CentreOfRotationTop": -16, "CentreOfRotationBottom": -16},
    ),
    "moved detector": ({"detector_mm": (-2.4, 3.2)}, {"DetectorOffsetX": 2.4, "DetectorOffsetY": 3.2}),
    "leaning": ({"lean_deg": 4}, {"ObjectTilt": 4}),
    "all at once": (
        {"aside_mm": 1.5, "roll_deg": -1.2, "lean_deg": -3, "detector_mm": (1.6, -0.8)},
        {
            "ObjectOffsetX": -1.5,
            "ObjectRoll": -1.2,
            "ObjectTilt": -3,
            "DetectorOffsetX": -1.6,
            "DetectorOffsetY": -0.8,
        },
    ),
}


@pytest.mark.parametrize("name", NIKON_AXES)
def test_nikons_axis_and_box(name, folder, figure):
    placement, keys = NIKON_AXES[name]
    path = nikon(folder, integrals(**placement), **keys)
    for label, options in ("sought", []), ("as stated", as_stated(path)):
        result = run(path, *ON_DEVICE, *options)
        assert result.report["volume"]["size"] == [40, 36, 20]
        assert figure(error_of(result, BOX_CENTER_MM), label) < CLOSE
        assert_same_detector(result, **placement)


TALL_BOX = {"VoxelsZ": 61, "OffsetZ": 0.1}
SHORT_DETECTORS = {
    "whole": ({}, {}, {}),
    "region": ({}, {"RegionStartY": 20, "RegionPixelsY": 14}, {}),
    "moved": ({"detector_mm": (0, 3.2)}, {"DetectorOffsetY": 3.2}, {}),
    "leaning": ({"lean_deg": 4}, {"ObjectTilt": 4}, {}),
    "binned": ({}, {}, {"projections__bin": 3}),
    "cropped": ({}, {}, {"projections__crop": [0, 15, 0, 3]}),
    "beside the axis": ({}, {"VoxelsX": 6, "OffsetX": 9}, {}),
}


@pytest.mark.parametrize("name", SHORT_DETECTORS)
def test_nikons_box_loses_only_its_wholly_masked_slices(name, folder):
    placement, keys, own = SHORT_DETECTORS[name]
    # An even background keeps measured air from being exactly 0.
    path = nikon(folder, integrals(**placement) + 0.05, **TALL_BOX | keys)
    options = [*ON_DEVICE, *as_stated(path), *settings(corrections__flux=False, **own)]
    trimmed = run(path, *options)
    size = [*trimmed.report["volume"]["size"][:2], -(-TALL_BOX["VoxelsZ"] // own.get("projections__bin", 1))]
    whole = run(path, *options, *settings(volume__size=size))
    is_measured = whole.volume.any(axis=(1, 2))
    assert not is_measured.all()
    np.testing.assert_allclose(
        positions_of(trimmed.report["volume"]), positions_of(whole.report["volume"])[is_measured], atol=1e-9
    )
    assert relative_rms(trimmed.volume, whole.volume[is_measured]) < 1e-3


def test_a_trimmed_box_is_the_same_job_until_its_size_is_typed(folder):
    path = nikon(folder, integrals(), **TALL_BOX)
    volume = run(path, *ON_DEVICE).volume
    output = folder / "a_volume.tif"
    written_ns = output.stat().st_mtime_ns
    assert call(path, "--resume", *ON_DEVICE[1:]).returncode == 0
    assert call("batch", folder, *ON_DEVICE[1:]).returncode == 0
    assert output.stat().st_mtime_ns == written_ns
    typed = call(path, "--resume", *ON_DEVICE[1:], *settings(volume__size=[40, 36, 61]))
    assert typed.returncode == 2 and "other inputs or settings" in typed.stderr
    np.testing.assert_array_equal(run(folder / "a_volume.tif.config.json", *ON_DEVICE).volume, volume)


@pytest.mark.parametrize("lean_deg", [25, -40])
def test_nikons_laminography(lean_deg, folder, figure):
    values = integrals(lean_deg=lean_deg, aside_mm=0.7)
    result = run(nikon(folder, values, ObjectTilt=lean_deg, ObjectOffsetX=-0.7), *ON_DEVICE)
    grid = result.report["volume"] | {"center_mm": BOX_CENTER_MM}
    wanted = reconstruct(values, {"vectors": poses(lean_deg=lean_deg, aside_mm=0.7)}, volume=grid)
    assert f"laminography at {abs(lean_deg)}" in result.scan.replace("-", "")
    assert figure(relative_rms(result.volume, wanted.volume)) < 2 * CLOSE


def test_the_limit_shows_a_wrong_sign(folder):
    path = nikon(folder, integrals(lean_deg=4), ObjectTilt=-4)
    assert error_of(run(path, *ON_DEVICE), BOX_CENTER_MM) > 2 * CLOSE


def test_nikons_polynomial_undoes_the_hardening(folder, figure):
    scale, first, second = 1.32, 0.75, 0.25
    hardened = (np.sqrt(first**2 + 4 * second * integrals() / scale) - first) / (2 * second)
    path = nikon(folder, hardened, CoefX0=0, CoefX1=first, CoefX2=second, Scale=scale)
    assert figure(error_of(run(path, *ON_DEVICE))) < CLOSE
    assert error_of(run(path, *ON_DEVICE, *settings(corrections__beam_hardening=False))) > 2 * CLOSE


@pytest.mark.host_only
def test_every_command_takes_a_folders_refined_file(folder):
    values = integrals(aside_mm=-0.4)
    nikon(folder, values)
    nikon(folder, values, "a_01", OutputName="a_01")
    nikon(folder, values, "a_recon", ObjectOffsetX=0.4)
    assert report_of("info", folder)["axis_offset_px"] == pytest.approx(-1)
    assert json.loads(call("init", folder).stdout)["scanner"].endswith("a_recon.xtekct")
    assert call("batch", folder, *ON_DEVICE).returncode == 0
    assert [path.name for path in folder.glob("*volume.tif")] == ["a_volume.tif"]


@pytest.mark.host_only
def test_a_simulation_stores_what_the_file_says(folder, figure):
    placement, keys = NIKON_AXES["all at once"]
    path = nikon(folder, integrals(**placement), **keys, CoefX1=0.5, CoefX2=0.5, Scale=1.2)
    ball = {"center_mm": [3, -2, -5], "radii_mm": 2.5, "attenuation_per_mm": 0.2}
    report_of("simulate", path, *ON_DEVICE, *settings(simulation__phantom=[ball]))
    result = run(path, *ON_DEVICE, *as_stated(path))
    center_mm = positions_of(result.report["volume"])[result.volume > 0.1].mean(axis=0)
    assert figure(np.linalg.norm(center_mm - ball["center_mm"])) < 0.1
    inside = np.linalg.norm(positions_of(result.report["volume"]) - ball["center_mm"], axis=-1) < 1.5
    assert result.volume[inside].mean() == pytest.approx(0.2, rel=0.02)


def phoenix(folder, values, sections):
    save_series(folder, "a{:05}.tif", counts(values), 1)
    return save_ini(folder / "a.pca", sections)


def test_a_phoenix_offset_scan(folder, figure):
    geometry = {"FDD": DETECTOR_MM, "FOD": AXIS_MM, "VoxelSizeX": VOXEL_MM, "CalibValue": -8 / VOXEL_MM}
    sections = {
        "Geometry": geometry,
        "CT": {"NumberImages": VIEWS, "RotationSector": 360},
        "Image": {"DimX": COLUMNS, "DimY": ROWS, "FreeRay": AIR},
        "Axis": {"XSample": -8.2},
    }
    result = run(phoenix(folder, integrals(aside_mm=-8), sections), *ON_DEVICE)
    assert figure(error_of(result)) < CLOSE
    assert_same_detector(result, aside_mm=-8)


def test_a_phoenix_of_version_1_whose_fan_hides_the_direction(folder, figure):
    geometry = {"FDD": 5000 * DETECTOR_MM, "FOD": 5000 * AXIS_MM, "Voxelsize": VOXEL_MM, "CorrValue": 2.5}
    acquisition = {"NumberImages": VIEWS, "TotalRotation": 360, "DimX": COLUMNS, "DimY": ROWS, "FreeRay": AIR}
    path = phoenix(
        folder, integrals(aside_mm=1, scale=5000), {"GEOMETRY": geometry, "ACQUISITION": acquisition}
    )
    assert figure(error_of(run(path, *ON_DEVICE, *as_stated(path)))) < CLOSE


def test_a_skyscan_whose_fan_hides_the_direction_and_the_row(folder, figure):
    save_series(folder, "a{:04}.tif", counts(integrals(detector_mm=(0, 4.5 * PIXEL_MM), scale=5000)))
    acquisition = {
        "Number Of Files": VIEWS,
        "Number Of Rows": ROWS,
        "Number Of Columns": COLUMNS,
        "Optical Axis (line)": 17,
        "Object to Source (mm)": 5000 * AXIS_MM,
        "Camera to Source (mm)": 5000 * DETECTOR_MM,
        "Image Pixel Size (um)": 1000 * VOXEL_MM,
        "Reference Intensity": AIR,
        "Rotation Step (deg)": 360 / VIEWS,
        "Rotation Direction": "CC",
    }
    camera = {"Camera Pixel Size (um)": 930 * PIXEL_MM, "Camera X/Y Ratio": 1.07}
    result = run(save_ini(folder / "a.log", {"System": camera, "Acquisition": acquisition}), *ON_DEVICE)
    assert figure(error_of(result)) < CLOSE


HALF_MM = PIXEL_MM * (np.array([COLUMNS, ROWS]) - 1) / 2


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("origin_mm", "offset_mm", "cure"),
    [
        ((0, 0), -HALF_MM, None),
        ((0, 0), (0, 0), "row_offset_px"),
        ((0, 0), (-20, -2), "row_offset_px"),
        ((-HALF_MM[0], 0), (0, 0), "row_offset_px"),
        (HALF_MM, (0, 0), "row_offset_px"),
        ((0, -HALF_MM[1]), (0, 0), "axis_offset_px"),
    ],
)
def test_an_rtk_origin_at_a_corner_needs_offsets_to_match(origin_mm, offset_mm, cure, folder):
    header = {"ElementSpacing": f"{PIXEL_MM} {PIXEL_MM} 1", "Offset": "{} {} 0".format(*origin_mm)}
    save_metaimage(folder / "views.mha", np.float32(integrals()[:, ::-1]), **header)
    shared = {
        "SourceToIsocenterDistance": AXIS_MM,
        "SourceToDetectorDistance": DETECTOR_MM,
        "ProjectionOffsetX": offset_mm[0],
        "ProjectionOffsetY": offset_mm[1],
    }
    body = "".join(f"<{key}>{value}</{key}>" for key, value in shared.items())
    body += "".join(f"<Projection><GantryAngle>{4 * i}</GantryAngle></Projection>" for i in range(VIEWS))
    path = save_text(folder / "g.xml", f"<RTKThreeDCircularGeometry>{body}</RTKThreeDCircularGeometry>")
    if cure:
        refused = call(path, *ON_DEVICE)
        assert refused.returncode == 2
        assert (
            f"Centred images have Offset = -25.2 -17.2; correct the header, or give geometry.{cure}"
            in refused.stderr
        )
    assert error_of(run(path, *ON_DEVICE, *(settings(**{f"geometry__{cure}": 0}) if cure else []))) < CLOSE


@pytest.mark.slow
def test_a_measured_nikon_rod_matches_the_vendors_section(shared, folder, figure):
    """The rod is symmetric about the axis, so its one view stands for all, and a few views are enough."""
    rod = shared / "formats" / "nikon-necked-rod"
    if not rod.is_dir():
        pytest.skip("the rod is not among the outside test data")
    (path,) = rod.glob("*.xtekct")
    tifffile.imwrite(folder / "view", tifffile.imread(rod / f"{path.stem}_0001.tif"))
    for number in range(1, 3143):
        (folder / f"{path.stem}_{number:04}.tif").symlink_to("view")
    (folder / path.name).write_bytes(path.read_bytes())
    options = settings(projections__bin=4, projections__every=32, volume__size=[220, 220, 500])
    result = run(folder / path.name, *ON_DEVICE, *options)
    geometry = result.report["geometry"]
    assert geometry["axis_offset_px"] == pytest.approx(12.8, abs=0.5)
    assert geometry["axis_tilt_deg"] == pytest.approx(-0.11, abs=0.03)

    grid = result.report["volume"]
    rings = np.int64(radii_of(positions_of(grid | {"size": [220, 220, 1]})) / grid["voxel_mm"][0]).ravel()
    section = np.array([np.bincount(rings, one.ravel()) for one in result.volume]) / np.bincount(rings)
    theirs = tifffile.imread(rod / "vendor-half-section.tif")
    theirs = theirs[120:1880, :400].reshape(440, 4, 100, 4).mean(axis=(1, 3))
    assert figure(np.corrcoef(section[30:470, :100].ravel(), theirs.ravel())[0, 1]) > 0.98
