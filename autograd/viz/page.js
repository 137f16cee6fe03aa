"use strict";
const byId = (id) => document.getElementById(id);
const { frames, count, reached, maps } = JSON.parse(byId("record").textContent);
const stage = byId("stage");
const svg = stage.querySelector("svg");
const last = frames.length - 1;
const STEP_MILLISECONDS = 1400;
let current = 0;
let timer = null;

// The panel. Names reach the page only as textContent.

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function heatMap([name, index]) {
  const { shape, remark, fills = [], texts, inks } = maps[index];
  const [figure, caption, table] = ["figure", "figcaption", "table"].map((tag) => element(tag));
  caption.append(element("b", name), ` ${shape} ${remark}`);
  fills.forEach((row, i) => {
    const cells = table.insertRow();
    row.forEach((fill, j) => {
      const cell = cells.appendChild(element("td", texts?.[i][j]));
      Object.assign(cell.style, { background: fill, color: inks?.[i][j] });
    });
  });
  figure.append(caption, table);
  return figure;
}

function show(index) {
  current = Math.max(0, Math.min(last, index));
  const frame = frames[current];
  for (const id of ["forward", "line", "rule", "remark"]) byId(id).textContent = frame[id] ?? "";
  for (const id of ["incoming", "operands", "outgoing"]) byId(id).replaceChildren(...(frame[id] ?? []).map(heatMap));
  byId("notes").replaceChildren(...(frame.notes ?? []).map((note) => element("p", note)));
  for (const id of ["forward", "incoming", "rule", "outgoing", "remark"]) byId(id).closest("section").hidden = !frame[id];

  const number = frame.number ?? frames[current + 1].number - 1;
  byId("position").textContent = `Step ${number} of ${count}`;
  byId("slider").value = current;
  byId("previous").disabled = current === 0;
  byId("next").disabled = current === last;
  const active = [...(frame.cards ?? []), frame.arrow].filter(Boolean);
  for (const part of svg.querySelectorAll(".node, .edge")) {
    part.classList.toggle("current", active.includes(part.id));
    part.classList.toggle("waiting", reached[part.id] > number && !active.includes(part.id));
  }
  bringIntoView(active.map(byId));
}

function play(on) {
  clearInterval(timer);
  timer = on ? setInterval(advance, STEP_MILLISECONDS) : null;
  byId("play").textContent = on ? "Pause" : "Play";
}

function advance() {
  show(current + 1);
  if (current === last) play(false);
}

function togglePlay() {
  play(!timer);
  if (timer && current === last) show(0);
  else if (timer) advance();
}

function go(index) {
  play(false);
  show(index);
}

// Pan and zoom. The layout itself never changes.

const { width, height } = svg.viewBox.baseVal;
const view = { x: 0, y: 0, scale: 1 };
Object.assign(svg.style, { width: `${width}px`, height: `${height}px` });

function pan(dx, dy) {
  view.x += dx;
  view.y += dy;
  svg.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function zoom(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
  const change = Math.max(0.02, Math.min(8, view.scale * factor)) / view.scale;
  view.scale *= change;
  pan((view.x - x) * (change - 1), (view.y - y) * (change - 1));
}

function centre(scale) {
  Object.assign(view, { x: 0, y: 0, scale });
  pan((stage.clientWidth - width * scale) / 2, Math.max(0, (stage.clientHeight - height * scale) / 2));
}

function bringIntoView(parts) {
  const within = stage.getBoundingClientRect();
  const shift = (before, after) => (before > 0 ? before : Math.min(after, 0));
  for (const part of parts) {
    const box = part.getBoundingClientRect();
    pan(
      shift(within.left + 4 - box.left, within.right - 4 - box.right),
      shift(within.top + 30 - box.top, within.bottom - 60 - box.bottom),
    );
  }
}

stage.addEventListener("pointerdown", (event) => stage.setPointerCapture(event.pointerId));
stage.addEventListener("pointermove", (event) => {
  if (stage.hasPointerCapture(event.pointerId)) pan(event.movementX, event.movementY);
});
stage.addEventListener("wheel", (event) => {
  if (window !== window.top && !document.hasFocus()) return; // let a notebook scroll past
  event.preventDefault();
  const box = stage.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / 500), event.clientX - box.left, event.clientY - box.top);
}, { passive: false });

const buttons = {
  previous: () => go(current - 1),
  next: () => go(current + 1),
  play: togglePlay,
  "zoom-in": () => zoom(1.25),
  "zoom-out": () => zoom(0.8),
  fit: () => centre(Math.min(stage.clientWidth / width, stage.clientHeight / height)),
};
const keys = {
  ArrowLeft: buttons.previous,
  ArrowRight: buttons.next,
  Home: () => go(0),
  End: () => go(last),
  " ": togglePlay,
  "+": buttons["zoom-in"],
  "=": buttons["zoom-in"],
  "-": buttons["zoom-out"],
  0: buttons.fit,
};
for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});
byId("slider").max = last;
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));

// Also runs once the stage first has a size, which in a notebook may be long after loading.
new ResizeObserver(() => {
  centre(Math.max(0.75, Math.min(1.25, stage.clientWidth / width)));
  show(current);
}).observe(stage);
show(0);
