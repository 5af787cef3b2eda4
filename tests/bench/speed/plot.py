"""The race as an SVG bar chart, with one panel and one scale for each kind of work."""

from collections.abc import Mapping

from setting import figure

COLOURS = {"Rowveil": "#0f766e", "pgbench": "#d5d9df"}
PEER = "#7b8594"
WIDTH, LEFT, BAR, ROW = 720, 90, 540, 24


def svg(panels: Mapping[str, Mapping[str, float]]) -> str:
    shapes, y = [], 8
    for work, rates in panels.items():
        shapes.append(f'<text x="{LEFT}" y="{y + 18}" font-weight="bold">{work}: calls a second</text>')
        y += ROW + 4
        for name, rate in rates.items():
            length = BAR * rate / max(rates.values())
            shapes += [
                f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{name}</text>',
                f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="18" fill="{COLOURS.get(name, PEER)}"/>',
                f'<text x="{LEFT + length + 6:.1f}" y="{y + 14}">{figure(rate)}</text>',
            ]
            y += ROW
        y += 10
    root = f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {root}>", '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
