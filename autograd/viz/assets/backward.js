// The page of a backward pass. It shows one view at a time: the whole, or the inside of a card that has been opened.
const { views, trouble } = record;
let view = null;
let timeline = []; // the view's backward pass, after its forward pass if that is switched on
let playsForward = false;

const isForward = (frame) => frame.number === undefined;
const here = () => timeline[player.current];
const inPicture = (selector) => [...stage.svg.querySelectorAll(selector)];
const button = (text, onclick) => element("button", text, { onclick });

// The picture.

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

// The panel.

function drawPanel(parts) {
  for (const id of ["sums", "warning", "forward", "line", "rule", "notes", "incoming", "operands", "outgoing", "links", "remark"]) {
    const children = [parts[id] ?? []].flat().filter(Boolean);
    byId(id).replaceChildren(...children);
    if (byId(`${id}-part`)) byId(`${id}-part`).hidden = !children.length;
  }
  document.querySelector("aside").scrollTop = 0;
  byId("tip").hidden = true;
  light([]);
}

function results(frame) {
  if (frame.added === undefined) return frame.result && figure(frame.result);
  const name = nameOf(frame.result);
  const total = frame.soFar === undefined ? [undefined, `${name}, complete`] : [maps[frame.soFar], `${name} so far`];
  return [figure(frame.result, maps[frame.added], `added to ${name}`), figure(frame.result, ...total)];
}

function linksOf(frame) {
  const card = frame.cards?.[0];
  const links = frame.opens ? [button("Open this card", () => openCard(frame.opens))] : [];
  return card && !isForward(frame) ? [...links, ...stepLinks(card)] : links;
}

const stepsOf = (id) => view.backward.filter((frame) => frame.rule && (frame.arrow === id || frame.cards.includes(id)));

function stepLinks(id) {
  const links = stepsOf(id).slice(0, 12).map(({ number }) => button(number, () => goToStep(number)));
  return links.length > 1 ? [element("span", "Steps of this card:"), ...links] : [];
}

function isTroubled(frame) {
  if (!trouble || views[trouble.view] !== view) return false;
  return trouble.step ? frame.number === trouble.step : frame.value === trouble.value;
}

player.draw = (index) => {
  const frame = timeline[index];
  drawPanel({
    ...frame,
    sums: null,
    warning: isTroubled(frame) && trouble.message,
    line: values[frame.value]?.line,
    notes: frame.notes?.map((note) => element("p", note)),
    incoming: frame.incoming && figure(frame.incoming),
    operands: frame.operands?.map((key) => figure(key)),
    outgoing: results(frame),
    links: linksOf(frame),
    remark: frame === view.backward[0] ? `${frame.remark} Press → for the next step. Click a card, an arrow or a number. ${view.notice}` : frame.remark,
  });
  drawPicture(frame);
  address.write({ ...(isForward(frame) ? { forward: index + 1 } : { step: frame.number }), ...(view !== views[0] && { open: views.indexOf(view) }) });
  return isForward(frame) ? `Forward ${index + 1} of ${view.forward.length}` : `Step ${frame.number} of ${record.count}`;
};

// For a value that has no step here.
function describe(number) {
  const { definition, line } = values[number];
  const figures = ["v", "g"].map((kind) => kind + number).filter((key) => key in arrays).map((key) => figure(key));
  drawPanel({ forward: definition, line, outgoing: figures, warning: trouble?.value === Number(number) && trouble.message });
  const card = byId(cardOf(number));
  for (const part of inPicture(".node, .edge")) part.classList.toggle("current", part === card);
  if (card) stage.bringIntoView([card]);
}

const cardOf = (number) => Object.keys(view.cards).find((id) => view.cards[id].includes(Number(number)));

// The arithmetic behind a number.

function light(terms, chosen) {
  const wanted = new Set(terms.map(String));
  for (const cell of document.querySelectorAll("polygon[data-key], td[data-key]")) {
    const id = `${cell.dataset.key},${cell.dataset.place}`;
    cell.classList.toggle("lit", wanted.has(id));
    cell.classList.toggle("chosen", id === String(chosen));
  }
}

