"""Many small scans, no two alike."""

import program
from small_scan import GEOMETRY, INTEGRALS, VOLUME


def make_scans(folder, count):
    configs = []
    for number in range(count):
        place = folder / f"scan {number}"
        place.mkdir()
        images = INTEGRALS * (1 + number / 8)
        configs.append(
            program.write_scan(place, images, GEOMETRY, volume=VOLUME, output={"path": "volume.tif"})
        )
    return configs


def volume_of(config):
    return program.read_stack(config.parent / "volume.tif")


def statuses_of(report):
    return [scan["status"] for scan in report["scans"]]
