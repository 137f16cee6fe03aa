// Arrays in the panel, as tables and heat maps. An array's key is "v12" for a value and "g12" for its gradient.
const { values, arrays, maps, palette, elements } = record;
const valueOf = (key) => values[key.slice(1)];
const nameOf = (key) => valueOf(key)[key[0] === "g" ? "gradient" : "name"];
const shapeOf = ({ shape }) => (shape?.length ? `(${shape.join(", ")}${shape.length > 1 ? "" : ","})` : shape ? "scalar" : "");

// Such as W[2, 0], from a flat place.
function subscripted(name, shape, place) {
  const index = [];
  for (const size of [...shape].reverse()) {
    index.unshift(place % size);
    place = Math.floor(place / size);
  }
  return index.length ? `${name}[${index.join(", ")}]` : name;
}

function figure(key, map = maps[arrays[key]], name = nameOf(key)) {
  const [whole, caption, table] = ["figure", "figcaption", "table"].map((tag) => element(tag));
  caption.append(element("b", name), ` ${shapeOf(map)} ${map.remark}${map.places ? "; the largest of each block" : ""}`);
  (map.fills ?? []).forEach((fills, i) => {
    const row = table.insertRow();
    fills.forEach((fill, j) => {
      const k = i * fills.length + j;
      const cell = row.appendChild(element("td", map.texts?.[i][j], { tabIndex: k ? -1 : 0 }));
      const place = map.places?.[k] ?? k;
      Object.assign(cell.dataset, { key, place, tip: `${subscripted(name, map.shape, place)} = ${map.numbers[k]}` });
      cell.style.background = palette[fill];
    });
  });
  const widths = map.texts?.[0].map((_, j) => Math.max(...map.texts.map((row) => row[j].length)) + 0.7) ?? [1];
  table.style.setProperty("--letters", widths.reduce((a, b) => a + b));
  whole.append(caption, table);
  return whole;
}

function showTip(target) {
  const tip = byId("tip");
  tip.textContent = target.closest?.("[data-tip]")?.dataset.tip ?? "";
  tip.hidden = !tip.textContent;
  const { left, top } = target.getBoundingClientRect?.() ?? {};
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(left, innerWidth - tip.offsetWidth))}px`;
  tip.style.top = `${top - tip.offsetHeight - 4}px`;
}
for (const type of ["pointerover", "focusin"]) document.addEventListener(type, (event) => showTip(event.target));

// Tab reaches each table once, and the arrow keys move about in it.
document.querySelector("aside").addEventListener("keydown", (event) => {
  const cell = event.target.closest("td");
  const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!cell || !(move || event.key === "Enter" || event.key === " ")) return;
  event.preventDefault();
  if (move) cell.closest("table").rows[cell.parentNode.rowIndex + move[0]]?.cells[cell.cellIndex + move[1]]?.focus();
  else cell.click();
});
