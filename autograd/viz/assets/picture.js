// A view's picture, as it is at one frame: the numbers so far, and the cards and arrows that are at work.

// A view's picture is made when it is first shown. `blocks` has the cells of each array on it.
function prepare(each) {
  each.svg = new DOMParser().parseFromString(each.picture, "text/html").querySelector("svg");
  each.blocks = {};
  for (const block of each.svg.querySelectorAll("[id^=a_v], [id^=a_g]")) {
    const key = block.id.slice(2);
    const boxes = [...block.querySelectorAll("polygon")];
    const map = maps[arrays[key]];
    const cells = boxes.map((box, place) => {
      const text = box.nextElementSibling?.matches("text") ? box.nextElementSibling : null;
      for (const part of map.texts && boxes.length === map.numbers.length ? [box, text] : []) {
        Object.assign(part.dataset, { key, place });
      }
      return { box, text, final: [text?.textContent, box.getAttribute("fill")], x: text?.getAttribute("x") };
    });
    each.blocks[key] = { block, cells };
  }
  for (const part of each.svg.querySelectorAll(".node, [id^=a_open]")) {
    part.setAttribute("tabindex", 0);
    part.setAttribute("role", "button");
  }
}

// `entries` is a text and a fill for each cell, or null for those of the picture, or undefined for none yet.
function fill(key, entries) {
  const { block, cells } = view.blocks[key];
  block.classList.toggle("empty", entries === undefined);
  cells.forEach(({ box, text, final, x }, k) => {
    const [words, colour] = entries?.[k] ?? final;
    box.setAttribute("fill", colour ?? final[1]);
    if (!text) return;
    text.textContent = entries === undefined ? "" : words;
    text.setAttribute("text-anchor", entries ? "middle" : "start");
    text.setAttribute("x", entries ? (box.points[0].x + box.points[2].x) / 2 : x);
  });
}

function drawPicture(frame) {
  const number = frame.number ?? -1;
  const toCome = new Set(view.forward.filter((x) => isForward(frame) && x.value > frame.value).map((x) => x.result));
  for (const key in view.blocks) {
    fill(key, key[0] === "g" ? view.growth[key].findLast(([from]) => from <= number)?.[1] : toCome.has(key) ? undefined : null);
  }
  const active = [...(frame.cards ?? []), frame.arrow, `a_step${number}`];
  const done = new Set(timeline.slice(0, player.current + 1).filter((x) => isForward(x) === isForward(frame)).flatMap((x) => [...(x.cards ?? []), x.arrow]));
  const waiting = new Set([...timeline.flatMap((x) => (isForward(x) === isForward(frame) ? x.cards ?? [] : [])), ...view.backward.map((x) => x.arrow)]);
  for (const part of inPicture(".node, .edge, [id^=a_step]")) {
    part.classList.toggle("current", active.includes(part.id));
    part.classList.toggle("waiting", waiting.has(part.id) && !done.has(part.id));
  }
  const result = view.blocks[frame.result]?.block;
  const parts = [frame.arrow, ...(frame.cards ?? [])].map(byId);
  stage.bringIntoView([...parts, result, byId(`a_step${number}`)].filter(Boolean));
}
