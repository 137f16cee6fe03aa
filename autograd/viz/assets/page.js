// What every page has: its data, and a player that moves through frames. Names reach a page only as text.
"use strict";
const byId = (id) => document.getElementById(id);
const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);
const record = JSON.parse(byId("record").textContent);

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

// The part of the URL after #, so that a link or a reload comes back to the same place. A notebook's frame has none.
const address = {
  read: () => Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
  write(place) {
    if (location.protocol !== "about:") history.replaceState(null, "", `#${new URLSearchParams(place)}`);
  },
};

const player = {
  current: 0,
  last: 0,
  milliseconds: 1400,
  timer: null,
  draw: null, // a page sets this. It shows a frame, and returns the words for its position

  // Go where the URL says, and draw again whenever `box` changes width. In a notebook it may get its first one late.
  start(followAddress, box, onNewWidth) {
    addEventListener("hashchange", followAddress);
    followAddress();
    let width = box.clientWidth;
    new ResizeObserver(() => {
      if (width === box.clientWidth) return;
      onNewWidth?.();
      this.show(this.current);
      width = box.clientWidth;
    }).observe(box);
  },

  show(index) {
    this.current = Math.max(0, Math.min(this.last, index));
    Object.assign(byId("slider"), { max: this.last, value: this.current });
    for (const [id, end] of [["previous", 0], ["next", this.last]]) {
      if (this.current === end && document.activeElement === byId(id)) byId("play").focus(); // or the keys would go dead
      byId(id).disabled = this.current === end;
    }
    byId("position").textContent = byId("slider").ariaValueText = this.draw(this.current);
  },

  go(index) {
    this.play(false);
    this.show(index);
  },

  play(on) {
    clearInterval(this.timer);
    this.timer = on ? setInterval(() => this.advance(), this.milliseconds) : null;
    byId("play").textContent = on ? "Pause" : "Play";
  },

  advance() {
    this.show(this.current + 1);
    if (this.current === this.last) this.play(false);
  },

  toggle() {
    this.play(!this.timer);
    if (this.timer && this.current === this.last) this.show(0);
    else if (this.timer) this.advance();
  },
};

const keys = {
  ArrowLeft: () => player.go(player.current - 1),
  ArrowRight: () => player.go(player.current + 1),
  Home: () => player.go(0),
  End: () => player.go(player.last),
  " ": () => player.toggle(),
};

byId("previous").onclick = keys.ArrowLeft;
byId("next").onclick = keys.ArrowRight;
byId("play").onclick = keys[" "];
byId("slider").oninput = (event) => player.go(Number(event.target.value));
document.addEventListener("keydown", (event) => {
  const belongsToTarget = event.target.matches(event.key === " " ? "button, summary, select, [type=search]" : "select, [type=search]");
  if (!keys[event.key] || belongsToTarget || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});
