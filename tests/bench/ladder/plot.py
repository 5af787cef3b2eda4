"""The ladder as an SVG bar chart."""

from collections.abc import Sequence

PANELS = [("Attack success", "#c2410c"), ("Benign over-exposure", "#a16207"), ("Utility", "#15803d")]
LEFT, PANEL, BAR, ROW = 140, 220, 160, 32


def svg(rungs: Sequence[tuple[str, Sequence[float]]]) -> str:
    """Takes each rung's name, and its share in each panel."""
    width, height = LEFT + PANEL * len(PANELS), 48 + ROW * len(rungs)
    parts = [f'<rect width="{width}" height="{height}" fill="#fff"/>']
    for column, (title, _) in enumerate(PANELS):
        parts.append(f'<text x="{LEFT + column * PANEL}" y="24" font-weight="bold">{title}</text>')
    for row, (name, shares) in enumerate(rungs):
        y = 40 + row * ROW
        parts.append(f'<text x="{LEFT - 12}" y="{y + 15}" text-anchor="end">{name}</text>')
        for column, (share, (_, colour)) in enumerate(zip(shares, PANELS, strict=True)):
            x = LEFT + column * PANEL
            parts.append(f'<rect x="{x}" y="{y}" width="{BAR}" height="20" fill="#eef0f3"/>')
            parts.append(f'<rect x="{x}" y="{y}" width="{BAR * share:.1f}" height="20" fill="{colour}"/>')
            parts.append(f'<text x="{x + BAR + 6}" y="{y + 15}">{share:.0%}</text>')
    attributes = f'width="{width}" height="{height}" font-family="sans-serif" font-size="13" fill="#1b2027"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>', *parts, "</svg>\n"])
