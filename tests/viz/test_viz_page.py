"""The step-through page, in headless Chromium."""

import re

import numpy as np
import pytest

import nn
from autograd import Tensor, explain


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
    assert first.inner_text("#rule") == f"d({name}) = sum(dh, axis=0, keepdims=True)"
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


def layer():
    X, W = np.array([[1.0, 2], [3, 4]]), Tensor([[0.5, -1], [2, 3]], requires_grad=True)
    b = Tensor([[1.0, 2]], requires_grad=True)
    z = X @ W + b
    loss = np.sum(z * z)
    return explain(loss)


def card(page, words):
    return page.locator(".node", has=page.get_by_text(words, exact=True)).first


def on_card(backward_pass, name, place, kind="g"):
    number = next(value.number for value in backward_pass.values if value.name == name)
    return f"text[data-key={kind}{number}][data-place='{place}']"


def test_a_click_on_a_card_or_an_arrow_goes_to_its_steps(visit, tmp_path):
    page = visit(layer().save(tmp_path / "page.html"))
    page.click("#fit")
    card(page, "W").get_by_text("W", exact=True).click()
    assert page.inner_text("#rule") == "dW = X.T @ dz"
    page.locator(".edge").get_by_text("db = sum(dz, axis=0, keepdims=True)").click()
    assert page.inner_text("#rule") == "db = sum(dz, axis=0, keepdims=True)"


@pytest.mark.parametrize(
    ("name", "kind", "place", "arithmetic", "terms"),
    [
        ("W", "g", 1, "dW[0, 1] = 1 × 14 + 3 × 22 = 80", 4),
        ("b", "g", 0, "db[0, 0] = 11 + 21 = 32", 2),
        ("z", "v", 1, "z[0, 1] = 5 + 2 = 7", 2),
    ],
)
def test_a_click_on_a_number_shows_its_arithmetic(visit, tmp_path, name, kind, place, arithmetic, terms):
    backward_pass = layer()
    page = visit(backward_pass.save(tmp_path / "page.html"))
    page.keyboard.press("End")
    page.click("#fit")
    page.click(on_card(backward_pass, name, place, kind))
    assert page.locator("#sums code").last.inner_text() == arithmetic
    assert (page.locator("polygon.lit").count(), page.locator("polygon.chosen").count()) == (terms, 1)


def test_a_card_shows_the_gradient_so_far(visit, tmp_path):
    x = Tensor(3.0, requires_grad=True)
    h = x**2
    backward_pass = explain(h * (h + 1))
    page, seen = visit(backward_pass.save(tmp_path / "page.html")), []
    for _ in range(4):
        seen.append(page.text_content(on_card(backward_pass, "h", 0)))
        page.keyboard.press("ArrowRight")
    assert seen == ["", "10", "10", "19"]


def test_the_forward_pass_can_come_first(visit, tmp_path):
    backward_pass = layer()
    page = visit(backward_pass.save(tmp_path / "page.html"))
    page.click("#forward-pass")
    assert (page.inner_text("#position"), page.inner_text("#forward")) == ("Forward 1 of 4", "t1 = X @ W")
    assert page.text_content(on_card(backward_pass, "z", 1, "v")) == ""
    page.keyboard.press("ArrowRight")
    assert float(page.text_content(on_card(backward_pass, "z", 1, "v"))) == 7
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#position").startswith("Step 0")


class Block(nn.Module):
    def __init__(self):
        self.query, self.key, self.value = (nn.Linear(3, 3, rng=seed) for seed in range(3))

    def forward(self, x):
        return nn.softmax(self.query(x) @ self.key(x).T) @ self.value(x)


def blocks():
    model = nn.Sequential(*(Block() for _ in range(4)))
    return explain(np.sum(model(np.eye(3)) ** 2), max_nodes=12)


