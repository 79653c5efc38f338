"""The HTML report shows the voxels that were written, the right way round, and keeps all text as text."""

import os
import re
import subprocess

import numpy as np
import pytest
import tifffile
from phantoms import Ball, blobs, even_turn, matrices_of, poses_of, positions_of, project, scanner
from program import PATH, call, report_of, run, write_scan
from report_page import Figure, read_page
from small_scan import COLUMNS, GEOMETRY, INTEGRALS, ROWS, VIEWS

OBLONG = {"size": [31, 22, 12], "voxel_mm": [0.5, 0.75, 1.25], "center_mm": [2, -1, 1], "mask": False}
SMALL = {"size": [21, 21, 11], "voxel_mm": 1}


def run_and_read(folder, images=INTEGRALS, geometry=GEOMETRY, **sections):
    result = run(write_scan(folder, images, geometry, **{"volume": SMALL, **sections}))
    return result, read_page(folder / "volume.tif.report.html")


def values_of(result):
    if not (limits := result.report["encoding"]["range"]):
        return result.volume
    return limits[0] + result.volume / np.iinfo(result.volume.dtype).max * (limits[1] - limits[0])


def banners(page, kind):
    return [banner.text for banner in page.all("p", f"banner {kind}")]


def voxels_under(figure, volume):
    """The x and y indices of the voxels that a figure's ticks name for its pixels."""
    return [
        np.floor(
            (mm - volume["center_mm"][axis]) / volume["voxel_mm"][axis] + volume["size"][axis] / 2
        ).astype(int)
        for axis, mm in enumerate(figure.pixel_centres())
    ]


@pytest.mark.parametrize(
    "output",
    [{}, {"type": "uint16"}, {"type": "uint8", "water_per_mm": 0.05}, {"water_per_mm": 0.05}],
    ids=["float32", "uint16", "uint8-hounsfield", "float32-hounsfield"],
)
def test_slices_are_the_volumes(folder, output):
    result, page = run_and_read(folder, volume=OBLONG, output={"path": "volume.tif", **output})
    values, positions = values_of(result), positions_of(OBLONG)
    for name, cut in {"xy": np.s_[6, ::-1, :], "xz": np.s_[::-1, 11, :], "yz": np.s_[::-1, :, 15]}.items():
        figure = Figure(page, f"slice-{name}")
        across, up = ("xyz".index(letter) for letter in name)
        assert figure.shows(values[cut])
        assert np.ptp(figure.pixels) > 100
        assert [label for label in figure.labels if "(mm)" in label] == [f"{letter} (mm)" for letter in name]
        assert figure.pixel_centres()[0] == pytest.approx(positions[cut][0, :, across], abs=0.01)
        assert figure.pixel_centres()[1] == pytest.approx(positions[cut][:, 0, up], abs=0.01)
        extents_mm = np.multiply(OBLONG["size"], OBLONG["voxel_mm"])
        assert figure.size_mm() == pytest.approx(extents_mm[[across, up]], rel=1e-3)
        assert figure.unit == ("HU" if "water_per_mm" in output else "1/mm")
    assert not banners(page, "fail")


@pytest.mark.host_only
def test_pictures_do_not_depend_on_the_split(folder):
    pictures = []
    for compute in {}, {"devices": ["cpu", "cpu", "cpu"], "slabs": 6}:
        page = run_and_read(folder, volume={"size": [60, 60, 30], "voxel_mm": 0.4}, compute=compute)[1]
        pictures.append(page.all("figure"))
    assert len(pictures[0]) == 12
    assert pictures[0] == pictures[1]


def test_large_slices_are_thinned_but_crops_are_not(folder):
    geometry = scanner(even_turn(60), pixel_mm=0.5)
    images = project([Ball((8, -6, 0), 2, 0.05)], poses_of(geometry), 128, 4)
    result, page = run_and_read(folder, images, geometry, volume={"size": [700, 600, 1], "voxel_mm": 0.04})
    (values,) = result.volume
    whole = Figure(page, "slice-xy")
    xs, ys = (((np.arange(512) + 0.5) * size / 512).astype(int) for size in (700, 600))
    assert whole.shows(values[np.ix_(ys[::-1], xs)])
    assert whole.size_mm() == pytest.approx((28, 24), rel=1e-3)
    for name in "crop-edge", "crop-axis":
        crop = Figure(page, name)
        xs, ys = voxels_under(crop, result.report["volume"])
        assert set(np.diff(xs)) == {1} and set(np.diff(ys)) == {-1}
        assert crop.shows(values[np.ix_(ys, xs)])
    assert np.mean(Figure(page, "crop-axis").pixel_centres(), axis=1) == pytest.approx([0, 0], abs=0.04)
    middle = np.mean(Figure(page, "crop-edge").pixel_centres(), axis=1)
    assert np.linalg.norm(middle - (8, -6)) == pytest.approx(2, abs=0.5)


