// Buffers and images, as pictures, plots and tables.
import { ask, heldWriters } from "./api.js";
import { address, choices, failure, field, fill, make, menu, remember, size } from "./dom.js";
import { longList } from "./list.js";
import { bounds, brief, half, picture, plot, usualBounds } from "./picture.js";

const NUMBERS = {
  u1: ["uchar", Uint8Array], i1: ["char", Int8Array], u2: ["ushort", Uint16Array], i2: ["short", Int16Array],
  u4: ["uint", Uint32Array], i4: ["int", Int32Array], u8: ["ulong", BigUint64Array], i8: ["long", BigInt64Array],
  f2: ["half", Uint16Array], f4: ["float", Float32Array], f8: ["double", Float64Array],
};
// More elements than this are shown in slices.
const SLICE_ELEMENTS = 1 << 22;
const HINT = "Choose an element to go to the statement that wrote it.";

/** What is shown of one argument: what the address says, and else what the trace suggests. */
function layout(own, given) {
  const number = NUMBERS[given.number] ? given.number : own.number;
  const channels = Math.max(1, Math.floor(Number(given.channels)) || own.channels);
  const bytes = Number(number[1]) * channels;
  const [count, usual] = [Math.floor(own.bytes / bytes), own.width && Math.floor((own.width * own.channels * Number(own.number[1])) / bytes)];
  const as = given.as ?? (usual ? "image" : count > 64 ? "plot" : "table");
  const width = Math.max(1, Math.min(16384, count, Math.floor(Number(given.width)) || usual || 2 ** Math.ceil(Math.log2(count) / 2)));
  const height = Math.max(1, Math.min(own.height ?? Infinity, Math.ceil(count / width), Math.floor(SLICE_ELEMENTS / width), 16384));
  const perSlice = as === "table" ? count : width * height;
  const slices = Math.max(1, Math.ceil(count / perSlice));
  const colours = { CL_BGRA: [2, 1, 0], CL_ARGB: [1, 2, 3] }[own.order] ?? [0, 1, 2].slice(0, channels);
  const picks = given.channel && given.channel < channels ? [Number(given.channel)] : colours;
  return { number, channels, bytes, count, as, width, height, perSlice, slices, picks };
}

async function numbers(query, shape, first, count) {
  if (query.side.includes("-")) {
    const [a, b] = await Promise.all(query.side.split("-").map((side) => numbers({ ...query, side }, shape, first, count)));
    return Float64Array.from({ length: a.length }, (_, at) => (Object.is(a[at], b[at]) ? 0 : Number(a[at] - b[at])));
  }
  const bytes = await ask("bytes", { ...query, offset: first * shape.bytes, length: count * shape.bytes });
  const values = new NUMBERS[shape.number][1](bytes, 0, Math.floor(bytes.byteLength / shape.bytes) * shape.channels);
  return shape.number === "f2" ? Float32Array.from(values, half) : values;
}

function table(query, shape, own, choose) {
  const cell = (value) => make(value !== value ? "span.bad" : "span", {}, brief(value));
  const load = async (from, count) => {
    const sides = await Promise.all(query.sides.map((side) => numbers({ ...query, side, sides: undefined }, shape, from, count)));
    return Array.from({ length: sides[0].length / shape.channels }, (_, at) => sides.flatMap((all) => [...all.slice(at * shape.channels, (at + 1) * shape.channels)]));
  };
  const draw = (values, index) => make("div.row", {}, make("span.quiet", {}, `[${index}]`), values.map(cell));
  const heads = query.sides.flatMap((side) => Array.from({ length: shape.channels }, (_, at) => `${query.sides.length > 1 ? side : own.name}${shape.channels > 1 ? `.s${at.toString(16)}` : ""}`));
  return make("div.picture", {}, make("div.row.head", {}, ["element", ...heads].map((head) => make("span", {}, head))),
    longList({ label: own.name, total: shape.count, load, draw, choose: (_, index, isFirm) => isFirm && choose(index) }), make("div.legend", {}, make("span", {}, HINT)));
}

/** The box around the elements whose writers a page holds. */
async function heldBox(query, shape, unit, first) {
  const prefix = `${query.dispatch} ${query.argument} `;
  const all = (await heldWriters()).filter((key) => key.startsWith(prefix)).map((key) => Math.floor(key.slice(prefix.length) / unit) - first);
  const inside = all.filter((at) => at >= 0 && at < shape.perSlice);
  const [xs, ys] = [inside.map((at) => at % shape.width), inside.map((at) => Math.floor(at / shape.width))];
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return inside.length ? [x, y, Math.max(...xs) - x + 1, Math.max(...ys) - y + 1] : null;
}

