"""tifffile reads the volume back, with its order and its voxel size."""

import numpy as np
import pytest
import tifffile
from phantoms import attenuation_at, blobs, poses_of, positions_of, project, relative_rms, scanner
from program import reconstruct, report_of
from volume_files import VOLUME, write_volume


def voxel_mm_of(file):
    tags = file.pages[0].tags
    assert tags["ResolutionUnit"].value == tifffile.RESUNIT.CENTIMETER
    assert file.imagej_metadata["unit"] == "um"
    across = [10 * tags[name].value[1] / tags[name].value[0] for name in ("XResolution", "YResolution")]
    return [*across, file.imagej_metadata["spacing"] / 1000]


def test_single_tiff(folder):
    with tifffile.TiffFile(write_volume(folder, "volume.tif")) as file:
        assert voxel_mm_of(file) == pytest.approx(VOLUME["voxel_mm"], rel=1e-9)
        assert file.series[0].axes == "ZYX"
        volume = file.asarray()
        np.testing.assert_array_equal([page.asarray() for page in file.pages], volume)
    assert volume.dtype == np.float32
    assert volume.shape == (12, 22, 31)
    assert relative_rms(volume, 4 * attenuation_at(blobs(13), positions_of(VOLUME))) < 0.08


@pytest.mark.parametrize(
    ("unit", "tag_unit", "pixels", "spacing"),
    [("cm", "CENTIMETER", 40, 0.04), ("um", "CENTIMETER", 40, 400), ("um", "NONE", 0.004, 400)],
)
def test_the_voxel_is_read_in_any_pairing_of_units(unit, tag_unit, pixels, spacing, folder):
    description = f"ImageJ=1.11a\nimages=2\nslices=2\nunit={unit}\nspacing={spacing}\n"
    options = {"resolution": (pixels, 2 * pixels), "resolutionunit": tag_unit, "description": description}
    tifffile.imwrite(folder / "v.tif", np.ones((2, 5, 6), np.float32), metadata=None, **options)
    assert report_of("info", folder / "v.tif")["spacing_mm"] == [0.25, 0.125, 0.4]


def test_folder_holds_the_same_slices(folder):
    paths = sorted(write_volume(folder, "slices/").iterdir())
    assert [path.name for path in paths] == [f"slice_{index:05}.tif" for index in range(12)]
    for path, wanted in zip(paths, tifffile.imread(write_volume(folder, "volume.tif")), strict=True):
        with tifffile.TiffFile(path) as file:
            assert voxel_mm_of(file) == pytest.approx(VOLUME["voxel_mm"], rel=1e-9)
            np.testing.assert_array_equal(file.asarray(), wanted)


@pytest.mark.parametrize(("binning", "size"), [(1, [64, 64, 30]), (2, [32, 32, 14])])
def test_default_volume_is_the_field_of_view(binning, size):
    geometry = scanner(range(0, 360, 10), pixel_mm=1, row_offset_px=6)
    images = project(blobs(14), poses_of(geometry), 64, 30)
    found = reconstruct(images, geometry, projections={"bin": binning}).report["volume"]
    assert found["size"] == size
    assert found["voxel_mm"] == [0.5 * binning] * 3
    assert found["center_mm"] == [0, 0, 3]