def test_edges_are_found_at_three_heights(folder):
    centres = {"crop-low-edge": (-7, 5, -4), "crop-edge": (6, 6, 0), "crop-high-edge": (2, -8, 4)}
    geometry = scanner(even_turn(60), pixel_mm=1)
    images = project([Ball(centre, 1.5, 0.05) for centre in centres.values()], poses_of(geometry), 64, 40)
    result, page = run_and_read(
        folder, images, geometry, volume={"size": [150, 150, 17], "voxel_mm": [0.2, 0.2, 1]}
    )
    for name, centre in centres.items():
        crop = Figure(page, name)
        xs, ys = voxels_under(crop, result.report["volume"])
        assert crop.shows(result.volume[8 + centre[2]][np.ix_(ys, xs)])
        assert np.linalg.norm(np.mean(crop.pixel_centres(), axis=1) - centre[:2]) < 2
        assert f"z = {centre[2]} mm" in crop.element.text


@pytest.mark.parametrize("slices", [5, 40], ids=["within the cones", "past the cones"])
def test_histogram_counts_the_unmasked_voxels(folder, slices):
    volume = {"size": [44, 44, slices], "voxel_mm": 1}
    result, page = run_and_read(folder, volume=volume)
    unmasked = result.volume[result.volume != 0]
    assert 1000 < unmasked.size < 0.6 * result.volume.size
    histogram = page.by_id("histogram")
    assert f"{unmasked.size} unmasked voxels" in histogram.text
    ticks = histogram.all("text", "tick-y")
    decades = np.polyfit(
        [tick.number("y") - 4 for tick in ticks], [np.log10(float(t.text)) for t in ticks], 1
    )
    tops = np.float64(re.findall(r"V([\d.]+)H", histogram.all("path", "bins")[0].attributes["d"]))
    wanted = np.histogram(np.float64(unmasked), len(tops))[0]
    assert np.round(10 ** np.polyval(decades, tops) - 0.05) == pytest.approx(wanted, rel=0.01)


def test_slices_cross_inside_the_mask(folder):
    volume = {"size": [30, 20, 30], "voxel_mm": 1, "center_mm": [20, 0, 15]}
    result, page = run_and_read(folder, volume=volume)
    assert not result.volume[15].any() and not result.volume[:, :, 15].any()
    for name in "slice-xy", "slice-xz", "slice-yz":
        assert np.ptp(Figure(page, name).pixels) > 0


@pytest.mark.parametrize("has_poses", [False, True])
def test_axis_is_drawn_on_the_projection(folder, has_poses):
    geometry = scanner(even_turn(VIEWS), pixel_mm=[1.4, 1.2], axis_offset_px=4.5, axis_tilt_deg=3)
    poses = poses_of(geometry)
    images = project(blobs(12), poses, COLUMNS, ROWS)
    page = run_and_read(
        folder, images, {"vectors": poses} if has_poses else geometry, projections={"crop": [3, 2, 0, 0]}
    )[1]
    figure = Figure(page, "projection")
    assert figure.shows(images[0, 2:, 3:])
    assert figure.size_mm() == pytest.approx((1.4 * (COLUMNS - 3), 1.2 * (ROWS - 2)), rel=1e-3)
    (line,) = figure.element.all("line")
    columns = figure.values_along("x", [line.number("x1"), line.number("x2")])
    rows = figure.values_along("y", [line.number("y1"), line.number("y2")])
    assert min(rows) < 0 and max(rows) > ROWS
    for z_mm in -8, 8:
        column, row, depth = matrices_of(poses, COLUMNS, ROWS)[0] @ (0, 0, z_mm, 1)
        drawn = np.polyval(np.polyfit(rows, columns, 1), row / depth - 2)
        assert drawn == pytest.approx(column / depth - 3, abs=0.05)


def test_wide_projection_is_averaged(folder):
    geometry = scanner(even_turn(8), pixel_mm=0.06)
    images = project(blobs(12), poses_of(geometry), 1024, 300)
    images[0, ::7, ::3] += 0.2
    page = run_and_read(folder, images, geometry, volume={"size": [4, 4, 1], "voxel_mm": 1})[1]
    assert Figure(page, "projection").shows(images[0].reshape(300, 512, 2).mean(axis=2))


