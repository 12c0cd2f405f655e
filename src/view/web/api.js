// The page's questions. A server answers them, or the answers that the page carries do.

const carried = document.getElementById("data").textContent;
export const isServed = carried === "";

const decoded = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const unpacked = (bytes) => new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const held = isServed ? null : unpacked(decoded(carried));

function need(value, what) {
  if (value?.error) throw new Error(value.error);
  if (value) return value;
  throw new Error(`This page does not hold ${what}. \`clrewind view\` on the trace shows it.`);
}

function heldState(all, { dispatch, item, step = 0, frame = 0, command, element }) {
  const anyItem = Object.keys(all.states).find((key) => key.startsWith(`${dispatch} `));
  const find = (key, number) => {
    if (all.no_steps && !anyItem) throw new Error(all.no_steps);
    const { steps, log } = need(all.states[key], "that work-item");
    return { ...steps[Math.min(number, steps.length - 1)], log };
  };
  let here = find(item ? `${dispatch} ${item}` : anyItem, step);
  let said = null;
  if (element) {
    const [argument, start] = element;
    const writer = (back) => all.writers[`${dispatch} ${argument} ${start - back}`];
    const found = Array.from({ length: 128 }, (_, back) => writer(back)).find((own) => own?.end > start);
    said = need(found, "the work-item that writes that; the frame marks those that it has").said;
  } else if (command?.startsWith("item ")) {
    said = { moves: true, to: [dispatch, `${command.slice(5)},0,0`.split(",").slice(0, 3).map(Number), step] };
  } else if (command) {
    said = here.leads[command] ?? { error: "This is the outermost frame." };
  }
  if (said?.moves) here = find(`${said.to[0]} ${said.to[1]}`, said.to[2]);
  return { ...(here.frames[said?.moves ? 0 : frame] ?? here.frames[0]), log: here.log, said };
}

const answers = {
  state: heldState,
  source: (all, { dispatch }) => need(all.sources[dispatch], "that dispatch"),
  arguments: (all, { dispatch }) => need(all.arguments[dispatch], "the buffers of that dispatch"),
  rows(all, { kind, lane, text, from, count, near }) {
    const has = (row) => (row.text ?? row.kernel).toLowerCase().includes(text.toLowerCase());
    const found = all.rows[kind].rows.filter((row) => row && (!lane || row.lane === lane) && has(row));
    const left = all.rows[kind].total - all.rows[kind].rows.length;
    return { total: found.length, left, near: found.findIndex((row) => row.index >= near), rows: found.slice(from, from + count) };
  },
  bytes(all, { dispatch, argument, side, offset, length }) {
    const find = (name) => all.bytes[`${dispatch} ${argument} ${name}`];
    const isInput = !all.arguments[dispatch].arguments.find((own) => own.index === argument).is_output;
    const part = need(find(isInput ? "after" : side), "those bytes");
    part.bytes ??= decoded(part.data);
    const [start, end] = [offset - part.offset, Math.min(offset + length, part.size) - part.offset];
    need(start >= 0 && end <= part.bytes.length, `bytes other than ${part.offset} to ${part.offset + part.bytes.length}`);
    return part.bytes.slice(start, end).buffer;
  },
};

/** The keys of the elements whose writers the page holds. */
export const heldWriters = async () => (isServed ? [] : Object.keys((await held).writers));

let waiting = 0;

export async function ask(name, query = {}) {
  if (!isServed) return answers[name] ? answers[name](await held, query) : need((await held)[name], "that");
  const busy = document.getElementById("busy");
  const timer = setTimeout(() => (busy.textContent = "Working…"), 300);
  waiting += 1;
  try {
    const response = await fetch(name, { method: "POST", body: JSON.stringify(query) }).catch(() => {
      throw new Error("`clrewind view` has ended.");
    });
    if (!response.ok) throw new Error(await response.text());
    return await (name === "bytes" || name === "heat" ? response.arrayBuffer() : response.json());
  } finally {
    clearTimeout(timer);
    if (--waiting === 0) busy.textContent = "";
  }
}
