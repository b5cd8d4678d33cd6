"""Text measured in terminal cells. All text passes through `fit`, so no control character of a sender's gets out."""

from __future__ import annotations

from rich.cells import cell_len, set_cell_size

RED, GREEN, YELLOW, BLUE, CYAN, DIM, BOLD = "31", "32", "33", "34", "36", "2", "1"

_ASCII = str.maketrans("●○◌·▸─│…▁▂▃▄▅▆▇█✓", "*ox.>-|~_.:-=+*#+")
_BARS = " ▁▂▃▄▅▆▇█"


class Pen:
    def __init__(self, ascii_only: bool, color: bool) -> None:
        self._ascii = ascii_only
        self._color = color

    def fit(self, text: str, width: int, style: str = "", right: bool = False) -> str:
        """Exactly `width` cells."""
        if width <= 0:
            return ""
        text = text[: 4 * width]
        if not text.isprintable():
            text = "".join(character if character.isprintable() else " " for character in text)
        if self._ascii:
            text = text.translate(_ASCII).encode("ascii", "replace").decode()
        if (spare := width - cell_len(text)) < 0:
            text, spare = set_cell_size(text, width - 1) + ("~" if self._ascii else "…"), 0
        if style and self._color and text.strip():
            text = f"\x1b[{style}m{text}\x1b[0m"
        return " " * spare + text if right else text + " " * spare

    def line(self, width: int, *pieces: tuple[str, str]) -> str:
        """Styled pieces one after another, in exactly `width` cells."""
        drawn = []
        for text, style in pieces:
            size = min(cell_len(text), width)
            drawn.append(self.fit(text, size, style))
            width -= size
        return "".join(drawn) + " " * width

    def rule(self, title: str, note: str, width: int) -> str:
        note = f" {note}" if note else ""
        return self.line(width, (title, BOLD), (f"{note} " + "─" * max(0, width - len(title) - len(note) - 1), DIM))


def squeezed(values: list[int], width: int, summed: bool) -> list[int]:
    """`width` values, each the sum or the peak of its share."""
    edges = [index * len(values) // width for index in range(width + 1)]
    shares = [values[edges[index] : max(edges[index + 1], edges[index] + 1)] for index in range(width)]
    return [sum(share) if summed else max(share) for share in shares]


def bars(values: list[int], height: int = 1, top: int = 0) -> list[str]:
    """A bar chart's lines, top first. Anything above zero shows."""
    top = max(1, top, *values)
    eighths = [-(-value * height * 8 // top) for value in values]
    return ["".join(_BARS[max(0, min(8, size - 8 * row))] for size in eighths) for row in reversed(range(height))]


def age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size * (2 if unit != "m" else 1):
            return f"{int(seconds // size)}{unit}"
    return f"{int(seconds)}s"
