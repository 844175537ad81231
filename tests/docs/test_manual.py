import re

import pytest

from docs import pages

PAGES = pages.pages()
WITH_CODE = [page for page in PAGES if any(pages.blocks(page))]


def name(page):
    return str(page.relative_to(pages.ROOT))


@pytest.mark.parametrize("page", WITH_CODE, ids=name)
def test_python_blocks_run(page):
    for image in pages.run(page):
        assert image.exists(), "run `python -m docs.pages`"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_python_block_is_overlooked(page):
    fences = re.findall(r"``` *python", page.read_text(encoding="utf-8"))
    assert len(fences) == len(list(pages.blocks(page)))


def test_blocks_share_names_and_failures_give_the_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n\ntext\n\n```python\n1 / x\n```\n")
    with pytest.raises(ZeroDivisionError) as failure:
        pages.run(page)
    assert failure.traceback[-1].lineno + 1 == 8
