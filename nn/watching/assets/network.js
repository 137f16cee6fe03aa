// The network as neurons and edges, and what it makes of the plane. Orange is negative or class 0, and blue positive or class 1.
const { data } = record;
const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const channels = (colour) => [1, 3, 5].map((k) => parseInt(colour.slice(k, k + 2), 16));
const tint = (colour, strength) => channels(colour).map((x) => 255 + (x - 255) * strength);
const twoSided = (level, most) => tint(level < 0.5 ? NEGATIVE : POSITIVE, most * Math.abs(2 * level - 1));

// A grid of levels as a picture, which the browser smooths. With `classes`, a level is how far the best is ahead.
function heatMap(svg, { levels, classes }, place, most = 0.6) {
  const [strengths, winners] = [bytes(levels), classes && bytes(classes)];
  const width = data.low.length === 2 ? Math.sqrt(strengths.length) : strengths.length;
  const canvas = element("canvas", "", { width, height: strengths.length / width });
  const image = new ImageData(width, canvas.height);
  strengths.forEach((level, k) => {
    const colour = winners ? tint(COLOURS[winners[k] % COLOURS.length], 0.08 + (most * level) / 300) : twoSided(level / 255, most);
    image.data.set([...colour, 255], 4 * ((canvas.height - 1 - Math.floor(k / width)) * width + (k % width)));
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  shape(svg, "image", { href: canvas.toDataURL(), preserveAspectRatio: "none", ...place });
}

// Where the level crosses a half: a stroke through each cell of the grid whose corners disagree.
function boundary(levels, x, y) {
  const side = Math.sqrt(levels.length);
  const at = (i, j) => `${x.from + ((x.to - x.from) * i) / (side - 1)},${y.from + ((y.to - y.from) * j) / (side - 1)}`;
  let d = "";
  for (let j = 0; j + 1 < side; j++) {
    for (let i = 0; i + 1 < side; i++) {
      const corners = [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]].map(([a, b]) => [a, b, levels[b * side + a] - 127.5]);
      const crossings = corners.flatMap(([a, b, v], k) => {
        const [c, e, w] = corners[(k + 1) % 4];
        return v * w < 0 ? [at(a + ((c - a) * v) / (v - w), b + ((e - b) * v) / (v - w))] : [];
      });
      d += crossings.map((point, k) => (k % 2 ? "L" : "M") + point).join("");
    }
  }
  return d;
}

function drawFit({ output }) {
  const [xs, height] = [[data.low[0], data.high[0]], Math.min(byId("fit").clientWidth, 21 * rem())];
  if (output.curves) {
    const heights = data.heights.flat();
    const [least, most] = [Math.min(...heights), Math.max(...heights)];
    const [svg, x, y] = chart(byId("fit"), "The fitted curve", xs, [least - (most - least) / 5, most + (most - least) / 5], { height, xTitle: "input" });
    output.curves.forEach((curve, k) => {
      data.heights[k]?.forEach((target, i) => dot(svg, x(data.points[i][0]), y(target), `${COLOURS[k + 1]}80`, short(target)));
      line(svg, curve.map((_, i) => xs[0] + ((xs[1] - xs[0]) * i) / (curve.length - 1)), curve, x, y, output.curves.length > 1 ? COLOURS[k + 1] : "var(--current)", { style: "stroke-width: 3" });
    });
    return;
  }
  const [svg, x, y] = chart(byId("fit"), "The decision boundary", xs, [data.low[1], data.high[1]], { height, xTitle: "input 1 across, input 2 up" });
  heatMap(svg, output, { x: x.from, y: y.to, width: x.to - x.from, height: y.from - y.to });
  if (!output.classes) shape(svg, "path", { d: boundary(bytes(output.levels), x, y), stroke: "var(--ink)", fill: "none" });
  data.points.forEach(([a, b], k) => {
    const fill = data.classes ? COLOURS[data.classes[k] % COLOURS.length] : `rgb(${twoSided(data.levels[k], 1)})`;
    dot(svg, x(a), y(b), fill, `${short(a)}, ${short(b)}`, rem() / (data.points.length > 20 ? 4.2 : 2.2));
  });
}

// `kind` is "weights" or "gradient". Weights keep one scale throughout, so that they are seen to grow.
function drawNetwork({ network, maps }, kind, largestWeight) {
  const counts = [network[0].weights[0].length, ...network.map((layer) => layer.weights.length)];
  const pitch = Math.min(Math.max((19 * rem()) / Math.max(...counts), 2 * rem()), 4 * rem());
  const height = pitch * Math.max(...counts) + 1.4 * rem();
  const [svg, width] = sheet(byId("network"), height, "Neurons and edges");
  const side = Math.min(0.84 * pitch, width / counts.length / 2);
  const x = scale([0, network.length], 1.8 * rem(), width - 1.8 * rem());
  const y = (column, unit) => (height - 1.4 * rem()) / 2 + pitch * (unit - (counts[column] - 1) / 2);
  const largest = Math.max(kind === "weights" ? largestWeight : 0, largestOf(network, kind)) || 1;
  network.forEach((layer, k) => layer[kind].forEach((row, j) => row.slice(0, counts[k]).forEach((value, i) => {
    const [from, to, share] = [x(k) + side / 2, x(k + 1) - side / 2, Math.abs(value) / largest];
    const d = `M${from},${y(k, i)} C${(from + to) / 2},${y(k, i)} ${(from + to) / 2},${y(k + 1, j)} ${to},${y(k + 1, j)}`;
    const stroke = value === null ? "var(--trouble)" : value < 0 ? NEGATIVE : POSITIVE;
    const edge = shape(svg, "path", { class: "edge", d, stroke, fill: "none", "stroke-width": 0.5 + (share * rem()) / 3, opacity: 0.2 + 0.7 * Math.sqrt(share) });
    shape(edge, "title", {}, `${kind === "weights" ? "" : "gradient of "}${layer.name}, from ${i} to ${j}: ${short(value)}`);
  })));
  counts.forEach((count, k) => {
    for (let unit = 0; unit < count; unit++) {
      const place = { x: x(k) - side / 2, y: y(k, unit) - side / 2, width: side, height: side };
      const levels = maps?.units[k - 1]?.[unit];
      const map = levels ? { levels } : k === network.length && count === 1 && maps?.output.levels && maps.output;
      if (map) heatMap(svg, map, place, 0.9);
      shape(svg, "rect", { class: "neuron", ...place, rx: map ? 2 : side / 2, fill: map ? "none" : "#fff", stroke: "var(--ink)" });
      if (!k) shape(svg, "text", { x: x(0), y: y(0, unit), dy: "0.35em", "text-anchor": "middle" }, `x${unit + 1}`);
    }
    const units = k ? network[k - 1].units : count;
    const label = units > count ? `${count} of ${units}` : !k ? "input" : k === network.length ? "output" : `hidden ${k}`;
    shape(svg, "text", { x: x(k), y: height - 2, "text-anchor": "middle" }, counts.length > 6 ? label.replace("hidden ", "") : label);
  });
  byId("network-key").textContent = `Blue is positive, orange negative, and full thickness is ${short(largest)}.${maps?.units.length ? " Each square shows a unit's output for every input." : ""}`;
}

const largestOf = (network, kind) => Math.max(0, ...network.flatMap((layer) => layer[kind].flat().map(Math.abs)));
