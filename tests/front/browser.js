// `clrewind view`, in headless Chromium. TRACE is the demo, recorded here.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { test } = require("node:test");
const { pathToFileURL } = require("node:url");
const { CLREWIND, TRACE, browser, server } = require("./common.js");

async function open(t, url) {
  const { page, errors, requests, end } = await browser();
  t.after(async () => {
    await end();
    assert.deepEqual([errors, requests.filter((own) => !own.startsWith(url) && !own.startsWith("blob:"))], [[], []]);
  });
  await page.goto(url);
  return page;
}

async function served(t, ...flags) {
  const { url, end } = await server(...flags);
  t.after(end);
  return url;
}

const at = (page, line) => page.waitForSelector(`.here[data-line="${line}"]`);

async function fromPixelToCause(page) {
  await page.getByText("The program exited with status 1").waitFor();
  await page.getByRole("link", { name: "Buffers" }).click();
  const canvas = page.getByRole("img");
  await page.waitForSelector("canvas[style]");
  const zoom = (await canvas.boundingBox()).width / 160;
  await canvas.click({ position: { x: 100.5 * zoom, y: 37.5 * zoom } });
  await at(page, 26);
  assert.equal(await page.getByLabel("Work-item").inputValue(), "100,37");
  for (const name of [/^edge$/, /^bottom$/, /^weigh/, /^sum$/]) await page.locator("#reads").getByRole("button", { name }).click();
  await at(page, 6);
  const reads = (await page.locator("#reads dd").allTextContents()).map(Number);
  assert.equal(reads[0] + 2 * reads[1] + reads[2], 280);
  await page.keyboard.press("ArrowRight");
  await at(page, 7);
  assert.match(await page.locator(".here .inline").textContent(), /sum = 24/);
  await page.waitForURL(/item=100,37&step=\d+/);
  await page.waitForTimeout(200);
  await page.reload();
  await at(page, 7);
  await page.keyboard.press("ArrowLeft");
  await at(page, 6);
}

test("the served page goes from a wrong pixel to its cause", async (t) => {
  const url = await served(t);
  assert.equal((await fetch(url.replace(/\w\/$/, "_/summary"))).status, 403);
  assert.equal((await fetch(new URL(url).origin)).status, 403);
  await fromPixelToCause(await open(t, url));
});

test("so does the single file", async (t) => {
  execFileSync(CLREWIND, ["view", TRACE, "--item", "100,37", "-o", "report.html"], { stdio: "ignore" });
  assert.ok(fs.statSync("report.html").size < 2e6);
  const page = await open(t, pathToFileURL("report.html").href);
  await fromPixelToCause(page);
  await page.getByLabel("Work-item").fill("0,0");
  await page.keyboard.press("Enter");
  await page.getByText("This page does not hold that work-item").waitFor();
});

test("the timeline, a table and a heat map work by keyboard", async (t) => {
  const url = await served(t);
  const page = await open(t, url);
  await page.goto(`${url}#timeline?kind=calls`);
  await page.getByLabel("Search").fill("ndrange");
  await page.getByText("1 found", { exact: true }).waitFor();
  await page.locator("aside").getByText(/sobel\.c:\d+/).first().waitFor();
  await page.goto(`${url}#buffers?dispatch=0&as=table`);
  await page.getByRole("option").filter({ hasText: "[1]" }).waitFor();
  await page.getByRole("listbox").press("End");
  await page.getByText("[15359]").waitFor();
  await page.goto(`${url}#source?dispatch=0&item=100,37&step=24`);
  await page.getByLabel("Heat map").fill("edge");
  await page.keyboard.press("Enter");
  for (const key of ["Shift+ArrowLeft", "Enter"]) await page.getByRole("img").press(key);
  await page.waitForURL(/item=90,37/);
});

test("two drivers show side by side, and a trace's text stays text", async (t) => {
  const nasty = "</script><img src=x onerror=alert(1)>";
  execFileSync(CLREWIND, ["record", "--force", "-o", TRACE, "--", "./drivers", "clean", "2", nasty], { stdio: "ignore" });
  const against = ["--against", "0,POCL_EXTRA_BUILD_FLAGS=-cl-finite-math-only"];
  execFileSync(CLREWIND, ["view", TRACE, "-o", "two.html", ...against], { stdio: "ignore" });
  for (const url of [pathToFileURL("two.html").href, await served(t, ...against)]) {
    const page = await open(t, url);
    await page.getByText(nasty).waitFor();
    await page.getByRole("link", { name: "Drivers" }).click();
    await page.getByRole("link", { name: /Step there/ }).click();
    await at(page, 10);
    await page.goto(`${url}#buffers?dispatch=1&number=f4&as=table`);
    await page.getByText("[1]", { exact: true }).waitFor();
    for (const key of ["PageDown", "PageDown"]) await page.getByRole("listbox").press(key);
    await page.getByRole("option").filter({ hasText: "[25]0NaN" }).waitFor();
    assert.equal(await page.locator("img").count(), 0);
  }
});
