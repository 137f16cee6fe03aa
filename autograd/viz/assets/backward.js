// The page of a backward pass. It shows one view at a time: the whole, or the inside of a card that has been opened.
const { views, trouble } = record;
let view = null;
let timeline = []; // the view's backward pass, after its forward pass if that is switched on
let playsForward = false;

const isForward = (frame) => frame.number === undefined;
const here = () => timeline[player.current];
const inPicture = (selector) => [...stage.svg.querySelectorAll(selector)];
const button = (text, onclick) => element("button", text, { onclick });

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

// Starting.

function followAddress() {
  const { open = 0, forward, step = record.start } = address.read();
  enter(Object.hasOwn(views, open) && views[open].picture ? Number(open) : 0);
  if (forward) goToMaking(view.forward[forward - 1]?.value ?? 0);
  else goToStep(Number(step) || 0);
}

byId("legend").append("gradient size ", ...record.legend.map(([power, colour]) => element("span", power, { style: `background: ${colour}` })));
player.start(followAddress, stage.box, () => stage.reset());
