// Times the front ends on TRACE, and prints a line of name and milliseconds for each figure.
//
//     front.js steps | scroll | slice
const { TRACE, browser, editor, server } = require("../tests/front/common.js");

const report = (name, value) => console.log(`${name}\t${value}`);
const percentile = (all, share) => all.sort((a, b) => a - b)[Math.floor(share * (all.length - 1))];

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** From an event on an element to the change that it makes, with the layout done. */
const react = (page, selector, changed, value) => page.evaluate(([selector, changed, value]) => new Promise((done) => {
  const [start, element] = [performance.now(), document.querySelector(selector)];
  const observer = new MutationObserver(() => (observer.disconnect(), document.body.offsetHeight, done(performance.now() - start)));
  observer.observe(document.querySelector(changed), { childList: true });
  if (value === null) element.click();
  else Object.assign(element, { value }).dispatchEvent(new Event("input"));
}), [selector, changed, value]);

const PARTS = {
  async steps(page, url) {
    const [client, overDap, inPage] = [await editor({ trace: TRACE }), [], []];
    await client.move("configurationDone");
    for (let step = 0; step < 200; step++) overDap.push(await timed(() => client.move(step % 8 < 5 ? "stepIn" : "stepBack")));
    await client.stop();
    await page.goto(`${url}#source`);
    await page.waitForSelector(".here");
    for (let step = 0; step < 200; step++) inPage.push(await react(page, `button[title^=${step % 8 < 5 ? "step" : "reverse-step"}]`, ".bar .mono", null));
    report("A step over DAP with its stack, 95th percentile", percentile(overDap, 0.95));
    report("A step in the page, 95th percentile", percentile(inPage, 0.95));
  },
  async scroll(page, url) {
    report("First paint of the summary", await timed(() => page.goto(url).then(() => page.waitForSelector("h1"))));
    report("First rows of the timeline", await timed(() => page.goto(`${url}#timeline`).then(() => page.waitForSelector(".list b"))));
    const frames = await page.evaluate(async () => {
      const [list, all] = [document.querySelector(".list"), []];
      for (let frame = 0, last = await new Promise(requestAnimationFrame); frame < 400; frame++) {
        list.scrollTop += frame < 200 ? 40 : list.scrollHeight / 200;
        all.push(-last + (last = await new Promise(requestAnimationFrame)));
      }
      return all;
    });
    report("Longest frame while scrolling", percentile(frames, 1));
  },
  async slice(page, url) {
    const all = [];
    await page.goto(`${url}#buffers?argument=0`);
    await page.waitForSelector("canvas");
    for (let slice = 1; slice < 73; slice += 7) all.push(await react(page, "[name=Slice]", ".stages", slice));
    report("Longest wait for a slice", percentile(all, 1));
  },
};

(async () => {
  const [own, served] = [await browser(), await server()];
  await PARTS[process.argv[2]](own.page, served.url).finally(() => (served.end(), own.end()));
})();
