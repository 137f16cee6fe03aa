// Finding a value or a module by its name.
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