def test_findings_are_told(folder):
    geometry = scanner(even_turn(90), pixel_mm=1, axis_offset_px=2.25)
    flux = 1 - 0.1 * np.arange(90) / 89
    images = np.exp(-4 * project(blobs(11), poses_of(geometry), 64, 32)) * flux[:, None, None]
    result, page = run_and_read(
        folder,
        images,
        {**geometry, "axis_offset_px": "auto"},
        projections={"values": "transmission"},
        corrections={"flux": True},
    )
    assert page.facts["Centre of rotation"] == f'{result.report["geometry"]["axis_offset_px"]:g} px ("auto")'
    assert page.facts["Axis tilt"] == '0° ("auto")'
    assert page.facts["Flux"] == "a drift of 10% corrected"
    assert page.facts["Ring artefacts"] == "off"
    assert page.facts["Program"] == call("--version").stdout.strip()
    assert float(page.facts["Backproject"].split()[0]) == pytest.approx(
        result.report["seconds"]["backproject"], abs=0.006
    )
    assert "found geometry.axis_offset_px" in page.by_id("notes").text
    plot = page.by_id("flux")
    ticks = plot.all("text", "tick-y")
    percents = np.polyfit([tick.number("y") - 4 for tick in ticks], [float(tick.text) for tick in ticks], 1)
    heights = np.float64(re.findall(r" ([\d.]+)", plot.all("path", "series")[0].attributes["d"]))
    assert np.polyval(percents, heights) == pytest.approx(100 * flux, abs=0.1)


def test_warnings_come_first(folder):
    geometry = {**scanner(np.arange(VIEWS) * 4, pixel_mm=1.4), "axis_offset_px": "auto"}
    result, page = run_and_read(folder, 0 * INTEGRALS, geometry, accept="short-arc")
    assert len(result.report["warnings"]) >= 2
    shown = page.by_id("notes").text.lower()
    assert all(text.split(" [")[0].lower() in shown for text in result.report["warnings"])
    assert page.facts["Centre of rotation"] == '0 px ("auto", but not found)'
    names = [element.attributes.get("id") for element in page.walk()]
    assert names.index("notes") < names.index("slice-xy")


@pytest.mark.parametrize(("factor", "words"), [(0, "blank"), (-1, "inverted")])
def test_hopeless_volumes_are_called_so(folder, factor, words):
    (banner,) = banners(run_and_read(folder, factor * INTEGRALS)[1], "fail")
    assert words in banner


@pytest.mark.parametrize(
    ("size", "names"),
    [([1, 1, 1], ["xy"]), ([9, 7, 1], ["xy"]), ([9, 1, 7], ["xy", "xz"]), ([1, 1, 9], ["xy"])],
)
def test_thin_volumes(folder, size, names):
    result, page = run_and_read(folder, volume={"size": size, "voxel_mm": 1})
    assert [name for name in ("xy", "xz", "yz") if page.by_id(f"slice-{name}")] == names
    assert Figure(page, "slice-xy").shows(result.volume[size[2] // 2, ::-1])
    assert not banners(page, "fail")


@pytest.mark.host_only
@pytest.mark.parametrize(
    ("name", "shown"),
    [(b"<script>a&amp;b\"c'd%s<!--", None), ("größe 試料".encode(), None), (b"caf\xe9\xc3", "caf??")],
    ids=["markup", "unicode", "bytes"],
)
def test_names_stay_text(folder, name, shown):
    shown, name = shown or name.decode(), os.fsdecode(name)
    home = folder / name
    home.mkdir()
    # A negative's warning names its file.
    config = write_scan(home, INTEGRALS, GEOMETRY, volume=SMALL)
    tifffile.imwrite(home / "scan.tif", np.float32(INTEGRALS), photometric="miniswhite")
    subprocess.run([PATH, config, "--set", f"output.path={home}/{name}.tif"], capture_output=True, check=True)
    (path,) = home.glob("*.report.html")
    page = read_page(path)
    assert page.all("title")[0].text == page.all("h1")[0].text == f"{shown}.tif"
    assert page.facts["First file"] == f"{folder}/{shown}/scan.tif"
    assert f"{folder}/{shown}/scan.tif is tagged" in banners(page, "warning")[0]


@pytest.mark.host_only
@pytest.mark.parametrize("path", ["volume.tif", "slices/"])
def test_report_goes_with_its_result(folder, path):
    config = write_scan(folder, INTEGRALS, GEOMETRY, volume=SMALL, output={"path": path})
    report = folder / f"{path.rstrip('/')}.report.html"
    report_of(config)
    first = report.read_bytes()
    assert read_page(report).facts["Size"] == "21 x 21 x 11 voxels"
    assert call(config, "--set", "volume.size=[5,5,5]").returncode == 2
    assert report.read_bytes() == first
    report_of(config, "--overwrite", "--set", "volume.size=[5,5,5]")
    assert read_page(report).facts["Size"] == "5 x 5 x 5 voxels"
    report_of(config, "--overwrite", "--set", "output.report=false")
    assert not list(folder.glob("*.report.*"))


@pytest.mark.host_only
def test_trouble_with_the_report_is_a_warning(folder):
    (folder / "volume.tif.report.html").mkdir()
    result = run(write_scan(folder, INTEGRALS, GEOMETRY, volume=SMALL))
    assert "the report was not saved" in result.warnings
    assert result.volume.any()
    assert not list(folder.glob("*.partial"))
