// Small charts in SVG. Each is drawn for the width that its box has now. A null stands for a NaN or an inf.
const COLOURS = ["#e8890c", "#1c6fd1", "#1a9a6a", "#c2409b", "#7a5cd6", "#8a6d3b", "#00a3b4", "#d1392b", "#6b7a8f", "#9aa300"];
const [NEGATIVE, POSITIVE] = COLOURS;

function shape(parent, tag, attributes = {}, text = "") {
  const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  if (text !== "") made.textContent = text;
  return made;
}

function sheet(box, height, label) {
  box.replaceChildren();
  return [shape(box, "svg", { width: box.clientWidth, height, role: "img", "aria-label": label }), box.clientWidth];
}

function short(x) {
  if (x === null) return "NaN";
  return x === 0 || (Math.abs(x) >= 0.01 && Math.abs(x) < 1e5) ? String(Number(x.toPrecision(3))) : x.toExponential(1).replace(".0", "").replace("+", "");
}

// Where numbers go between two places, with `ticks` to label. A log scale puts 0 at its low end.
function scale(numbers, from, to, isLog = false) {
  const forward = isLog ? Math.log10 : (x) => x;
  const known = numbers.filter((x) => x !== null).map(forward).filter(Number.isFinite);
  let [low, high] = known.length ? [known.reduce((a, b) => Math.min(a, b)), known.reduce((a, b) => Math.max(a, b))] : [0, 0];
  if (isLog) [low, high] = [Math.floor(low), Math.max(Math.ceil(high), Math.floor(low) + 1)];
  if (low === high) [low, high] = [low - 1, high + 1];
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const gap = Math.max([1, 2, 5, 10].map((k) => k * power).find((x) => (high - low) / x <= 5), isLog ? 1 : 0);
  const ticks = Array.from({ length: 7 }, (_, k) => (Math.ceil(low / gap) + k) * gap).filter((x) => x <= high + gap / 1e6);
  const place = (x) => from + ((to - from) * (Math.min(Math.max(forward(x), low), high) - low)) / (high - low);
  return Object.assign(place, { from, to, ticks: ticks.map((x) => (isLog ? 10 ** x : x)), inverse: (at) => low + ((at - from) / (to - from)) * (high - low) });
}

// Axes for these numbers. It gives the SVG and the two scales.
function chart(box, label, xs, ys, { isLog = false, height = 13 * rem(), xTitle = "", xLabel = short } = {}) {
  const [svg, width] = sheet(box, height, label);
  const x = scale(xs, 3.2 * rem(), width - 1.2 * rem());
  const y = scale(ys, height - 2.3 * rem(), 0.6 * rem(), isLog);
  for (const tick of y.ticks) {
    shape(svg, "line", { class: "grid", x1: x.from, x2: x.to, y1: y(tick), y2: y(tick) });
    shape(svg, "text", { x: x.from - 6, y: y(tick), dy: "0.35em", "text-anchor": "end" }, short(tick));
  }
  for (const tick of x.ticks) shape(svg, "text", { x: x(tick), y: y.from, dy: "1.3em", "text-anchor": "middle" }, xLabel(tick));
  shape(svg, "text", { x: (x.from + x.to) / 2, y: height - 2, "text-anchor": "middle" }, xTitle);
  return [svg, x, y];
}

const wholeNumber = (x) => (Number.isInteger(x) ? x.toLocaleString("en") : "");

function line(svg, xs, ys, x, y, stroke, attributes = {}) {
  const d = ys.map((value, k) => (value === null ? "" : `${k && ys[k - 1] !== null ? "L" : "M"}${x(xs[k])},${y(value)}`)).join("");
  shape(svg, "path", { class: "line", d, stroke, ...attributes });
}

function dot(svg, cx, cy, fill, tip, r = rem() / 4) {
  shape(shape(svg, "circle", { cx, cy, r, fill, stroke: "#fff" }), "title", {}, tip);
}

function histogram(box, label, { low, high, counts, lost }, fill) {
  const [svg, width] = sheet(box, 3.6 * rem(), `${label}, from ${short(low)} to ${short(high)}`);
  const [base, most, each] = [2.5 * rem(), Math.max(...counts, 1), width / counts.length];
  shape(svg, "line", { class: "grid", x2: width, y1: base, y2: base });
  counts.forEach((count, k) => {
    const height = count && Math.max((base * count) / most, 1.5);
    shape(svg, "rect", { x: k * each, y: base - height, width: Math.max(each - 1, 1), height, fill });
  });
  shape(svg, "text", { y: base, dy: "1.2em" }, short(low));
  shape(svg, "text", { x: width, y: base, dy: "1.2em", "text-anchor": "end" }, short(high));
  if (lost) shape(svg, "text", { x: width / 2, y: base / 2, "text-anchor": "middle", fill: "var(--trouble)" }, `${Math.ceil(100 * lost)}% NaN or inf`);
}
