"""Draws the benchmark's times as an SVG bar chart."""

from html import escape

WIDTH, LABEL_WIDTH, LONGEST_BAR, ROW_HEIGHT = 640, 150, 400, 22
OUR_COLOUR, PEER_COLOUR = "#1769aa", "#a3abb3"


def draw(title: str, groups: dict[str, dict[str, float]]) -> str:
    """Each group of bars has its own scale. Its first bar is fdkrecon's, and is highlighted."""
    parts, y = [f'<text x="12" y="22" font-weight="bold">{escape(title)}</text>'], 40
    for group, times in groups.items():
        parts.append(f'<text x="12" y="{y + 14}" font-weight="bold">{escape(group)}</text>')
        for index, (name, seconds) in enumerate(times.items()):
            length = LONGEST_BAR * seconds / max(times.values())
            colour = PEER_COLOUR if index else OUR_COLOUR
            parts += [
                f'<text x="{LABEL_WIDTH - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABEL_WIDTH}" y="{y + 1}" width="{length:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{LABEL_WIDTH + length + 6:.1f}" y="{y + 14}">{seconds:.2f} s</text>',
            ]
            y += ROW_HEIGHT
        y += ROW_HEIGHT // 2
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" '
        'font-family="sans-serif" font-size="13" role="img">'
    )
    ground = f'<rect width="{WIDTH}" height="{y}" fill="white"/>'
    return "\n".join([head, f"<title>{escape(title)}</title>", ground, *parts, "</svg>\n"])
