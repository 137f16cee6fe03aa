"""The page of a watched run, in headless Chromium."""

import numpy as np
import pytest

import nn
from nn.reference import XOR_INPUTS, XOR_TARGETS


def trained(model, X, y, loss=nn.mse_loss, epochs=300, lr=0.05):
    with nn.watch(model, X, y) as run:
        nn.fit(model, X, y, loss=loss, optimizer=nn.Adam(model.parameters(), lr), epochs=epochs, progress=False)
    return run


@pytest.fixture(scope="module")
def xor(tmp_path_factory):
    run = trained(nn.MLP([2, 8, 1], output="sigmoid", rng=1), XOR_INPUTS, XOR_TARGETS)
    return run.save(tmp_path_factory.mktemp("xor") / "run.html")


COLOUR_UNDER_EACH_POINT = """async () => {
    const map = document.querySelector("#fit image"), image = new Image(), box = map.getBBox();
    image.src = map.getAttribute("href");
    await image.decode();
    const pen = new OffscreenCanvas(box.width, box.height).getContext("2d");
    pen.drawImage(image, 0, 0, box.width, box.height);
    return [...document.querySelectorAll("#fit circle")].map(
        ({ cx, cy }) => [...pen.getImageData(cx.baseVal.value - box.x, cy.baseVal.value - box.y, 1, 1).data]);
}"""


def test_xor_shows_its_neurons_edges_and_boundary(visit, xor):
    page = visit(xor)
    assert page.inner_text("#findings") == "No problems found."
    assert [page.locator(f"#network {part}").count() for part in (".neuron", ".edge", "image")] == [11, 24, 9]
    assert [blue > red for red, _, blue, _ in page.evaluate(COLOUR_UNDER_EACH_POINT)] == [False, True, True, False]
    page.click("#by-gradient")
    assert page.locator(".edge").first.text_content().startswith("gradient of 0.weight, from 0 to 0: ")


def test_several_classes_each_get_their_own_corner(visit, tmp_path):
    run = trained(nn.MLP([2, 20, 3], rng=0), XOR_INPUTS[:3], [0, 1, 2], nn.cross_entropy, 50)
    page = visit(run.save(tmp_path / "run.html"))
    assert [np.argmax(colour[:3]) for colour in page.evaluate(COLOUR_UNDER_EACH_POINT)] == [0, 2, 1]
    assert "12 of 20" in page.text_content("#network")


def test_the_slider_play_and_the_url_move_through_training(visit, xor):
    page = visit(xor)
    last = page.get_attribute("#fit image", "href")
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.click("#play")
    assert page.inner_text("#position") == "Step 0 of 300" and page.get_attribute("#fit image", "href") != last
    page.clock.run_for(60_000)
    assert (page.inner_text("#position"), page.inner_text("#play")) == ("Step 300 of 300", "Play")
    page.locator("#slider").fill("7")
    page.reload()
    assert page.inner_text("#position") == "Step 7 of 300"


def test_it_fits_a_phone(visit, xor):
    page = visit(xor, phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    boxes = [chart.bounding_box() for chart in page.locator("svg").all()]
    assert len(boxes) == 10 and all(box["width"] > 90 and box["x"] + box["width"] <= 375 for box in boxes)


def test_one_input_gets_a_curve(visit, tmp_path):
    x = np.linspace(-1, 1, 30)[:, None]
    page = visit(trained(nn.MLP([1, 4, 1], rng=0), x, x**2).save(tmp_path / "run.html"))
    assert (page.locator("#fit circle").count(), page.locator("#fit .line").count()) == (30, 1)


class Recurrent(nn.Module):
    def __init__(self, name):
        self.cells = {name: nn.Linear(1, 1, rng=0)}

    def forward(self, x):
        h = x[:, :1]
        for _ in range(6):
            (cell,) = self.cells.values()
            h = np.tanh(cell(h))
        return h


def test_a_reused_layer_is_shown_by_time_step_and_its_name_stays_text(visit, tmp_path):
    name = "</script><i>\"'&lt;<!--$title权"
    run = trained(Recurrent(name), np.eye(3), np.eye(3, 1), epochs=5, lr=0)
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f"<meta charset=utf-8>{run._repr_html_()}", "utf-8")
    frame = visit(notebook).frames[1]
    frame.wait_for_selector("#time circle")
    assert frame.locator("#time circle").count() == 6 and frame.inner_text("#layers code") == f"cells.{name}.weight"
    assert frame.inner_text("#findings").startswith("never-updated") and not frame.locator("i").count()


def test_a_run_with_no_steps_says_so(visit, tmp_path):
    with nn.watch(nn.Linear(1, 1)) as run:
        pass
    assert "No backward pass reached this model" in visit(run.save(tmp_path / "run.html")).inner_text("#findings")
