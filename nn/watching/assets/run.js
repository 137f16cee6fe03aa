// The page of a watched run. A frame is one close look, and the last frame is the end of training.
const { frames, curve, findings } = record;
const names = [...new Set(frames.flatMap((frame) => Object.keys(frame.layers)))];
const steps = frames.map((frame) => frame.step);
const weightSizes = frames.map((frame) => largestOf(frame.network, "weights"));
const largestWeight = Math.min(Math.max(...weightSizes), 30 * weightSizes[0]); // or a blow-up would hide all before it
const allSizes = frames.flatMap((frame) => Object.values(frame.layers).flatMap((layer) => layer.sizes));
const allUpdates = [1e-4, 1e-2, ...frames.flatMap((frame) => names.map((name) => frame.updates[name] ?? null))];
let edges = "weights";

function drawFindings() {
  const boxes = findings.map(([heading, ...paragraphs]) => {
    const box = element("div");
    box.append(element("b", heading), ...paragraphs.map((text) => element("p", text)));
    return box;
  });
  byId("findings").append(...(boxes.length ? boxes : [element("div", record.verdict, { className: curve.losses.length ? "healthy" : "" })]));
}

function drawLoss(frame) {
  const known = curve.losses.filter((loss) => loss !== null);
  const isLog = known.every((loss) => loss > 0) && Math.max(...known) > 10 * Math.min(...known);
  const height = byId("fit-part").hidden && byId("network-part").hidden ? undefined : 20 * rem();
  const [svg, x, y] = chart(byId("loss"), "The loss curve", [0, record.count], known, { isLog, height, xTitle: "step", xLabel: wholeNumber });
  line(svg, curve.steps, curve.losses, x, y, "var(--accent)");
  shape(svg, "line", { x1: x(frame.step), x2: x(frame.step), y1: y.from, y2: y.to, stroke: "var(--current)", "stroke-width": 2 });
  const loss = frame === frames.at(-1) ? curve.losses.at(-1) : frame.loss;
  shape(svg, "text", { x: x.to, y: y.to, dx: -8, dy: "1.2em", "text-anchor": "end", style: "font-size: 1.1rem; fill: var(--ink)" }, short(loss ?? null));
  svg.onclick = (event) => {
    const distances = steps.map((step) => Math.abs(step - x.inverse(event.clientX - svg.getBoundingClientRect().left)));
    player.go(distances.indexOf(Math.min(...distances)));
  };
}

// `series` is a list of [name, places, sizes]. One scale serves every frame.
function drawSizes(id, series, xTitle, tipOf) {
  const places = series.flatMap(([, xs]) => xs);
  const [svg, x, y] = chart(byId(id), `Gradient size by ${xTitle}`, places, allSizes, { isLog: true, xTitle, xLabel: wholeNumber });
  series.forEach(([name, xs, sizes], k) => {
    const colour = COLOURS[(k + 1) % COLOURS.length];
    line(svg, xs, sizes, x, y, colour);
    sizes.forEach((size, i) => dot(svg, x(xs[i]), size === null ? y.to : y(size), size === null ? "var(--trouble)" : colour, `${tipOf(name, xs[i])}: ${short(size)}`));
  });
}

function drawGradients({ layers }) {
  const present = names.filter((name) => name in layers);
  const overall = ({ sizes }) => (sizes.includes(null) ? null : Math.hypot(...sizes) / Math.sqrt(sizes.length));
  const byDepth = ["", present.map((_, k) => k + 1), present.map((name) => overall(layers[name]))];
  drawSizes("depth", [byDepth], "layer, from the input", (_, k) => present[k - 1]);
  if (byId("time-part").hidden) return;
  const reused = present.filter((name) => layers[name].uses > 1);
  const placesOf = ({ uses, sizes }) => sizes.map((_, k) => 1 + Math.floor((k * (uses - 1)) / (sizes.length - 1)));
  drawSizes("time", reused.map((name) => [name, placesOf(layers[name]), layers[name].sizes]), "time step", (name, k) => `${name}, use ${k}`);
  byId("time-key").replaceChildren(...reused.map((name, k) => element("span", `● ${name} `, { style: `color: ${COLOURS[(k + 1) % COLOURS.length]}` })));
}

function drawUpdates(box, name, frame) {
  const ratios = frames.map((each) => each.updates[name] ?? null);
  const [svg, width] = sheet(box, 3.6 * rem(), `Updates of ${name}`);
  const [x, y] = [scale([0, frames.length - 1], 3, width - 3), scale(allUpdates, 2.5 * rem(), 2, true)];
  const index = frames.indexOf(frame);
  shape(svg, "line", { x2: width, y1: y(1e-3), y2: y(1e-3), stroke: "#a4acb9", "stroke-dasharray": "4 3" });
  line(svg, [...frames.keys()], ratios, x, y, COLOURS[4]);
  if (ratios[index] !== null) dot(svg, x(index), y(ratios[index]), "var(--current)", name);
  shape(svg, "text", { x: width, y: 2.5 * rem(), dy: "1.2em", "text-anchor": "end" }, name in frame.updates ? short(ratios[index]) : "no update");
}

const rows = names.map((name) => [element("code", name), element("div"), element("div"), element("div")]);
byId("layers").append(...["", "activations", "gradients", "update ÷ weights"].map((title) => element("b", title)), ...rows.flat());

function drawLayers(frame) {
  byId("layers-at").textContent = frame.layers_at === frame.step ? "" : `, as last seen at step ${wholeNumber(frame.layers_at)}`;
  names.forEach((name, k) => {
    const [layer, [, activations, gradients, updates]] = [frame.layers[name], rows[k]];
    if (!layer) return [activations, gradients, updates].forEach((box) => box.replaceChildren());
    histogram(activations, `Activations of ${name}`, layer.activations, POSITIVE);
    histogram(gradients, `Gradients of ${name}`, layer.gradients, COLOURS[2]);
    drawUpdates(updates, name, frame);
  });
}

player.draw = (index) => {
  const frame = frames[index];
  if (!frame) return "No steps";
  if (frame.network.length) drawNetwork(frame, edges, largestWeight);
  if (frame.maps && !data.problem) drawFit(frame.maps);
  drawLoss(frame);
  drawGradients(frame);
  drawLayers(frame);
  address.write({ step: frame.step });
  return `Step ${wholeNumber(frame.step)} of ${wholeNumber(record.count)}`;
};

function colourBy(kind) {
  edges = kind;
  byId("by-weight").ariaPressed = kind === "weights";
  byId("by-gradient").ariaPressed = kind === "gradient";
  player.show(player.current);
}
keys.w = byId("by-weight").onclick = () => colourBy("weights");
keys.g = byId("by-gradient").onclick = () => colourBy("gradient");

function followAddress() {
  const index = steps.findIndex((step) => step >= Number(address.read().step ?? Infinity));
  player.go(index < 0 ? player.last : index);
}

const shown = {
  network: frames.some((frame) => frame.network.length),
  fit: data && frames.length,
  loss: frames.length,
  depth: names.length,
  time: frames.some((frame) => Object.values(frame.layers).some((layer) => layer.uses > 1)),
  layers: names.length,
};
for (const [id, isShown] of Object.entries(shown)) byId(`${id}-part`).hidden = !isShown;
byId("fit-key").textContent = data?.problem ?? "";
Object.assign(player, { last: Math.max(frames.length - 1, 0), milliseconds: 120 });
drawFindings();
player.start(followAddress, document.body);
