// `clrewind dap`, through the client of the protocol's authors. TRACE is the demo, recorded here.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { TRACE, editor } = require("./common.js");

const KERNEL = path.resolve("sobel.cl");
const AT_PIXEL = { trace: TRACE, item: [100, 37] };
const pick = (object, ...keys) => keys.map((key) => object[key]);

async function session(t, launch) {
  const client = await editor(launch);
  t.after(() => client.stop());
  client.value = async (expression, frameId) => (await client.ask("evaluate", { expression, frameId, context: "hover" })).result;
  client.lines = async (breakpoints, file = KERNEL) => (await client.ask("setBreakpoints", { source: { path: file }, breakpoints })).breakpoints;
  return client;
}

test("the client's own recipe hits a breakpoint in the user's file", async (t) => {
  await (await session(t)).hitBreakpoint(AT_PIXEL, { path: KERNEL, line: 7 });
});

test("it steps both ways, with source from the trace", async (t) => {
  const client = await session(t, AT_PIXEL);
  const entry = await client.move("configurationDone");
  assert.equal(entry.reason, "entry");
  assert.match((await client.ask("source", { sourceReference: entry.source.sourceReference })).content, /uchar sum/);
  await client.ask("setFunctionBreakpoints", { breakpoints: [{ name: "weigh", hitCondition: "4" }] });
  assert.deepEqual(pick(await client.move("continue"), "reason", "name", "line"), ["function breakpoint", "weigh", 6]);
  assert.equal((await client.move("next")).line, 7);
  assert.deepEqual([await client.value("sum"), await client.value("first + 2 * middle + last")], ["24", "280"]);
  assert.equal((await client.move("stepBack")).line, 6);
  assert.equal((await client.move("stepOut")).name, "sobel");
  assert.equal((await client.move("continue")).reason, "end");
  assert.equal((await client.move("reverseContinue")).line, 6);
  assert.equal((await client.move("reverseContinue")).reason, "entry");
});

test("a breakpoint binds in a file that is part of the program, saved with CRLF and a BOM", async (t) => {
  const [client, part] = [await session(t, AT_PIXEL), path.resolve("part ü.cl")];
  fs.writeFileSync(part, `\uFEFF\r\n${fs.readFileSync(KERNEL, "utf8").split("\n").slice(3, 8).join("\r\n")}\r\n`);
  const [stop, log] = await client.lines([{ line: 5, condition: "sum == 24" }, { line: 4, logMessage: "got {first} and {nothing}" }], part);
  assert.deepEqual([stop.verified, stop.line, log.verified], [true, 5, true]);
  fs.writeFileSync("other.cl", "int other;\n");
  assert.equal((await client.lines([{ line: 1 }], path.resolve("other.cl")))[0].verified, false);
  const at = await client.move("configurationDone");
  assert.deepEqual([at.source.path, at.line, at.hitBreakpointIds], [part, 5, [stop.id]]);
  assert.match(client.said, /got \d+ and <.*nothing/);
});

test("variables unfold, page, and show memory, in any work-item of the group", async (t) => {
  const client = await session(t, AT_PIXEL);
  await client.lines([{ line: 26 }]);
  const at = await client.move("configurationDone");
  const list = async (parent, more) => (await client.ask("variables", { variablesReference: parent.variablesReference, ...more })).variables;
  const { scopes } = await client.ask("scopes", { frameId: at.id });
  const input = (await list(scopes[1])).find((own) => own.name === "in");
  const page = await list(input, { filter: "indexed", start: 6000, count: 4 });
  assert.deepEqual([input.indexedVariables, page.map((own) => own.evaluateName)[3]], [160 * 96, "in[6003]"]);
  const { data } = await client.ask("readMemory", { memoryReference: input.memoryReference, offset: 6000, count: 4 });
  assert.deepEqual([...Buffer.from(data, "base64")], page.map((own) => Number(own.value)));
  const vector = await client.ask("evaluate", { expression: "(int2)(x, y)", frameId: at.id, context: "watch" });
  assert.deepEqual((await list(vector)).map((own) => pick(own, "name", "value")), [["x", "100"], ["y", "37"]]);
  const { threads } = await client.ask("threads");
  const other = threads.find((own) => own.name === "work-item 97,33");
  const [frame] = (await client.ask("stackTrace", { threadId: other.id })).stackFrames;
  assert.deepEqual([threads.length, frame.line, await client.value("x", frame.id), await client.value("x", at.id)], [128, 26, "97", "100"]);
  const { memoryReference } = await client.ask("evaluate", { expression: "x", frameId: frame.id, context: "repl" });
  assert.equal(Buffer.from((await client.ask("readMemory", { memoryReference, count: 4 })).data, "base64")[0], 97);
  assert.equal((await client.move("stepBack", { threadId: other.id })).threadId, other.id);
});

test("data breakpoints and the terminal's commands move it", async (t) => {
  const client = await session(t, AT_PIXEL);
  await client.lines([{ line: 26 }]);
  const at = await client.move("configurationDone");
  const { dataId } = await client.ask("dataBreakpointInfo", { name: "bottom", frameId: at.id });
  await client.ask("setDataBreakpoints", { breakpoints: [{ dataId }] });
  assert.equal((await client.move("reverseContinue")).reason, "data breakpoint");
  assert.match((await client.ask("evaluate", { expression: "lanes x", context: "repl" })).result, /\[100\]/);
  await assert.rejects(client.ask("evaluate", { expression: "print nothing", context: "repl" }), /nothing/);
  const progress = client.waitForEvent("progressStart");
  await client.move("evaluate", { expression: "item 3,4", context: "repl" });
  assert.deepEqual([(await progress).body.cancellable, await client.value("y")], [true, "4"]);
});

test("a program is recorded first, and its fault is an exception", async (t) => {
  const client = await session(t, { program: "./trouble", args: ["segfault"], stopOnEntry: false });
  const { breakpoints } = await client.ask("setExceptionBreakpoints", { filters: ["findings"] });
  assert.deepEqual([breakpoints[0].verified, (await client.move("configurationDone")).reason], [true, "exception"]);
  assert.match((await client.ask("exceptionInfo", { threadId: client.threadId })).description, /outside `data`/);
  assert.match(client.said, /SIGSEGV/);
});

test("a replay can be cancelled, and bad requests get errors", async (t) => {
  const client = await session(t);
  await assert.rejects(client.launchRequest({ trace: "absent" }), /absent/);
  client.once("progressStart", (event) => client.send("cancel", { progressId: event.body.progressId }));
  await assert.rejects(client.launchRequest({ trace: TRACE, item: "40,40" }), /interrupted|cancelled/);
  await client.launchRequest(AT_PIXEL);
  await assert.rejects(client.ask("variables", { variablesReference: 99 }), /earlier stop/);
  await assert.rejects(client.ask("disassemble"), /disassemble/);
});