def test_folded_modules_open_and_close(visit, tmp_path):
    page = visit(blocks().save(tmp_path / "page.html"))
    page.click("#fit")
    assert not page.locator("svg").get_by_text("model.3.key: Linear").count()
    card(page, "model.3: Block").get_by_text("open ▸").click()
    assert page.inner_text("#inside") == "model.3: Block" and card(page, "model.3.key: Linear").is_visible()
    page.keyboard.press("Escape")
    assert page.is_hidden("#path") and card(page, "model.2: Block").is_visible()


def test_a_search_finds_a_name_inside_a_folded_card(visit, tmp_path):
    page = visit(blocks().save(tmp_path / "page.html"))
    page.keyboard.press("/")
    page.keyboard.type("1.value.weight")
    page.keyboard.press("Enter")
    assert page.inner_text("#rule").startswith("d(model.1.value.weight) = ")
    page.fill("#search", "nothing of the kind")
    assert page.inner_text("#matches") == "No such name"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("f", "words"), [(np.log, "forward pass"), (lambda x: np.sqrt(x - x.detach()), "at step")])
def test_the_first_nan_or_inf_is_one_click_away_amid_what_is_left_out(visit, tmp_path, f, words):
    h = Tensor([0.0, 1], requires_grad=True)
    for k in range(500):
        h = f(h) if k == 250 else np.sin(h)
    page = visit(explain(h.sum(), max_nodes=12).save(tmp_path / "page.html"))
    page.click("#trouble")
    assert words in page.inner_text("#warning") and re.search(r"= (log|sqrt)\(", page.inner_text("#forward"))


def test_a_heat_map_tells_values_and_hides_no_nan(visit, tmp_path):
    weights = np.ones((100, 100))
    weights[57, 31] = np.nan
    w = Tensor(np.zeros((100, 100)), requires_grad=True)
    page = visit(explain(w * 2, weights).save(tmp_path / "page.html", step=1))
    page.hover("#outgoing td[data-place='5731']")
    assert page.inner_text("#tip") == "dw[57, 31] = NaN"


def test_the_keyboard_alone_will_do(visit, tmp_path):
    page = visit(layer().save(tmp_path / "page.html"))
    page.focus("#next")
    page.keyboard.press("Space")
    assert (page.inner_text("#position"), page.inner_text("#play")) == ("Step 1 of 6", "Play")
    card(page, "W").focus()
    page.keyboard.press("Enter")
    page.locator("#outgoing td").first.focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    assert page.inner_text("#sums") == "dW[0, 1] = 1 × 14 + 3 × 22 = 80"


def test_the_url_remembers_the_step(visit, tmp_path):
    page = visit(layer().save(tmp_path / "page.html"))
    page.locator("#slider").fill("4")
    page.reload()
    assert page.url.endswith("#step=4") and page.inner_text("#position") == "Step 4 of 6"
    page.goto(page.url.replace("step=4", "step=nonsense&open=99"))
    page.wait_for_function("document.getElementById('position').textContent == 'Step 0 of 6'")


def test_on_a_phone_tables_fit_and_two_fingers_zoom(visit, tmp_path):
    w = Tensor(np.random.default_rng(0).normal(size=(8, 8)), requires_grad=True)
    page = visit(explain(np.sum(np.sin(w * 2))).save(tmp_path / "page.html", step=3), phone=True)
    boxes = [part.bounding_box() for part in page.locator("aside table, nav > :visible").all()]
    assert len(boxes) > 6 and all(box["x"] >= 0 and box["x"] + box["width"] <= 375 for box in boxes)
    before, touch = page.locator("svg").bounding_box()["width"], page.context.new_cdp_session(page)
    for kind, apart in ("touchStart", 40), ("touchMove", 60), ("touchMove", 80):
        points = [{"x": 190 + side * apart, "y": 250, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"document.querySelector('svg').getBoundingClientRect().width > {1.9 * before}")


def test_letters_grow_on_a_projector(visit, tmp_path):
    page = visit(layer().save(tmp_path / "page.html", step=6))
    page.set_viewport_size({"width": 1920, "height": 1080})
    assert page.locator("#rule").evaluate("rule => parseFloat(getComputedStyle(rule).fontSize)") > 22
