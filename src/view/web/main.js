// Shows the view that the address names.
import { ask } from "./api.js";
import { buffersView } from "./buffers.js";
import { address, failure, fill, make } from "./dom.js";
import { driversView } from "./drivers.js";
import { sourceView } from "./source.js";
import { summaryView } from "./summary.js";
import { timelineView } from "./timeline.js";

const VIEWS = { summary: summaryView, timeline: timelineView, buffers: buffersView, source: sourceView, drivers: driversView };
const summaryAnswer = ask("summary");
let routes = 0;

async function route() {
  const [given, query] = location.hash.slice(1).split("?");
  const [name, parameters, number] = [Object.hasOwn(VIEWS, given) ? given : "summary", Object.fromEntries(new URLSearchParams(query)), ++routes];
  // The buffers and the source of one dispatch lead to each other.
  const follow = (view) => (event) => {
    const now = new URLSearchParams(location.hash.split("?")[1]);
    const dispatch = now.get("dispatch") ?? (now.get("kind") === "dispatches" ? now.get("index") : null);
    event.target.href = address(view, ["buffers", "source"].includes(view) ? { dispatch } : {});
  };
  const link = (view) => make("a", { href: address(view), "aria-current": view === name ? "page" : null, onclick: follow(view) }, view[0].toUpperCase() + view.slice(1));
  const hadFocus = document.activeElement.closest("nav");
  fill(document.querySelector("nav"), Object.keys(VIEWS).map(link));
  if (hadFocus) document.querySelector("nav [aria-current]").focus();
  document.onkeydown = null;
  const shown = await summaryAnswer.then((run) => {
    document.title = `${run.name}: ${name}`;
    fill(document.getElementById("name"), run.name);
    return VIEWS[name](parameters, run);
  }).catch(failure);
  if (number === routes) fill(document.querySelector("main"), shown);
}

addEventListener("hashchange", route);
route();
