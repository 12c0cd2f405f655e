// Two drivers side by side.
import { ask } from "./api.js";
import { address, fill, make, plain, stepLink, time } from "./dom.js";

function sideBySide(rows) {
  const row = ([name, [a, b]]) => make("tr", {}, make("th", { scope: "row" }, name), make("td", {}, plain(a)), make(plain(a) === plain(b) ? "td" : "td.bad", {}, plain(b)));
  return rows.length > 0 && make("table.mono", {}, make("tr", {}, ["", "A", "B"].map((head) => make("th", { scope: "col" }, head))), rows.map(row));
}

function difference(own) {
  const element = own.values && [[`${own.arg}[${own.element}]`, own.values]];
  const where = own.dispatch !== null && ` in dispatch ${own.dispatch} (${own.kernel})`;
  return make("div.card", {},
    make("b.bad", {}, own.kind), where, make("pre", {}, own.message), own.text && make("pre", {}, make("span.quiet", {}, `${own.line}  `), own.text.trim()),
    sideBySide([...own.operands, ...(own.result ? [own.result] : []), ...(element || [])]),
    own.notes.map((note) => make("div.quiet", {}, note)),
    own.dispatch !== null && make("p", {}, own.stack[0] && [stepLink(own.stack[0], `Step there, in work-item ${own.item}`), " · "],
      make("a", { href: address("buffers", { dispatch: own.dispatch }) }, "See both results")));
}

export function driversView(_, run) {
  if (!run.against) return make("div.sheet", {}, make("h1", {}, "No second driver"), make("p", {}, "To see two side by side, start with ", make("code", {}, "clrewind view TRACE --against DEVICE"), "."));
  const sheet = make("div.sheet", {}, make("p.quiet", {}, "Running the trace on both…"));
  const section = (title, body) => body && body.length !== 0 && [make("h2", {}, title), body];
  const noise = (own) => make("div", {}, `${own.kernel}: ${own.count} numbers of ${own.arg}, by at most ${own.absolute.toPrecision(3)}`);
  ask("differences").then((report) => fill(sheet,
    make(report.first ? "h1.bad" : "h1.good", {}, report.first ? `They part in dispatch ${report.first.dispatch}` : `No difference in ${report.compared} dispatches`),
    report.sides.map((name, at) => make("div", {}, make("b", {}, `${"AB"[at]}  `), name)),
    section("Differences", report.differences.map(difference)), section("No driver's fault", report.excused.map(difference)),
    section("Within the tolerance", report.tolerated.map(noise)),
    section("Not compared", Object.entries(report.skipped).map(([reason, all]) => make("div", {}, `${all.length}: ${reason}`))),
    section("Times", sideBySide(report.times.map(([kernel, seconds]) => [kernel, seconds.map((own) => time(own * 1e6))]))),
    section("Properties", sideBySide(report.properties))), (error) => fill(sheet, make("pre.bad", {}, error.message)));
  return sheet;
}
