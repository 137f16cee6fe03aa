// Panning and zooming a picture, by mouse, fingers or keys. Its layout never changes.
const stage = {
  box: byId("stage"),
  svg: null,
  x: 0,
  y: 0,
  scale: 1,

  put(svg) {
    this.svg = svg;
    const { width, height } = svg.viewBox.baseVal;
    Object.assign(this, { width, height });
    Object.assign(svg.style, { width: `${width}px`, height: `${height}px` });
    this.box.replaceChildren(svg);
    this.reset();
  },

  // As large as its width allows, but never too small to read.
  reset() {
    this.centre(Math.max(rem() / 17, Math.min(rem() / 10, this.box.clientWidth / this.width)));
  },

  fit() {
    this.centre(Math.min(this.box.clientWidth / this.width, this.box.clientHeight / this.height));
  },

  centre(scale) {
    Object.assign(this, { x: 0, y: 0, scale });
    this.pan((this.box.clientWidth - this.width * scale) / 2, Math.max(0, (this.box.clientHeight - this.height * scale) / 2));
  },

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.svg.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
  },

  zoom(factor, x = this.box.clientWidth / 2, y = this.box.clientHeight / 2) {
    const change = Math.max(0.02, Math.min(8, this.scale * factor)) / this.scale;
    this.scale *= change;
    this.pan((this.x - x) * (change - 1), (this.y - y) * (change - 1));
  },

  // The last of the parts counts most. On a narrow screen, a wide card is shrunk to fit.
  bringIntoView(parts) {
    const within = this.box.getBoundingClientRect();
    const widths = parts.filter((part) => part.matches(".node")).map((part) => part.getBBox().width + 10);
    const fitting = Math.max(within.width / Math.max(...widths, 1), 0.6);
    if (fitting < this.scale && this.scale <= 1) this.zoom(fitting / this.scale);
    const shift = (before, after) => (before > 0 ? before : Math.max(Math.min(after, 0), before));
    for (const part of parts) {
      const box = part.getBoundingClientRect();
      const margin = within.height / 16;
      this.pan(
        shift(within.left + 4 - box.left, within.right - 4 - box.right),
        shift(within.top + margin - box.top, within.bottom - margin - box.bottom),
      );
    }
  },
};

const fingers = new Map(); // where each pointer that is down was last
let dragged = 0; // pixels since it went down. A drag is not a click

stage.box.onpointerdown = (event) => {
  if (!fingers.size) dragged = 0;
  fingers.set(event.pointerId, [event.clientX, event.clientY]);
};
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => fingers.delete(event.pointerId));
addEventListener("pointermove", (event) => {
  if (!fingers.has(event.pointerId)) return;
  const [[x, y], now] = [fingers.get(event.pointerId), [event.clientX, event.clientY]];
  const other = [...fingers].find(([id]) => id !== event.pointerId)?.[1];
  fingers.set(event.pointerId, now);
  dragged += Math.hypot(now[0] - x, now[1] - y);
  stage.pan((now[0] - x) / fingers.size, (now[1] - y) / fingers.size);
  if (!other) return;
  const { left, top } = stage.box.getBoundingClientRect();
  const apart = ([a, b]) => Math.hypot(a - other[0], b - other[1]) || 1;
  stage.zoom(apart(now) / apart([x, y]), (now[0] + other[0]) / 2 - left, (now[1] + other[1]) / 2 - top);
});
stage.box.addEventListener("wheel", (event) => {
  if (window !== window.top && !document.hasFocus()) return; // let a notebook scroll past
  event.preventDefault();
  const { left, top } = stage.box.getBoundingClientRect();
  stage.zoom(Math.exp(-event.deltaY / 500), event.clientX - left, event.clientY - top);
}, { passive: false });

keys["+"] = keys["="] = byId("zoom-in").onclick = () => stage.zoom(1.25);
keys["-"] = byId("zoom-out").onclick = () => stage.zoom(0.8);
keys[0] = byId("fit").onclick = () => stage.fit();
keys.ArrowUp = () => stage.pan(0, 80);
keys.ArrowDown = () => stage.pan(0, -80);
