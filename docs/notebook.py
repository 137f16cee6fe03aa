"""Make examples/tutorial.ipynb from tutorial.md. Run it after changing the tutorial."""

import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

DOCS = Path(__file__).parent


def notebook():
    parts = re.split(r"^```python\n(.*?)^```\n", (DOCS / "tutorial.md").read_text(encoding="utf-8"), flags=re.S | re.M)
    cells = []
    for i, part in enumerate(parts):
        if i % 2:
            cells.append(new_code_cell(part.strip(), id=f"cell-{i}"))
        elif part.strip():
            cells.append(new_markdown_cell(re.sub(r"\]\((?=\w)", "](../docs/", part.strip()), id=f"cell-{i}"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})


if __name__ == "__main__":
    nbformat.write(notebook(), DOCS.parent / "examples" / "tutorial.ipynb")
