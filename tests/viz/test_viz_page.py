"""The step-through page, in headless Chromium."""

import os
import shutil

import numpy as np
import pytest

from autograd import Tensor, explain


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert not problems


def example(name="b"):
    x, b = Tensor(np.arange(32.0).reshape(4, 8)), Tensor(np.ones((1, 8)), requires_grad=True, name=name)
    h = x + b
    return explain(np.sum(h * h))


def test_buttons_and_keys_step_through(visit, tmp_path):
    page = visit(example().save(tmp_path / "page.html"))
    assert page.inner_text("#position") == "Step 0 of 4" and page.is_disabled("#previous")
    layout = page.locator("svg path").evaluate_all("paths => paths.map(path => path.getAttribute('d'))")
    page.click("#next")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#rule") == "dh += dt1 * h"
    assert page.inner_text("#notes") == "1 of 2 contributions received"
    assert page.locator(".edge.current").text_content().count("1 of 2") == 1
    assert page.locator(".edge.waiting").count() == 2
    page.keyboard.press("End")
    assert page.inner_text("#notes") == "summed over axis 0: (4, 8) → (1, 8)" and page.is_disabled("#next")
    assert page.locator("#incoming td").count() == 32
    assert page.locator("#outgoing td").all_inner_texts() == [str(104 + 8 * k) for k in range(8)]
    page.click("#previous")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#position") == "Step 2 of 4"
    assert page.locator("svg path").evaluate_all("paths => paths.map(path => path.getAttribute('d'))") == layout


def test_play_runs_to_the_end_and_pauses(visit, tmp_path):
    page = visit(example().save(tmp_path / "page.html"))
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.click("#play")
    page.keyboard.press("Space")
    page.clock.run_for(10_000)
    assert page.inner_text("#position") == "Step 1 of 4"
    page.keyboard.press("Space")
    page.clock.run_for(10_000)
    assert (page.inner_text("#position"), page.inner_text("#play")) == ("Step 4 of 4", "Play")


def test_pan_and_zoom(visit, tmp_path):
    page = visit(example().save(tmp_path / "page.html"))
    page.click("#fit")
    fitted = page.locator("svg").bounding_box()
    page.mouse.move(200, 300)
    page.mouse.down()
    page.mouse.move(250, 330)
    page.mouse.up()
    moved = page.locator("svg").bounding_box()
    assert (moved["x"] - fitted["x"], moved["y"] - fitted["y"]) == pytest.approx((50, 30), abs=1)
    page.keyboard.press("+")
    assert page.locator("svg").bounding_box()["width"] == pytest.approx(1.25 * fitted["width"], abs=1)
    page.mouse.wheel(0, 500)
    page.wait_for_function(f"document.querySelector('svg').getBoundingClientRect().width < {fitted['width']}")


def test_several_in_a_notebook_are_independent_and_names_stay_text(visit, tmp_path):
    name = "</script><i>\"'&lt;<!--权"
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f"<meta charset=utf-8>{example(name)._repr_html_()}{example()._repr_html_()}", "utf-8")
    first, second = visit(notebook).frames[1:]
    first.click("#next")
    first.press("#next", "End")
    assert first.inner_text("#rule") == f"d({name}) = sum(dh, axis=0)"
    assert first.locator("i").count() == 0
    assert second.inner_text("#position") == "Step 0 of 4"


def test_a_folded_pass_steps_over_its_middle(visit, tmp_path):
    h = Tensor(1.0, requires_grad=True)
    for _ in range(400):
        h = np.sin(h)
    page = visit(explain(h, max_nodes=7).save(tmp_path / "page.html"))
    page.locator("#slider").fill("151")
    assert page.inner_text("#remark") == "Folded: steps 151 to 250 are left out."
    page.click("#next")
    assert page.inner_text("#position") == "Step 251 of 400"
    assert "left out" in page.locator(".node.current").text_content()
