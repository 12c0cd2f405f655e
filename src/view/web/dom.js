// Making elements, and the address of a view. Text only ever becomes text nodes.

export function make(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(key, value);
  }
  fill(element, children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

/** Gives `shown` the contents of `fresh`, and keeps each node that is of the same kind, listeners and all. */
export function mend(shown, fresh) {
  const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
  old.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, at) => {
    if (!old[at]) shown.append(node);
    else if (["nodeName", "className", "title"].some((key) => old[at][key] !== node[key])) old[at].replaceWith(node);
    else if (node.nodeName !== "#text") mend(old[at], node);
    else if (old[at].data !== node.data) old[at].data = node.data;
  });
}

/** A list of names and values, without those that are empty. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => (value ?? "") !== "");
  return make("dl", {}, known.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

export function choices(label, names, chosen, choose) {
  const button = ([key, text]) => make("button", { "aria-pressed": key === chosen, onclick: () => choose(key) }, text);
  return make("span.group", { role: "group", "aria-label": label }, Object.entries(names).map(button));
}

export function field(label, value, change, placeholder = "") {
  const onchange = (event) => change(event.target.value.trim());
  return make("label", {}, label, make("input.short", { value, placeholder, name: label, onchange }));
}

export function menu(label, options, chosen, choose) {
  const option = ([value, text]) => make("option", { value, selected: `${value}` === `${chosen}` ? "" : null }, text);
  const onchange = (event) => choose(event.target.value);
  return make("label", {}, label, make("select", { name: label, onchange }, options.map(option)));
}

export const failure = (error) => make("div.note.bad", { role: "alert" }, error.message);

export function address(view, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given).toString().replaceAll("%2C", ",");
  return `#${view}${query && "?"}${query}`;
}

/** Changes the address, and leaves the view as it is. Browsers limit how often that may be done. */
export function remember(view, parameters, isNew = false) {
  clearTimeout(remember.timer);
  const from = location.hash;
  if (isNew) history.pushState(null, "", address(view, parameters));
  else remember.timer = setTimeout(() => from === location.hash && history.replaceState(null, "", address(view, parameters)), 60);
}

export const stepLink = (at, text) =>
  make("a", { href: address("source", { dispatch: at.dispatch, item: at.item, step: at.step }) }, text);

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function time(microseconds) {
  if (microseconds === null) return "";
  const power = microseconds < 1e3 ? 0 : microseconds < 1e6 ? 1 : 2;
  return `${+(microseconds / 1000 ** power).toFixed(2)} ${["µs", "ms", "s"][power]}`;
}

export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
