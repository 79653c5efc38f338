"""What the README and docs/ show: blocks, words in backquotes, links and headings."""

import re
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Example:
    place: str
    language: str  # "inline" for backquotes
    text: str


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text()
        self.prose = FENCE.sub(lambda block: "\n" * block[0].count("\n"), self.text)

    def place_of(self, match):
        line = match.string.count("\n", 0, match.start()) + 1
        return f"{self.path.name}:{line}"

    def examples(self):
        for block in FENCE.finditer(self.text):
            yield Example(self.place_of(block), block[1], block[2].rstrip())
        for span in re.finditer(r"`([^`]+)`", self.prose):
            yield Example(self.place_of(span), "inline", " ".join(span[1].split()))
        for indented in re.finditer(r"(?<=\n\n) {4,}(\S.*)", self.prose):
            yield Example(self.place_of(indented), "", indented[1])

    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    def links(self):
        """Each file of the project that is linked or shown, with its anchor."""
        without_code = re.sub(r"`[^`]+`", "", self.prose)
        for target in map("".join, re.findall(r'\]\(([^)]+)\)|src="([^"]+)"', without_code)):
            if not target.startswith("https://"):
                name, _, anchor = target.partition("#")
                yield (self.path.parent / name).resolve() if name else self.path, anchor


def commands_of(script):
    """A shell script's simple commands, without its comments and the words of its loops."""
    script = re.sub(r"(^| )#.*", "", script.replace("\\\n", " "), flags=re.MULTILINE)
    parts = (part.strip().removeprefix("do ") for part in re.split(r"\n|&&|;|\|", script))
    return [part for part in parts if part and not re.match(r"for \w+ in |(do|done)$", part)]


PAGES = [
    Page(path) for path in [SOURCE / "README.md", SOURCE / "CHANGELOG.md", *sorted(SOURCE.glob("docs/*.md"))]
]
EXAMPLES = [example for page in PAGES for example in page.examples()]
