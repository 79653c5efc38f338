"""Reads and alters NAME.resume by its documented layout."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

MARK = b"fdkrecon resume\n"
SLOT_BYTES = 128
ENTRY, COMMIT_RECORD = 1, 2
SECONDS_OFFSET = 80


@dataclass
class Journal:
    path: Path
    data: bytearray
    checksum: int
    slice_count: int
    table_offset: int

    def slot(self, index):
        start = self.table_offset + index * SLOT_BYTES
        return memoryview(self.data)[start : start + SLOT_BYTES]

    def holds(self, index, kind):
        slot = self.slot(index)
        return len(slot) == SLOT_BYTES and struct.unpack_from("<II", slot) == (
            zlib.crc32(slot[4:], self.checksum),
            kind,
        )

    @property
    def entries(self):
        return [index for index in range(self.slice_count) if self.holds(index, ENTRY)]

    @property
    def slices(self):
        spans = [struct.unpack_from("<4i", self.slot(index), 8) for index in self.entries]
        return sorted(z for a, m, b, n in spans for z in (*range(a, a + m), *range(b, b + n)))

    def change(self, index, layout, offset, *values):
        slot = self.slot(index)
        struct.pack_into(layout, slot, offset, *values)
        struct.pack_into("<I", slot, 0, zlib.crc32(slot[4:], self.checksum))
        self.path.write_bytes(self.data)

    def replace_in_manifest(self, old, new):
        """The texts have the same length. The entries stay valid, but not the attachments."""
        entries, end = self.entries, 32 + struct.unpack_from("<I", self.data, 28)[0]
        start = self.data.index(old, 32, end)
        self.data[start : start + len(old)] = new
        self.checksum = zlib.crc32(self.data[24:end])
        struct.pack_into("<I", self.data, 20, self.checksum)
        for index in entries:
            self.change(index, "", 0)


def path_of(output):
    return Path(f"{Path(output)}.resume")


def read_journal(output):
    """None unless a journal with a valid header exists."""
    try:
        data = bytearray(path_of(output).read_bytes())
    except FileNotFoundError:
        return None
    if len(data) < 32 or data[:16] != MARK:
        return None
    version, checksum, slice_count, length = struct.unpack_from("<4I", data, 16)
    if version != 1 or zlib.crc32(data[24 : 32 + length]) != checksum:
        return None
    return Journal(path_of(output), data, checksum, slice_count, -(-(32 + length) // 4096) * 4096)


def finished_slices(output):
    journal = read_journal(output)
    return journal.slices if journal else []
