// The panel beside the picture: what a frame reads and gives, and where it leads.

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
