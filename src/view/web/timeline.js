// Calls and dispatches, by thread and queue.
import { ask } from "./api.js";
import { address, choices, facts, fill, make, plain, remember, time } from "./dom.js";
import { longList } from "./list.js";

let lanesAnswer;

function callRow(call) {
  const tone = call.result === 0 ? "span.grow" : "span.grow.bad";
  return make("div.row", {}, make("span.quiet", {}, call.index), make("span.quiet", {}, time(call.start_us)), make("span", {}, time(call.duration_us)), make(tone, {}, call.text));
}

function dispatchRow(own) {
  const values = own.args.map((arg) => `${arg.name}=${plain(arg.value)}`).join(", ");
  const took = own.finished ? make("span", {}, time(own.duration_us)) : make("span.bad", {}, "unfinished");
  return make("div.row", {}, make("span.quiet", {}, own.index), make("span", {}, own.global.join("×")), took,
    make("span.grow", {}, make("b", {}, own.kernel), make("span.quiet", {}, `(${values})`)));
}

function details(own) {
  const frame = (at) => make("pre", {}, at.function ?? `${at.module}+0x${at.address.toString(16)}`, make("span.quiet", {}, `  ${at.file ? `${at.file}:${at.line}` : at.function ? at.module : ""}`));
  const stack = own.stack.length > 0 && [make("h2", {}, "Host stack"), own.stack.map(frame)];
  const values = (pairs) => make("div.mono", {}, facts(pairs.map(([name, value]) => [name, Array.isArray(value) ? value.map(plain).join(", ") : plain(value)])));
  if (own.name) {
    return [make("h2", {}, `Call ${own.index}`), make("b", {}, own.name),
      facts([["Result", own.status ?? "never returned"], ["Made", own.created], ["On", own.lane]]),
      make("h2", {}, "Arguments"), values(Object.entries(own.args)), stack];
  }
  const link = (view, text, parameters = { dispatch: own.index }) => make("a", { href: address(view, parameters) }, text);
  return [make("h2", {}, `Dispatch ${own.index}`), make("b", {}, own.kernel),
    make("p", {}, link("buffers", "See its buffers"), " · ", link("source", "Step through it")),
    facts([["Work-items", own.global.join("×")], ["In groups of", own.local?.join("×") ?? "the driver's choice"], ["Inputs", own.inputs],
      ["On", own.lane], ["Enqueued by", link("timeline", `call ${own.call}`, { kind: "calls", index: own.call })]]),
    make("h2", {}, "Arguments"), values(own.args.map((arg) => [arg.name, arg.value])), stack];
}

function laneRow({ name, bins }, chosen) {
  const kind = name.startsWith("queue") ? "dispatches" : "calls";
  const go = (parameters) => (location.hash = address("timeline", { kind, ...parameters }));
  const canvas = make("canvas", { width: bins.length, height: 20, "aria-hidden": true });
  const [pen, most] = [canvas.getContext("2d"), Math.log(1 + Math.max(...bins.map((bin) => bin[0])))];
  pen.fillStyle = kind === "calls" ? "#3b8eea" : "#46a758";
  bins.forEach(([count], x) => count && pen.fillRect(x, 20, 1, -Math.max(4, (20 * Math.log(1 + count)) / most)));
  canvas.addEventListener("click", (event) => {
    const bin = Math.floor((event.offsetX / canvas.clientWidth) * bins.length);
    go({ lane: name, index: (bins.slice(Math.max(0, bin - 2)).find(([count]) => count) ?? bins.findLast(([count]) => count))[1] });
  });
  return make("div", {}, make("button", { "aria-pressed": name === chosen, onclick: () => go({ lane: name === chosen ? "" : name }) }, name), canvas);
}

export function timelineView(parameters, run) {
  const { kind = run.dispatches ? "dispatches" : "calls", lane = "" } = parameters;
  let [text, searches] = [parameters.text ?? "", 0];
  const [body, side, count, lanes] = [make("div.stages"), make("aside"), make("span.quiet", { role: "status" }), make("div.lanes")];
  lanesAnswer ??= ask("lanes");
  lanesAnswer.then((found) => fill(lanes, found.lanes.map((own) => laneRow(own, lane)), make("div.quiet", {}, make("span.grow"), `${time(found.microseconds)} in all`)));

  async function search(near) {
    const [query, number] = [{ kind, lane, text }, ++searches];
    const found = await ask("rows", { ...query, from: 0, count: 0, near });
    if (number !== searches) return;
    fill(count, `${found.total.toLocaleString("en")} found`, found.left > 0 && `; this page leaves out the last ${found.left}`);
    fill(side);
    fill(body, longList({
      label: kind, total: found.total, first: Math.max(0, found.near ?? 0), draw: kind === "calls" ? callRow : dispatchRow,
      load: async (from, rows) => (await ask("rows", { ...query, from, count: rows })).rows,
      choose: (own) => (fill(side, details(own)), remember("timeline", { ...query, index: own.index })),
    }));
  }

  const oninput = (event) => ((text = event.target.value), clearTimeout(oninput.timer), (oninput.timer = setTimeout(search, 150)));
  const heads = kind === "calls" ? ["call", "start", "time", "function"] : ["dispatch", "size", "time", "kernel"];
  search(parameters.index && Number(parameters.index)).catch((error) => fill(count, error.message));
  return [
    make("div.bar", {}, choices("What to list", { dispatches: "Dispatches", calls: "Calls" }, kind, (own) => (location.hash = address("timeline", { kind: own }))),
      make("input.grow", { type: "search", value: text, "aria-label": "Search", placeholder: kind === "calls" ? "Search functions, arguments and results" : "Search kernels, or type a number", oninput }), count),
    lanes,
    make("div.split", {}, make("section", {}, make("div.row.head", {}, heads.map((head, at) => make(at < 3 ? "span" : "span.grow", {}, head))), body), side),
  ];
}
