"""Every snippet, example and notebook runs, and every link leads somewhere."""

import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from autograd.backward import sweep

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def quoted_outputs(page):
    """What a page says is printed: a comment after `print(...)`, up to any remark, and a text block after code."""
    text = page.read_text(encoding="utf-8")
    for code, block in re.findall(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text, re.DOTALL | re.MULTILINE):
        comments = re.findall(r"^ *print\(.*\)  # (.*)", code, re.MULTILINE)
        yield from (re.split(r" \.\.\.$|; ", comment)[0] for comment in comments)
        yield from (line for line in block.splitlines() if 'File "' not in line)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_in_order_and_print_what_it_says(page, tmp_path):
    script = tmp_path / "snippets.py"
    script.write_text("\n".join(snippets(page)), encoding="utf-8")
    run = subprocess.run([sys.executable, "-X", "utf8", script], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    printed = f" {' '.join(run.stdout.split())} "
    for quote in quoted_outputs(page):
        quote = f" {' '.join(quote.split())} ".replace("  ", " ")
        assert quote in printed
        printed = printed[printed.index(quote) + len(quote) - 1 :]


def test_the_engine_page_prints_the_real_sweep():
    assert inspect.getsource(sweep) in (ROOT / "docs" / "engine.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose) + re.findall(r'src="([^"]+)"', prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [example.name] + ["--quick"] * ("--quick" in example.read_text(encoding="utf-8")))
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.encode("cp1252")  # as on Windows, when the output is redirected


def test_the_tutorial_shows_the_code_that_is_generated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = ROOT / "docs" / "tutorial.md", {}
    exec("\n".join(snippets(page)), names)
    source = names["step"].source
    assert source[source.index("def step") :] in page.read_text(encoding="utf-8")


def test_the_notebook_is_the_tutorial_and_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tutorial.ipynb", as_version=4)
    assert notebook.cells == runpy.run_path(str(ROOT / "docs" / "notebook.py"))["notebook"]().cells
    executed = nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    shown = [output.get("data", {}) for cell in executed.cells for output in cell.get("outputs", [])]
    assert any("<iframe" in data.get("text/html", "") for data in shown)


def test_the_api_page_names_everything():
    import autograd
    import nn

    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in autograd.__all__ + nn.__all__ if not re.search(rf"`(nn\.)?{name}\b", text)] == []