async function content(given, own, shape, sides) {
  const query = { dispatch: Number(given.dispatch), argument: own.index };
  const first = Math.min(Number(given.slice) || 0, shape.slices - 1) * shape.perSlice;
  const pixel = own.order && own.channels * Number(own.number[1]);
  const choose = (index) => {
    const lane = shape.picks.length === 1 ? shape.picks[0] : 0;
    const start = index * shape.bytes + lane * Number(shape.number[1]);
    const element = pixel ? [Math.floor(start / pixel), Math.floor(start / pixel) + 1] : [start, start + Number(shape.number[1])];
    location.hash = address("source", { dispatch: given.dispatch, element: [own.index, ...element] });
  };
  if (shape.as === "table") {
    await numbers({ ...query, side: sides[0] }, shape, 0, 1);
    return table({ ...query, sides }, shape, own, choose);
  }
  const all = await Promise.all(sides.map((side) => numbers({ ...query, side }, shape, first, shape.perSlice)));
  const isDifference = sides[0].includes("-");
  const found = all.map((values) => (isDifference || shape.as === "plot" ? bounds : usualBounds)(values, shape.channels, shape.picks));
  let [low, high] = [Math.min(...found.map((side) => side.low)), Math.max(...found.map((side) => side.high))];
  if (isDifference && shape.as === "image") [low, high] = [-(Math.max(-low, high) || 1), Math.max(-low, high) || 1];
  [low, high] = [[given.low, low], [given.high, high]].map(([text, usual]) => (text && Number.isFinite(Number(text)) ? Number(text) : usual));
  const frame = await heldBox(query, shape, pixel ? 1 : shape.bytes, first);
  return all.map((values, side) => {
    const value = (at) => [...values.slice(at * shape.channels, (at + 1) * shape.channels)].map(brief).join(", ");
    const shared = { ...shape, label: own.name, values, low, high, nans: found[side].nans, hasOutliers: found[side].hasOutliers && !given.low && !given.high, hint: HINT };
    const describe = (at) => `${own.name}[${first + at}] = ${value(at)}`;
    if (shape.as === "plot") return plot({ ...shared, describe, choose: (at) => choose(first + at) });
    return picture({
      ...shared, frame, zoom: Number(given.zoom), ramp: isDifference && shape.picks.length === 1 && "signed", title: sides.length > 1 && "AB"[side],
      describe: (x, y) => `${x}, ${y}:  ${describe(y * shape.width + x)}`, choose: (x, y) => choose(first + y * shape.width + x),
    });
  });
}

export async function buffersView(parameters, run) {
  const given = { ...parameters, dispatch: parameters.dispatch ?? (await ask("first")).dispatch };
  const found = await ask("arguments", { dispatch: Number(given.dispatch) });
  const anew = (changes) => (location.hash = address("buffers", { dispatch: given.dispatch, ...changes }));
  const head = [field("Dispatch", given.dispatch, (dispatch) => anew({ dispatch })), make("b.mono", {}, found.kernel)];
  const outputs = found.arguments.filter((arg) => arg.is_output);
  const own = found.arguments.find((arg) => `${arg.index}` === given.argument) ?? outputs.find((arg) => /dst|dest|out|res/i.test(arg.name)) ?? outputs.at(-1) ?? found.arguments[0];
  if (!own) return [make("div.bar", {}, head), make("div.note", {}, "This dispatch has no buffer or image.")];
  const [bars, body] = [make("div"), make("div.stages")];
  const names = run.against ? { both: "A and B", "second-after": "B − A", before: "Before" } : { before: "Before", after: "After", "after-before": "Difference" };
  let shows = 0;

  async function show() {
    const [shape, side, number] = [layout(own, given), names[given.side] ? given.side : run.against ? "both" : "after", ++shows];
    const shown = await content(given, own, shape, side === "both" ? ["after", "second"] : [side]).catch(failure);
    if (number === shows) fill(body, shown);
  }

  function controls() {
    const [shape, side] = [layout(own, given), names[given.side] ? given.side : run.against ? "both" : "after"];
    const set = (name) => (value) => {
      const focused = [...bars.querySelectorAll("button, input, select")].indexOf(document.activeElement);
      given[name] = value;
      remember("buffers", given);
      if (name === "slice") return show();
      queueMicrotask(() => (controls(), bars.querySelectorAll("button, input, select")[focused]?.focus()));
    };
    const slice = make("output", {}, given.slice ?? 0);
    const slider = make("input", { type: "range", max: shape.slices - 1, value: given.slice ?? 0, name: "Slice", oninput: (event) => (fill(slice, event.target.value), set("slice")(event.target.value)) });
    const lanes = Array.from({ length: Math.min(shape.channels, 16) }, (_, at) => [at, at]);
    fill(bars,
      make("div.bar", {}, head, menu("Argument", found.arguments.map((arg) => [arg.index, `${arg.name} (${size(arg.bytes)}${arg.is_output ? "" : ", read only"})`]), own.index, (argument) => anew({ argument })),
        choices("When", names, side, set("side")), make("span.grow"), choices("How", { image: "Image", plot: "Plot", table: "Table" }, shape.as, set("as"))),
      make("div.bar", {}, menu("Type", Object.entries(NUMBERS).map(([key, [name]]) => [key, name]), shape.number, set("number")),
        menu("Channels", [...new Set([1, 2, 3, 4, 8, 16, shape.channels])].map((count) => [count, count]), shape.channels, set("channels")),
        shape.as !== "table" && [
          shape.channels > 1 && menu("Show", [["", "colour"], ...lanes], given.channel ?? "", set("channel")),
          field("From", given.low, set("low"), "least"), field("To", given.high, set("high"), "greatest"),
          shape.as === "image" && [field("Width", shape.width, set("width")), menu("Zoom", [["", "fit"], ...[1, 2, 4, 8, 16, 32].map((by) => [by, `${by}×`])], given.zoom ?? "", set("zoom"))],
          shape.slices > 1 && make("label", {}, "Slice", slider, slice)]));
    return show();
  }

  await controls();
  return [bars, body];
}