function showArithmetic(key, place) {
  const isGradient = key[0] === "g";
  const all = (isGradient ? view.backward : view.forward).filter((frame) => frame.result === key);
  const sofar = isGradient ? all.filter((frame) => frame.number <= (here().number ?? -1)) : all;
  if (isGradient && all.length && !sofar.length) return goToStep(all[0].number), showArithmetic(key, place);
  const name = subscripted(nameOf(key), maps[arrays[key]].shape, place);
  const lit = [];
  const lines = sofar.slice(-8).map((frame) => {
    const start = `${name} ${frame.added === undefined ? "=" : "+="} `;
    return frame.sums ? workedOut(start, frame.sums, place, lit) : element("code", frame.rule ?? frame.forward);
  });
  const last = sofar.at(-1);
  const map = maps[last?.soFar ?? arrays[key]];
  if (!last?.sums || last.added !== undefined) {
    const number = map.numbers?.[map.places ? map.places.indexOf(place) : place];
    lines.push(element("code", number && `${name} = ${number}${last?.soFar === undefined ? "" : " so far"}`));
  }
  const rule = last && element("code", last.rule ?? last.forward);
  byId("sums").replaceChildren(...(last?.sums && last !== here() && sofar.length === 1 ? [rule] : []), ...lines);
  byId("sums-part").hidden = false;
  document.querySelector("aside").scrollTop = 0;
  player.play(false);
  light(lit, [key, place]);
}

// Moving about.

function useFrames() {
  timeline = [...(playsForward ? view.forward : []), ...view.backward];
  player.last = timeline.length - 1;
  byId("forward-pass").ariaPressed = playsForward;
}

function enter(index) {
  if (view === views[index]) return;
  const hadFocus = stage.box.contains(document.activeElement) || document.activeElement === byId("close");
  view = views[index];
  if (!view.svg) prepare(view);
  const titles = [];
  for (let each = view; each.title; each = views[each.outer]) titles.unshift(each.title);
  byId("inside").textContent = titles.join(" › ");
  byId("path").hidden = !index;
  stage.put(view.svg);
  useFrames();
  if (hadFocus) inPicture(".node")[0].focus({ preventScroll: true });
}

function goToStep(number) {
  const index = timeline.findIndex((frame) => frame.number >= number);
  player.go(index < 0 ? player.last : index);
}

function goToMaking(number) {
  playsForward = true;
  useFrames();
  player.go(Math.max(timeline.findIndex((frame) => frame.value >= number), 0));
}

function openCard(index) {
  const wasForward = isForward(here());
  enter(index);
  if (wasForward) goToMaking(0);
  else goToStep(0);
}

function closeCard() {
  if (view === views[0]) return;
  const [inner, frame] = [views.indexOf(view), here()];
  enter(view.outer);
  const own = view.backward.filter((x) => x.rule && x.opens === inner);
  if (isForward(frame)) goToMaking(frame.value);
  else goToStep((own.find((x) => x.number >= frame.number) ?? own.at(-1) ?? frame).number);
}

// The first step of a card or an arrow, and the next one on each further click.
function goToPart(id) {
  const steps = stepsOf(id);
  const made = view.forward.find((frame) => frame.cards[0] === id);
  if (made && (isForward(here()) || !steps.length)) return goToMaking(made.value);
  if (!steps.length) return id in view.cards && describe(view.cards[id][0]);
  goToStep(steps[(steps.indexOf(here()) + 1) % steps.length].number);
  byId("links").replaceChildren(...linksOf({ cards: [id], number: 0, opens: view.opens[view.cards[id]?.[0]] }));
  byId("links-part").hidden = !byId("links").childElementCount;
}

function goToValue(number) {
  enter(values[number].view);
  const frame = view.backward.findLast((x) => x.result === `g${number}`);
  goToStep(frame?.number ?? here()?.number ?? 0);
  if (!frame) describe(number);
}

