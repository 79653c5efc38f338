"""Records a run's system calls with strace, and rebuilds what a power cut after any of them may leave.

A change is safe once a syncfs, or an fsync of its file or folder, that began after it has ended. Any other
may be lost, and a write may be torn between sectors. Changes to folders reach the disk in their order.
"""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

CALLS = (
    "openat,pwrite64,write,ftruncate,fallocate,fsync,fdatasync,syncfs,fstatfs,"
    "?mkdir,mkdirat,?rename,?renameat,renameat2,?unlink,unlinkat,?rmdir,?link,linkat"
)
SECTOR_BYTES = 512


@dataclass(eq=False)
class Node:
    first_name: str
    content: bytes | dict  # at the start
    names: dict = field(default_factory=dict)  # of a folder, as the run saw them


@dataclass
class Change:
    node: Node
    time: int
    names: dict | None = None  # a folder's entries, None for one that goes
    offset: int = 0
    data: bytes | None = None  # without, the file gets `offset` as its length
    safe_time: float = float("inf")


def can_trace():
    try:
        return subprocess.run(["strace", "-o/dev/null", "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def read_tree(path):
    if not path.is_dir():
        return Node(path.name, path.read_bytes())
    children = {child.name: read_tree(child) for child in path.iterdir()}
    return Node(path.name, children, dict(children))


def calls_in(log):
    """Each successful system call, with the lines on which it began and ended."""
    begun = {}
    for time, line in enumerate(log.splitlines()):
        thread, text = line.split(None, 1)
        if text.endswith("<unfinished ...>"):
            begun[thread] = time, text.removesuffix("<unfinished ...>")
            continue
        began = time
        if text.startswith("<... "):
            began, first_part = begun.pop(thread)
            text = first_part + text.split("resumed>", 1)[1]
        if call := re.fullmatch(r"(\w+)\((.*)\) += (\d+).*", text):
            yield began, time, call[1], call[2]


class Recording:
    def __init__(self, folder, command, *strace_options):
        self.folder = folder.resolve()
        self.root = read_tree(self.folder)
        self.changes = []
        log = self.folder.with_name("calls.txt")
        options = ["-f", "--seccomp-bpf", "-y", "-xx", "-s9999999", f"-etrace={CALLS}", f"-o{log}"]
        subprocess.run(
            ["strace", *options, *strace_options, *map(str, command)], check=True, capture_output=True
        )
        for call in calls_in(log.read_text()):
            self.take(*call)
        moments = {change.time for change in self.changes} | {change.safe_time for change in self.changes}
        self.moments = sorted(moments - {float("inf")})

    def find(self, path):
        node = self.root
        for name in path.relative_to(self.folder).parts:
            node = node.names.get(name)
        return node

    def link(self, time, paths):
        for parent in {path.parent for path in paths}:
            names = {path.name: node for path, node in paths.items() if path.parent == parent}
            self.find(parent).names.update(names)
            self.changes.append(Change(self.find(parent), time, names))

    def take(self, began, time, name, arguments):
        arguments = re.sub(r"AT_FDCWD(<.*?>)?", "", arguments)
        texts = [
            bytes.fromhex(text.replace("\\x", ""))
            for text in re.findall(r'["<]([\\x0-9a-f]+)[">]', arguments)
        ]
        path = Path(texts[0].decode()) if texts else Path()
        if name == "fstatfs" or not path.is_relative_to(self.folder):
            return
        node = self.find(path)
        if name in ("fsync", "fdatasync", "syncfs"):
            for change in self.changes:
                if (name == "syncfs" or change.node is node) and change.time < began:
                    change.safe_time = min(change.safe_time, time)
        elif name == "openat":
            if node is None:
                self.link(time, {path: Node(path.name, b"")})
            elif "O_TRUNC" in arguments:
                self.changes.append(Change(node, time))
        elif name in ("pwrite64", "ftruncate"):
            offset = int(arguments.rsplit(",", 1)[1])
            self.changes.append(Change(node, time, offset=offset, data=texts[1] if texts[1:] else None))
        elif name.startswith("mkdir"):
            self.link(time, {path: Node(path.name, {})})
        elif name.startswith("link"):
            self.link(time, {Path(texts[1].decode()): node})
        elif name.startswith("rename"):
            other = Path(texts[1].decode())
            self.link(time, {path: self.find(other) if "EXCHANGE" in arguments else None, other: node})
        else:
            assert name in ("unlink", "unlinkat", "rmdir"), f"{name} is not modelled"
            self.link(time, {path: None})

    def rebuild(self, folder, moment, survives, is_safe=lambda change: True):
        """Fills `folder` as after a power cut at that moment, and returns each node's path there.

        `survives` is asked about each change that is not safe, and for a write about each sector.
        """
        contents, paths, is_in_order = {}, {}, True

        def content_of(node):
            copy = dict if isinstance(node.content, dict) else bytearray
            return contents.setdefault(node, copy(node.content))

        for change in (change for change in self.changes if change.time <= moment):
            safe, content = change.safe_time <= moment and is_safe(change), content_of(change.node)
            if change.names is not None:
                is_in_order = is_in_order and (safe or survives(change))
                if safe or is_in_order:
                    content.update(change.names)
            elif change.data is None:
                if safe or survives(change):
                    content[:] = content[: change.offset].ljust(change.offset, b"\0")
            else:
                start, end = change.offset, change.offset + len(change.data)
                while start < end:
                    stop = end if safe else min(end, (start // SECTOR_BYTES + 1) * SECTOR_BYTES)
                    if safe or survives(change):
                        content += bytes(max(0, stop - len(content)))
                        content[start:stop] = change.data[start - change.offset : stop - change.offset]
                    start = stop

        def save(node, path):
            paths[node] = path
            if isinstance(node.content, bytes):
                path.write_bytes(content_of(node))
                return
            path.mkdir(exist_ok=True)
            for name, child in content_of(node).items():
                if child:
                    save(child, path / name)

        save(self.root, folder)
        return paths
