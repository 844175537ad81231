"""Runs the Python blocks of the manual. ``python -m docs.pages`` rebuilds their figures.

A block that is followed directly by an image in a ``figures`` folder draws that image.
"""

import contextlib
import io
import re
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import sklearn
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]

_BLOCK = re.compile(
    r"^(?P<indent> *)```python\n(?P<code>.*?)^(?P=indent)```\s*?\n"
    r"(?:\s*!\[[^\]]*\]\((?P<image>[^)]*figures/[^)]*\.png)\))?",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    code: str  # after blank lines, so that a traceback gives the page's line numbers
    image: Path | None


def pages() -> list[Path]:
    found = [page for page in (ROOT / "docs").rglob("*.md") if "_build" not in page.parts]
    return [ROOT / "README.md", *sorted(found)]


def blocks(page: Path) -> Iterator[Block]:
    text = page.read_text(encoding="utf-8")
    for match in _BLOCK.finditer(text):
        code = "\n" * text.count("\n", 0, match.start("code")) + textwrap.dedent(match["code"])
        yield Block(code, page.parent / match["image"] if match["image"] else None)


def _render(image: Path) -> bytes:
    """The current figure as a PNG with a palette, which is a third of the size."""
    if not plt.get_fignums():
        raise RuntimeError(f"the block before {image.name} draws no figure")
    full, small = io.BytesIO(), io.BytesIO()
    plt.savefig(full, dpi=100)
    Image.open(full).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        small, "png", optimize=True
    )
    return small.getvalue()


def run(page: Path) -> dict[Path, bytes]:
    """Run a page's blocks in order, in a temporary directory, and return its figures."""
    figures, names = {}, {"__name__": "__main__"}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        sklearn.config_context(),
        warnings.catch_warnings(),
        contextlib.ExitStack() as after,
    ):
        plt.switch_backend("agg")
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")  # plt.show()
        after.callback(plt.close, "all")
        for block in blocks(page):
            exec(compile(block.code, str(page), "exec"), names)
            if block.image is not None:
                figures[block.image] = _render(block.image)
                plt.close("all")
    return figures


def main() -> None:
    for page in [Path(name).resolve() for name in sys.argv[1:]] or pages():
        if sys.argv[1:] or any(block.image for block in blocks(page)):
            for image, content in run(page).items():
                image.write_bytes(content)
                print(f"wrote {image.resolve().relative_to(ROOT)}")


if __name__ == "__main__":
    main()
