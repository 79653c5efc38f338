"""Reads a report back with the standard library's HTML parser, and a PNG decoder of its own."""

import base64
import struct
import zlib
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

import numpy as np


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            if isinstance(child, Element):
                yield from child.walk()

    def all(self, tag, kind=None):
        found = [element for element in self.walk() if element.tag == tag]
        return [element for element in found if kind in (None, element.attributes.get("class"))]

    def by_id(self, name):
        return next((element for element in self.walk() if element.attributes.get("id") == name), None)

    def number(self, name):
        return float(self.attributes[name])

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    @property
    def facts(self):
        return {cells[0].text: cells[1].text for row in self.all("tr") if (cells := row.all("td"))}


class TreeBuilder(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, tag, attributes):
        element = Element(tag, dict(attributes))
        self.open[-1].children.append(element)
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def read_page(path):
    """Also checks that it is UTF-8, well nested, and in need of nothing outside it."""
    builder = TreeBuilder()
    builder.feed(Path(path).read_text(encoding="utf-8"))
    (page,) = builder.open
    for element in page.walk():
        assert element.tag not in ("script", "link", "iframe", "object", "img", "a")
        for name, value in element.attributes.items():
            assert not name.startswith("on") and name != "src"
            assert value.startswith("data:") if name == "href" else "nan" not in value and "inf" not in value
    assert "url(" not in page.all("style")[0].text
    return page


def decode_grey_png(data):
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    chunks, place = {}, 8
    while place < len(data):
        (length,) = struct.unpack_from(">I", data, place)
        body = data[place + 4 : place + 8 + length]
        assert struct.unpack_from(">I", data, place + 8 + length) == (zlib.crc32(body),)
        chunks[body[:4]] = chunks.get(body[:4], b"") + body[4:]
        place += length + 12
    columns, rows, *kind = struct.unpack(">IIBBBBB", chunks[b"IHDR"])
    assert kind == [8, 0, 0, 0, 0] and b"IEND" in chunks
    lines = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(rows, columns + 1)
    pixels = lines[:, 1:].copy()
    for row, method in enumerate(lines[:, 0]):
        assert method in (0, 2), "only the filters None and Up are decoded here"
        if method == 2 and row:
            pixels[row] += pixels[row - 1]
    return pixels


class Figure:
    """A picture as a reader sees it: its pixels, and what its ticks and its scale bar say."""

    def __init__(self, page, name):
        self.element = page.by_id(name)
        (image,) = self.element.all("image")
        self.left, self.top, self.width, self.height = map(image.number, ("x", "y", "width", "height"))
        self.pixels = decode_grey_png(base64.b64decode(image.attributes["href"].split(",")[1], validate=True))
        (key,) = self.element.all("g", "window")
        self.window = key.number("data-low"), key.number("data-high")
        self.unit = key.all("text")[0].text
        self.labels = [text.text for text in self.element.all("text")]

    def greys_of(self, values):
        low, high = self.window
        return np.clip((np.float64(values) - low) / (high - low), 0, 1) * 255

    def shows(self, values):
        """`values` are indexed as displayed, from the top left."""
        return self.pixels.shape == values.shape and np.abs(self.pixels - self.greys_of(values)).max() < 0.51

    def values_along(self, axis, places):
        """Converts positions in the drawing to axis values along x or y, by the ticks."""
        ticks = self.element.all("text", f"tick-{axis}")
        baseline = 4 if axis == "y" else 0
        line = np.polyfit([t.number(axis) - baseline for t in ticks], [float(t.text) for t in ticks], 1)
        return np.polyval(line, places)

    def pixel_centres(self):
        rows, columns = self.pixels.shape
        return (
            self.values_along("x", self.left + (np.arange(columns) + 0.5) * self.width / columns),
            self.values_along("y", self.top + (np.arange(rows) + 0.5) * self.height / rows),
        )

    def size_mm(self):
        """As measured with the scale bar."""
        siblings = [child for child in self.element.all("svg")[0].children if isinstance(child, Element)]
        (bar,) = self.element.all("rect", "scale")
        length, unit = siblings[siblings.index(bar) + 1].text.split()
        mm_per_unit = float(length) * {"mm": 1, "µm": 1e-3}[unit] / bar.number("width")
        return self.width * mm_per_unit, self.height * mm_per_unit
