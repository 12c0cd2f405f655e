// Stepping through one work-item.
import { ask, isServed } from "./api.js";
import { facts, failure, field, fill, make, mend, remember } from "./dom.js";
import { bounds, brief, picture } from "./picture.js";

const MOTIONS = [
  ["reverse-finish", "⇤ Out", "F"], ["reverse-next", "↶ Over", "ArrowUp"], ["reverse-step", "← Back", "ArrowLeft"],
  ["step", "Step →", "ArrowRight"], ["next", "Over ↷", "ArrowDown"], ["finish", "Out ⇥", "f"],
];
const TOKENS = /\/\/.*|\/\*[^]*?\*\/|"(?:\\.|[^"\\\n])*"|#\s*\w+|[\w.]+|\n|[^\w\n/"#.]+|[^]/g;
const KEYWORD = /^(#|(_*(kernel|global|local|constant|private|read_only|write_only)|const|void|if|else|for|while|do|switch|case|break|continue|return|goto|struct|union|enum|typedef|static|inline|unsigned|bool|size_t|\w+\dd_t|(u?(char|short|int|long)|half|float|double)\d*)$)/;
const sources = new Map();

function codeLines(lines) {
  const rows = lines.map((_, at) => make("div", { "data-line": at + 1 }));
  let at = 0;
  for (const token of lines.join("\n").match(TOKENS) ?? []) {
    const kind = /^\/[/*]/.test(token) ? "comment" : /^["\d]/.test(token) ? "number" : KEYWORD.test(token) && "keyword";
    token.split("\n").forEach((part, index) => {
      at += index ? 1 : 0;
      if (part) rows[at]?.append(kind ? make(`span.${kind}`, {}, part) : part);
    });
  }
  return rows;
}

const both = (own) => [own.value, own.other && make("span.bad", {}, `  B: ${own.other}`)];

/** Each variable beside the line that first names it, and what the current line reads beside that. */
function inlineValues(state, lines) {
  const beside = new Map();
  const add = (line, own) => beside.set(line, [...(beside.get(line) ?? []), `${own.name} = ${own.value.slice(0, 48)}${own.other ? ` | ${own.other.slice(0, 48)}` : ""}`]);
  const earlier = lines.slice(state.first_line - 1, state.at.line - 1).map((line) => new Set(line.match(/\w+/g)));
  for (const own of state.variables.filter((variable) => !/^[&<]/.test(variable.value))) {
    const at = earlier.findIndex((words) => words.has(own.name));
    if (at >= 0) add(state.first_line + at, own);
  }
  if (state.at.function === state.stack[0].function) state.reads.slice(0, 6).forEach((own) => add(state.at.line, own));
  return beside;
}

async function heatMap(state, source, expression, run) {
  const [width, rows] = source.dimensions > 1 ? source.global : [2 ** Math.ceil(Math.log2(source.global[0]) / 2)];
  const count = source.global[0] * source.global[1];
  const [x, y, z] = state.at.item.map((id, axis) => id - source.offset[axis]);
  const at = `${state.at.file}:${state.at.line}`;
  const bytes = await ask("heat", { dispatch: state.at.dispatch, at, expression, offset: 4 * z * count, length: 4 * count });
  const [values, bits] = [new Float32Array(bytes), new Int32Array(bytes)];
  const absent = (index) => bits[index] === -1;
  const item = (index) => [index % source.global[0], Math.floor(index / source.global[0]), z].map((id, axis) => id + source.offset[axis]);
  const here = y * source.global[0] + x;
  const describe = (index) => `${item(index).slice(0, source.dimensions)}: ${absent(index) || index >= count ? "no value" : brief(values[index])}`;
  return picture({
    label: `${expression} at line ${state.at.line}, in every work-item`, values, channels: 1, picks: [0], absent, ramp: "heat", width, height: rows ?? Math.ceil(count / width),
    ...bounds(values, 1, [0], absent), at: [here % width, Math.floor(here / width)],
    describe: (across, down) => describe(down * width + across), choose: (across, down) => run({ command: `item ${item(down * width + across)}` }, true),
  });
}

export async function sourceView(parameters) {
  const ids = (text) => text?.split(",").map(Number);
  const start = parameters.dispatch ? { dispatch: Number(parameters.dispatch), item: parameters.item && [...ids(parameters.item), 0, 0].slice(0, 3) } : await ask("first");
  let place = { ...start, step: Number(parameters.step ?? 0), frame: Number(parameters.frame ?? 0) };
  let [state, source, shownFile, rows, marks, queue] = [null, null, null, [], [], Promise.resolve()];
  const [code, side, said, heat] = [make("div.code", { tabindex: 0, "aria-label": "Source" }), make("div"), make("pre", { "aria-live": "polite" }), make("div")];
  const [where, counter] = [make("span.group"), make("span.quiet.mono")];
  const slider = make("input.grow", { type: "range", "aria-label": "Step", oninput: () => run(() => ({ step: Number(slider.value), frame: 0 })) });

  function showCode() {
    const key = `${state.at.dispatch} ${state.at.file}`;
    const lines = source.files.find(([name]) => name === state.at.file)?.[1] ?? [];
    if (shownFile !== key) fill(code, (rows = codeLines(lines)));
    shownFile = key;
    marks.forEach((mark) => mark.remove());
    code.querySelector(".here")?.classList.remove("here");
    marks = [...inlineValues(state, lines)].map(([line, values]) => rows[line - 1]?.appendChild(make("span.inline", {}, values.join(", ")))).filter(Boolean);
    const here = rows[state.at.line - 1];
    here?.classList.add("here");
    requestAnimationFrame(() => {
      const top = here ? here.offsetTop - code.offsetTop : 0;
      if (top < code.scrollTop + 40 || top > code.scrollTop + code.clientHeight - 60) code.scrollTop = top - code.clientHeight / 2;
    });
  }

  function showSide() {
    const why = (own, at) => [make("button.link", { title: "Go to where this was written", onclick: () => run({ command: `why $${at + 1}` }, true) }, own.name), both(own)];
    const variable = (own) => [make("span", { title: own.type }, own.name), own.parts.length ? make("details", {}, make("summary", {}, both(own)), facts(own.parts)) : both(own)];
    const frame = (own, at) => make("div", {}, make(at === place.frame ? "b" : "button.link", { onclick: () => run({ frame: at }) }, own.function),
      make("span.quiet", {}, ` ${own.file === "<source>" ? "line " : `${own.file}:`}${own.line}`));
    const hadFocus = side.contains(document.activeElement);
    // Little changes in a step, and laying out the whole again would take most of its time.
    mend(side, make("div", {},
      make("div", {}, state.faults.map((fault) => make("p.bad", {}, `Fault: ${fault}.`)), state.is_past_fault && make("p.bad", {}, "This is past a fault.")),
      make("div", {}, state.reads.length > 0 && [make("h2", {}, "This statement reads"), make("div.mono", { id: "reads" }, facts(state.reads.map(why)))]),
      make("h2", {}, "Variables"), make("div.mono", { id: "variables" }, facts(state.variables.map(variable))),
      make("h2", {}, "Stack"), make("div.mono", {}, state.stack.map(frame)),
      make(state.outcome === "identical" ? "details.quiet" : "details.bad", {}, make("summary", {}, `This log: ${state.outcome}`), state.log)));
    if (hadFocus && !side.contains(document.activeElement)) code.focus();
  }

  async function go(query, isNew) {
    const next = await ask("state", { ...place, ...query });
    const { dispatch, item, step } = (state = next).at;
    if (!sources.has(dispatch)) sources.set(dispatch, await ask("source", { dispatch, item, step }));
    const isElsewhere = !source || dispatch !== place.dispatch || `${item}` !== `${place.item}`;
    source = sources.get(dispatch);
    place = { dispatch, item, step, frame: state.said?.moves ? 0 : Math.min(query.frame ?? place.frame, state.stack.length - 1) };
    remember("source", { ...place, item: item.slice(0, source.dimensions), frame: place.frame || null }, isNew);
    Object.assign(slider, { max: state.steps - 1, value: step });
    fill(counter, `step ${step} of ${state.steps - 1}`);
    if (isElsewhere) {
      fill(where, field("Dispatch", dispatch, (own) => run({ dispatch: Number(own), item: null, step: 0 }, true)),
        field("Work-item", item.slice(0, source.dimensions), (own) => run({ command: `item ${own}` }, true)));
    }
    // The view itself shows the rest of what `why` says.
    const text = state.said?.moves ? state.said.text.replace(/(was written here):[^]*/, "$1.") : state.said?.text;
    const isPlain = MOTIONS.some(([command]) => command === query.command) && !/Breakpoint|Watchpoint/.test(text ?? "");
    said.className = state.said?.error ? "bad" : "";
    fill(said, state.said?.error ?? (isPlain ? "" : text?.trimEnd()));
    showCode();
    showSide();
  }

  /** Questions wait for each other, since each starts where the last has led. */
  function run(query, isNew = false) {
    const step = () => go(typeof query === "function" ? query() : query, isNew);
    queue = queue.then(step).catch((error) => ((said.className = "bad"), fill(said, error.message)));
  }

  await go(parameters.element ? { element: ids(parameters.element) } : {});
  const onEnter = (work) => (event) => event.key === "Enter" && event.target.value.trim() && work(event.target);
  const showHeat = (input) => heatMap(state, source, input.value, run).catch(failure).then((shown) => fill(heat, shown));
  const button = ([command, text, key]) => make("button", { title: `${command} (${key.replace("Arrow", "")})`, onclick: () => run({ command }) }, text);
  const onkeydown = (event) => {
    if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const command = MOTIONS.find((motion) => motion[2] === event.key)?.[0] ?? (/^[1-9]$/.test(event.key) && event.key <= state.reads.length && `why $${event.key}`);
    const step = { Home: 0, End: state.steps - 1 }[event.key];
    if (command || step !== undefined) event.preventDefault();
    if (command) run({ command }, command.startsWith("why"));
    else if (step !== undefined) run({ step, frame: 0 });
  };
  const view = make("div.split", {},
    make("section", {}, code, make("div.said", {}, said,
      isServed ? make("input", { "aria-label": "Debugger command", placeholder: "Any debugger command, such as print x, lanes x or help", onkeydown: onEnter((input) => (run({ command: input.value }, true), input.select())) })
        : make("span.quiet", {}, "← and → step, ↑ and ↓ step over calls, and 1 to 9 go to where a value that is read was written."))),
    make("aside.column", {}, side, isServed && make("div.said", {}, heat,
      make("input", { "aria-label": "Heat map", placeholder: "Heat map of an expression at this line", onkeydown: onEnter(showHeat) }))));
  document.onkeydown = onkeydown;
  return [make("div.bar", {}, where, make("span.group", {}, MOTIONS.map(button)), slider, counter), view];
}
