"""Writes stacks (page, row, column) in the formats that tifffile does not."""

import struct
import zlib

import numpy as np

# For tests of the files alone, where the content does not matter.
IMAGES = np.random.default_rng(0).integers(0, 65536, (3, 40, 50), np.uint16)
ELEMENT_TYPES = {
    "uint16": "USHORT",
    "int16": "SHORT",
    "uint32": "UINT",
    "float32": "FLOAT",
    "float64": "DOUBLE",
}


def save_pfm(path, image):
    rows, columns = image.shape
    path.write_bytes(f"Pf\n{columns} {rows}\n-1.0\n".encode() + image[::-1].astype("<f4").tobytes())


def save_metaimage(path, images, compressed=False, **keys):
    data = zlib.compress(images.tobytes(), 1) if compressed else images.tobytes()
    data_path = path.with_suffix(".zraw" if compressed else ".raw") if path.suffix == ".mhd" else None
    keys = {
        "ObjectType": "Image",
        "NDims": images.ndim,
        "BinaryDataByteOrderMSB": images.dtype.byteorder == ">",
        "CompressedData": compressed,
        "DimSize": " ".join(map(str, images.shape[::-1])),
        "ElementType": "MET_" + ELEMENT_TYPES[images.dtype.name],
        **keys,
        "ElementDataFile": data_path.name if data_path else "LOCAL",
    }
    header = "".join(f"{key} = {value}\n" for key, value in keys.items()).encode()
    path.write_bytes(header if data_path else header + data)
    if data_path:
        data_path.write_bytes(data)


def save_png(path, image, claimed_shape=None):
    rows, columns = claimed_shape or image.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", columns, rows, 16, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in image)),
        b"IEND",
    ]
    framed = [
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    ]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def save_repeated_tiff(path, image, pages, compressed):
    """Every page shows the same pixels. tifffile would take many seconds over so many directories."""
    rows, columns = image.shape
    data = image.astype("<u2").tobytes()
    data = zlib.compress(data) if compressed else data
    padded = data + b"\0" * (len(data) % 2)
    tags = {
        256: columns,
        257: rows,
        258: 16,
        259: 8 if compressed else 1,
        262: 1,
        273: 8,
        278: rows,
        279: len(data),
    }
    entries = struct.pack("<H", len(tags)) + b"".join(
        struct.pack("<HHII", t, 4, 1, v) for t, v in tags.items()
    )
    links = [*(8 + len(padded) + (len(entries) + 4) * np.arange(pages)), 0]
    path.write_bytes(
        b"II*\0"
        + struct.pack("<I", links[0])
        + padded
        + b"".join(entries + struct.pack("<I", link) for link in links[1:])
    )
