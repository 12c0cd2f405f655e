// The run, how it ended, its system and its findings.
import { ask } from "./api.js";
import { address, facts, fill, make, plain, size, stepLink } from "./dom.js";

function ending({ exit }) {
  if (!exit) return ["bad", "The trace does not tell how the program ended"];
  if (exit.signal) return ["bad", `The program was killed by ${exit.signal}`];
  return [exit.code ? "bad" : "good", `The program exited with status ${exit.code}`];
}

function finding(own) {
  const values = Object.entries(own.values ?? {}).map(([name, value]) => `${name} = ${plain(value)}`);
  const side = (at) => at?.text && make("pre", {}, `${at.line}  ${at.text.trim()}`);
  return make("div.card", {},
    make("b.bad", {}, own.kind), " ", own.message, side(own), side(own.other),
    values.length > 0 && make("pre.quiet", {}, values.slice(0, 8).join(", ")),
    own.item && make("div", {}, stepLink(own, `Step there: dispatch ${own.dispatch}, work-item ${own.item}`),
      own.count > 1 && make("span.quiet", {}, ` and ${own.count - 1} more`)));
}

export function summaryView(_, run) {
  const [tone, headline] = ending(run);
  const findings = make("div", {}, make("p.quiet", {}, "Checking…"));
  ask("findings").then(
    (found) => fill(findings, found.findings.map(finding), make("p.quiet", {}, found.summary)),
    (error) => fill(findings, make("pre.quiet", {}, error.message)));
  const lines = (all, word = (own) => own) => all.map(word).join("\n");
  const counted = (count, kind) => make("a", { href: address("timeline", { kind }) }, count.toLocaleString("en"));
  const log = (own) => make("div", {}, stepLink({ dispatch: own.dispatch, item: own.first_item },
    `dispatch ${own.dispatch}, ${own.items.join("×")} work-items from ${own.first_item}`), make("span.quiet", {}, ` ${own.outcome}`));
  const program = (own) => [`Program ${own.program}`, [
    `${own.kind}, ${size(own.bytes)}`, own.options && make("code.quiet", {}, `  ${own.options.slice(0, 90)}${own.options.length > 90 ? "…" : ""}`),
    own.status !== "CL_SUCCESS" && make("pre.bad", {}, `${own.status ?? "Its build never ended"}\n${own.log ?? ""}`)]];
  return make("div.sheet", {},
    make(`h1.${tone}`, {}, headline), make("code.quiet", {}, run.command.join(" ")),
    make("h2", {}, "Findings"), findings,
    make("h2", {}, "Run"), facts([
      ["Recorded", run.started.replace("T", " ").replace("Z", " UTC")], ["Holds only", run.extent],
      ["Dispatches", counted(run.dispatches, "dispatches")],
      ["Calls", [counted(run.calls, "calls"), run.failed_calls > 0 && make("span.bad", {}, `, of which ${run.failed_calls} failed`)]],
      ["In flight", lines(run.in_flight)], ["Problems", lines(run.problems)], ["Unrecorded", lines(run.unrecorded)],
      ["Value logs", run.logs.length ? run.logs.slice(0, 20).map(log) : null], ["Size", size(run.bytes)]]),
    make("h2", {}, "System"), facts([
      ["Devices", lines(run.devices, (own) => `${own.name} (${own.platform}, driver ${own.driver_version})`)],
      ["Host", `${run.os}\n${run.cpu}`], ["Variables", lines(Object.entries(run.driver_variables), (own) => own.join("="))]]),
    make("h2", {}, "Programs"), facts(run.programs.filter((own, at) => at < 20 || own.status !== "CL_SUCCESS").map(program)));
}
