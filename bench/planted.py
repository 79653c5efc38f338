"""The mishaps that bench/mishaps.py plants on a faultless scan, each at a random strength."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from auto_corrections import Array
from numpy.random import Generator
from varied_scans import ALIGNMENT, Scan


@dataclass
class Planted:
    detail: str
    faulty: Scan
    cured: Scan | None  # what remains of the data, rightly described; None if only a refusal is right


Mishap = Callable[[Scan, Generator], Planted | None]  # None if it cannot befall this scan


def holds_counts(scan: Scan) -> bool:
    return "values" not in scan.projections


def remainder(scan: Scan, kept: Array) -> Scan | None:
    rest = scan.only(kept)
    return rest if rest.has_every_direction() else None


def cut_short(scan: Scan, share: float) -> Planted:
    """A stated range is spread over the views that are left. Steps, lists and poses stay right."""
    views = np.arange(min(round(share * len(scan.images)), len(scan.images) - 1))
    faulty = scan.only(views)
    if scan.stated_as == "range" and isinstance(scan.stated_geometry()["angles_deg"], dict):
        first = scan.angles_deg[0]
        faulty.angles_deg = first + (faulty.angles_deg - first) * len(scan.images) / len(views)
    return Planted(f"{len(views)} projections left", faulty, remainder(scan, views))


def aborted(scan: Scan, random: Generator) -> Planted:
    return cut_short(scan, random.uniform(0.2, 0.8))


def last_files_lost(scan: Scan, random: Generator) -> Planted:
    return cut_short(scan, random.uniform(0.8, 0.98))


def wrong_range(scan: Scan, random: Generator) -> Planted:
    true_deg = abs(np.diff(scan.angles_deg).mean()) * len(scan.images)
    usual = [degrees / true_deg for degrees in (180, 200, 360) if abs(degrees / true_deg - 1) > 0.03]
    factor = random.choice([random.choice(usual), 1 + random.choice([-1, 1]) * random.uniform(0.02, 0.25)])
    angles_deg = scan.angles_deg[0] + factor * (scan.angles_deg - scan.angles_deg[0])
    return Planted(
        f"{true_deg:.0f} stated as {factor * true_deg:.0f}", replace(scan, angles_deg=angles_deg), scan
    )


def repeated_end(scan: Scan, random: Generator) -> Planted | None:
    views = len(scan.images)
    if not np.allclose(abs(np.diff(scan.angles_deg)), 360 / views) or scan.stated_as != "range":
        return None
    closing = scan.expose(scan.poses()[:1], True) if scan.expose else scan.images[:1]
    angles_deg = scan.angles_deg[0] + np.diff(scan.angles_deg)[0] * views / (views + 1) * np.arange(views + 1)
    return Planted(
        "", replace(scan, images=np.concatenate([scan.images, closing]), angles_deg=angles_deg), scan
    )


def stuck_stage(scan: Scan, random: Generator) -> Planted:
    """Simulated views keep their own noise, unlike those of a frozen detector."""
    views = np.arange(len(scan.images))
    last = int(random.choice([0, *random.uniform(0.2, 0.92, 6)]) * len(views))
    shown = np.minimum(views, last)
    images = scan.expose(scan.poses()[shown], True) if scan.expose else scan.images[shown]
    return Planted(f"from projection {last}", replace(scan, images=images), remainder(scan, views <= last))


def some_views(scan: Scan, random: Generator, may_scatter: bool) -> Array:
    """Marks from one view to a third of them, never the first."""
    views = len(scan.images)
    count = int((views / 3) ** random.uniform(0 if may_scatter else 0.4, 1))
    first = random.choice([views - count, *random.integers(1, views - count, 3)])
    if may_scatter and random.random() < 0.5:
        return np.isin(np.arange(views), 1 + random.permutation(views - 1)[:count])
    return np.isin(np.arange(views), first + np.arange(count))


def with_bad_views(scan: Scan, is_bad: Array, content: Array, how: str = "") -> Planted:
    images = scan.images.copy()
    images[is_bad] = content
    bad = np.flatnonzero(is_bad)
    detail = f"{len(bad)} projections {how}between {bad[0]} and {bad[-1]}"
    return Planted(detail, replace(scan, images=images), remainder(scan, ~is_bad))


def frozen_detector(scan: Scan, random: Generator) -> Planted:
    is_bad = some_views(scan, random, False)
    return with_bad_views(scan, is_bad, scan.images[is_bad.argmax() - 1])


def black_views(scan: Scan, random: Generator) -> Planted:
    is_bad = some_views(scan, random, True)
    noise = random.choice([0, 3]) * holds_counts(scan) * random.random(scan.images[is_bad].shape)
    return with_bad_views(scan, is_bad, scan.black + noise)


def garbled_views(scan: Scan, random: Generator) -> Planted:
    is_bad = some_views(scan, random, True)
    images = scan.images[is_bad]
    _, rows, columns = images.shape
    contents = {
        "of noise": scan.black + (scan.air - scan.black) * random.random(images.shape),
        "wrapped": np.roll(images, random.integers(columns // 8, columns // 2), 2),
        "half written": np.where(np.arange(rows)[:, None] < rows // 2, images, scan.black),
        "of air": np.full(images.shape, scan.air),
    }
    how = random.choice(list(contents))
    return with_bad_views(scan, is_bad, contents[how], f"{how} ")


def dying_line(scan: Scan, random: Generator) -> Planted:
    views, rows, _ = scan.images.shape
    axis = 1 if rows >= 16 and random.random() < 0.25 else 2
    width, first_view = random.choice([1, 1, 2, 3]), int(random.uniform(0.15, 0.9) * views)
    first = int(random.uniform(0.2, 0.75) * scan.images.shape[axis])
    level = scan.black
    if holds_counts(scan) and random.random() < 0.3:
        level = np.iinfo(scan.images.dtype).max
    faulty, filled = scan.images.copy(), scan.images.copy()
    faulty.swapaxes(axis, 2)[first_view:, :, first : first + width] = level
    # The best repair is not known under a gain pattern, so the cure interpolates the transmission.
    flats = scan.projections.get("flats")
    gain = np.maximum(flats.mean(0), 1) if isinstance(flats, np.ndarray) else np.ones(scan.images.shape[1:])
    light, gain = (scan.images / gain).swapaxes(axis, 2)[first_view:], gain.swapaxes(axis - 1, 1)
    for line in range(first, first + width):
        share = (line - first + 1) / (width + 1)
        between = (1 - share) * light[..., first - 1] + share * light[..., first + width]
        filled.swapaxes(axis, 2)[first_view:, :, line] = between * gain[:, line]
    detail = f"{width} from {('row', 'column')[axis - 1]} {first} read {level:g} from projection {first_view}"
    return Planted(detail, replace(scan, images=faulty), replace(scan, images=filled))


def two_samples(scan: Scan, random: Generator) -> Planted | None:
    """Two whole scans, in two series or one stack. A measured scan is followed by itself, upside down."""
    if scan.stated_as == "poses" or isinstance(scan.stated_geometry()["angles_deg"], list):
        return None
    views, other = len(scan.images), scan.expose(scan.poses(), False) if scan.expose else scan.images[:, ::-1]
    step_deg = np.diff(scan.angles_deg)[0] / (2 if scan.stated_as == "range" else 1)
    faulty = replace(
        scan,
        images=np.concatenate([scan.images, other]),
        angles_deg=scan.angles_deg[0] + step_deg * np.arange(2 * views),
        second_series=random.choice([0, views]),
    )
    return Planted("two series of files" if faulty.second_series else "one stack", faulty, scan)


def without_flat_images(scan: Scan) -> Scan:
    is_images = isinstance(scan.projections.get("flats"), np.ndarray)
    return replace(scan, projections={**scan.projections, "flats": scan.air}) if is_images else scan


def sinograms(scan: Scan, random: Generator) -> Planted | None:
    views, rows, _ = scan.images.shape
    if rows < 8 or scan.stated_as == "poses":
        return None
    angles_deg = scan.angles_deg[0] + np.diff(scan.angles_deg).mean() * views / rows * np.arange(rows)
    cured = without_flat_images(scan)
    return Planted("", replace(cured, images=scan.images.swapaxes(0, 1), angles_deg=angles_deg), cured)


def wrong_order(scan: Scan, random: Generator) -> Planted:
    views = np.arange(len(scan.images))
    orders = {
        "reversed": views[::-1],
        "alphabetical": np.argsort(views.astype(str)),
        "even ones first": np.argsort(views % 2, kind="stable"),
    }
    how = random.choice(["reversed", *orders])
    faulty = replace(scan, images=scan.images[orders[how]])
    if how == "reversed":  # Only poses tell the order from the direction, which merely turns the volume.
        faulty = replace(scan, angles_deg=scan.angles_deg[::-1], stated_as="poses")
    return Planted(how, faulty, scan)


def wrong_direction(scan: Scan, random: Generator) -> Planted:
    return Planted("typed", replace(scan, angles_deg=-scan.angles_deg, typed=ALIGNMENT), scan)


def wrong_offset_sign(scan: Scan, random: Generator) -> Planted | None:
    offset_px = scan.geometry.get("axis_offset_px", 0)
    if abs(offset_px) < 0.15 * scan.images.shape[2]:
        return None
    return Planted("", replace(scan, geometry={**scan.geometry, "axis_offset_px": -offset_px}), scan)


def turned_images(scan: Scan, random: Generator) -> Planted | None:
    if scan.images.shape[1] < 16:
        return None
    turns, cured = random.choice([1, 3]), without_flat_images(scan)
    return Planted(f"by {90 * turns}", replace(cured, images=np.rot90(scan.images, turns, (1, 2))), cured)


def wrong_byte_order(scan: Scan, random: Generator) -> Planted | None:
    if scan.images.dtype != np.uint16:
        return None
    cured = without_flat_images(scan)
    projections = {**cured.projections, "raw": {"size": scan.images.shape[:0:-1]}}
    return Planted("", replace(cured, images=scan.images.byteswap(), projections=projections), cured)


def logged_values(scan: Scan, random: Generator) -> Planted:
    integrals = scan.images
    if scan.projections.get("values") != "attenuation":
        light = (scan.images.astype(np.float32) - scan.black) / np.float32(scan.air - scan.black)
        integrals = -np.log(np.maximum(light, 1e-5, dtype=np.float32))
    if random.random() < 0.3:  # The scale of the integers is lost, so nothing can restore the values.
        scaled = (np.maximum(integrals, 0) / integrals.max() * 60000).astype(np.uint16)
        return Planted("as integers", replace(scan, images=scaled, projections={}), None)
    faulty = replace(scan, images=integrals, projections={})
    return Planted("as floats", faulty, replace(faulty, projections={"values": "attenuation"}))


def inverted_values(scan: Scan, random: Generator) -> Planted | None:
    if not holds_counts(scan):
        return None
    projections = without_flat_images(scan).projections if random.random() < 0.3 else {}
    cured = replace(scan, projections=projections)
    return Planted("with a level" if projections else "", replace(cured, images=~scan.images), cured)


def displaced(scan: Scan, detail: str, path_px: Array) -> Planted:
    """Moves the sample about its mean position. The cure is the true shift of each image.

    Measured images are shifted instead, by the nearest whole pixels.
    """
    poses, path_px = scan.poses(), (path_px - path_px.mean(0)) * [1, 1, scan.images.shape[1] >= 8]
    shifts_px = (poses[:, 2:] @ path_px[:, :, None])[..., 0] / scan.geometry["pixel_mm"]
    if scan.expose:
        poses[:, :2] -= path_px[:, None] * scan.volume["voxel_mm"][0]
        images = scan.expose(poses, True)
    else:
        shifts_px, images = np.rint(shifts_px).astype(int), scan.images.copy()
        rows, columns = (np.arange(size) for size in images.shape[1:])
        for image, (right, down) in zip(images, shifts_px, strict=True):
            image[:] = image.take(rows - down, 0, mode="clip").take(columns - right, 1, mode="clip")
    faulty = replace(scan, images=images)
    return Planted(detail, faulty, replace(faulty, shifts_px=shifts_px, stated_as="poses"))


def creep(scan: Scan, random: Generator) -> Planted:
    time, direction = np.linspace(0, 1, len(scan.images)), random.normal(size=3)
    courses = {"steady": time, "settling": 1 - np.exp(-4 * time), "slip": time > random.uniform(0.2, 0.8)}
    how, total_px = (
        random.choice(["steady", *courses]),
        direction / np.linalg.norm(direction) * random.uniform(1, 6),
    )
    return displaced(scan, f"{how}, by {total_px.round(1)} px", np.outer(courses[how], total_px))


def jitter(scan: Scan, random: Generator) -> Planted:
    sigma_px = random.uniform(0.3, 1.5)
    return displaced(scan, f"{sigma_px:.1f} px", random.normal(0, sigma_px, (len(scan.images), 3)))


def saturation(scan: Scan, random: Generator) -> Planted | None:
    """So much more light that air, and the thin parts of the sample, are clipped. No flat field is given."""
    if not holds_counts(scan):
        return None
    top, factor = np.iinfo(scan.images.dtype).max, random.uniform(1.1, 2.5)
    images = np.minimum(scan.images * (factor * top / scan.air), top).astype(scan.images.dtype)
    return Planted(f"air at {factor:.1f} times the limit", replace(scan, images=images, projections={}), None)


def no_air(scan: Scan, random: Generator) -> Planted | None:
    """The flat field is missing from a scan of a sample that fills the detector."""
    if not holds_counts(scan) or np.median(scan.images, 0).max() > 0.93 * scan.air:
        return None
    return Planted("", replace(scan, projections={}), None)


MISHAPS: dict[str, Mishap] = {
    "Aborted scan": aborted,
    "Last files lost": last_files_lost,
    "Wrong angular range": wrong_range,
    "Repeated end": repeated_end,
    "Stuck stage": stuck_stage,
    "Frozen detector": frozen_detector,
    "Black projections": black_views,
    "Garbled projections": garbled_views,
    "Column or row that dies": dying_line,
    "Two samples": two_samples,
    "Sinograms": sinograms,
    "Wrong order": wrong_order,
    "Wrong direction": wrong_direction,
    "Wrong sign of the offset": wrong_offset_sign,
    "Images on their side": turned_images,
    "Wrong byte order": wrong_byte_order,
    "Logged values": logged_values,
    "Inverted values": inverted_values,
    "Creep": creep,
    "Jitter": jitter,
    "Saturation": saturation,
    "No air, no flat field": no_air,
}
# Few scans can have these, so they are drawn more often on those that can.
RARE = (wrong_offset_sign, no_air)
