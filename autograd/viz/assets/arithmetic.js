// The arithmetic behind a number that has been clicked, with its terms lit.

// One line, such as dW[0, 1] = 0.5 * (-2) + 1 * 3 = 2. `lit` is given the key and the place of each term.
function workedOut(start, { template, gaps, results }, place, lit) {
  const line = element("code", start);
  const parts = template.split(/ǂ(\d+)/);
  parts.forEach((part, i) => {
    if (i % 2 === 0) return line.append(part.replaceAll(" * ", " × "));
    const [key, places] = gaps[part];
    const text = elements[key][places[place]];
    const isBare = !/^-|j$/.test(text) || (/(^|\(|, )$/.test(parts[i - 1]) && !parts[i + 1].startsWith("**") && !/j$/.test(text));
    const term = line.appendChild(element("mark", isBare ? text : `(${text})`));
    if (key in arrays) term.dataset.tip = subscripted(nameOf(key), maps[arrays[key]].shape, places[place]);
    lit.push([key, places[place]]);
  });
  if (parts.length !== 3 || parts[0] || parts[2]) line.append(` = ${results[place]}`);
  return line;
}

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

document.querySelector("aside").addEventListener("click", ({ target }) => {
  if (target.matches("td")) showArithmetic(target.dataset.key, Number(target.dataset.place));
});
