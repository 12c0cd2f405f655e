// What the tests and the benchmark of the front ends share. They run in a folder that has TRACE.
const { DebugClient } = require("@vscode/debugadapter-testsupport");
const { chromium } = require("playwright-core");
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");

const { CLREWIND, TRACE } = process.env;

async function editor(launch) {
  const client = new DebugClient(CLREWIND, "dap", "clrewind");
  client.defaultTimeout = 60000;
  client.said = "";
  client.on("output", (event) => (client.said += event.body.output));
  await client.start();
  client.capabilities = (await client.initializeRequest({ adapterID: "clrewind", linesStartAt1: true, supportsProgressReporting: true })).body;
  client.ask = async (command, args) => (await client.send(command, args)).body;
  client.move = async (command, args = {}) => {
    const [{ body }] = await Promise.all([client.waitForEvent("stopped"), client.send(command, { threadId: client.threadId, ...args })]);
    client.threadId = body.threadId;
    return { ...body, ...(await client.ask("stackTrace", { threadId: body.threadId })).stackFrames[0] };
  };
  if (launch) await Promise.all([client.waitForEvent("initialized"), client.launchRequest(launch)]);
  return client;
}

async function server(...flags) {
  const child = spawn(CLREWIND, ["view", TRACE, ...flags], { stdio: ["ignore", "pipe", "ignore"] });
  return { url: `${(await once(child.stdout, "data"))[0]}`.trim(), end: () => child.kill() };
}

/** A page that notes its errors, and every request that it makes. */
async function browser(options = {}) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const own = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const page = await own.newPage({ viewport: { width: 1280, height: 720 }, ...options });
  const [errors, requests] = [[], []];
  page.setDefaultTimeout(30000);
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("request", (request) => requests.push(request.url()));
  return { page, errors, requests, end: () => own.close() };
}

module.exports = { CLREWIND, TRACE, browser, editor, server };