function goToTrouble() {
  enter(trouble.view);
  if (trouble.step) return goToStep(trouble.step);
  goToMaking(trouble.value);
  if (here().value !== trouble.value) describe(trouble.value);
}

function activate(target) {
  const [opener, badge, part] = ["[id^=a_open]", "[id^=a_step]", ".node, .edge"].map((kind) => target.closest(kind));
  if (opener) openCard(view.opens[opener.id.slice(6)]);
  else if (badge) goToStep(Number(badge.id.slice(6)));
  else if (target.dataset.key && !target.closest(".empty")) showArithmetic(target.dataset.key, Number(target.dataset.place));
  else if (part) goToPart(part.id);
}

stage.box.onclick = (event) => dragged < 6 && activate(event.target);
stage.box.onkeydown = (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  activate(event.target);
};
stage.box.addEventListener("focusin", (event) => event.target.matches(":focus-visible") && stage.bringIntoView([event.target]));
document.querySelector("aside").addEventListener("click", ({ target }) => {
  if (target.matches("td")) showArithmetic(target.dataset.key, Number(target.dataset.place));
});

keys.Escape = byId("close").onclick = closeCard;
keys["/"] = () => byId("search").focus();
keys.f = byId("forward-pass").onclick = () => {
  playsForward = !playsForward;
  useFrames();
  player.go(0);
};
if (trouble) {
  keys.n = goToTrouble;
  document.body.style.setProperty("--trouble", trouble.colour);
  Object.assign(byId("trouble"), { hidden: false, textContent: `First ${trouble.word}`, onclick: goToTrouble });
}

// Searching.

const names = [...Object.entries(values).map(([number, { name }]) => [name, number]), ...Object.entries(record.modules)];

byId("search").oninput = ({ target }) => {
  const wanted = target.value.trim();
  const isExact = ([name, number]) => name === wanted || values[number].gradient === wanted;
  const hits = wanted ? names.filter((x) => isExact(x) || x[0].toLowerCase().includes(wanted.toLowerCase())) : [];
  hits.sort((a, b) => isExact(b) - isExact(a) || a[0].length - b[0].length);
  const choose = (number) => () => {
    byId("matches").hidden = true;
    byId("play").focus();
    goToValue(number);
  };
  const rest = hits.length > 10 ? `and ${hits.length - 10} more: type on` : hits.length ? "" : "No such name";
  byId("matches").replaceChildren(...hits.slice(0, 10).map(([name, number]) => button(name, choose(number))), ...(rest ? [element("p", rest)] : []));
  byId("matches").hidden = !wanted;
};
byId("finder").onkeydown = (event) => {
  const first = byId("matches").querySelector("button");
  if (event.key === "Enter" && event.target === byId("search")) first?.click();
  else if (event.key === "ArrowDown") (event.target === byId("search") ? first : event.target.nextElementSibling)?.focus();
  else if (event.key === "ArrowUp") (event.target.previousElementSibling ?? byId("search")).focus();
  else if (event.key === "Escape") (byId("matches").hidden = true), byId("play").focus();
  else return;
  event.preventDefault();
};
document.addEventListener("pointerdown", ({ target }) => (byId("matches").hidden ||= !target.closest("#finder")));

// Starting.

function followAddress() {
  const { open = 0, forward, step = record.start } = address.read();
  enter(Object.hasOwn(views, open) && views[open].picture ? Number(open) : 0);
  if (forward) goToMaking(view.forward[forward - 1]?.value ?? 0);
  else goToStep(Number(step) || 0);
}

byId("legend").append("gradient size ", ...record.legend.map(([power, colour]) => element("span", power, { style: `background: ${colour}` })));
addEventListener("hashchange", followAddress);
followAddress();

// Also runs once the stage first has a size, which in a notebook may be long after loading.
let stageWidth = stage.box.clientWidth;
new ResizeObserver(() => {
  if (stageWidth === stage.box.clientWidth) return;
  stageWidth = stage.box.clientWidth;
  stage.reset();
  player.show(player.current);
}).observe(stage.box);
