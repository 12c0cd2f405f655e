// A list of any length, of which only the rows in sight are fetched and made.
import { fill, make } from "./dom.js";

const ROW_PIXELS = 24;
const PAGE_ROWS = 100;
// Browsers limit an element's height, so past this a pixel of scrolling is more than one of rows.
const MOST_PIXELS = 8e6;

/** `load(from, count)` gives items, `draw(item, index)` a row, and `choose(item, index, isFirm)` takes one. */
export function longList({ label, total, load, draw, choose, first = -1 }) {
  const [pages, rows] = [new Map(), make("div")];
  const space = make("div", {}, rows);
  const list = make("div.list", { tabindex: 0, role: "listbox", "aria-label": label }, space);
  let [top, chosen, expected, isLoading] = [0, -1, -1, false];
  const fitting = () => Math.max(1, Math.floor(list.clientHeight / ROW_PIXELS));
  const perRow = () => (list.scrollHeight - list.clientHeight) / Math.max(1, total - fitting());
  const item = (index) => pages.get(Math.floor(index / PAGE_ROWS))?.[index % PAGE_ROWS];
  space.style.height = `${Math.min(MOST_PIXELS, total * ROW_PIXELS)}px`;

  async function fetchPage(page) {
    if (pages.size > 200) pages.clear();
    if (!pages.has(page)) pages.set(page, await load(page * PAGE_ROWS, PAGE_ROWS).catch(() => []));
  }

  async function show() {
    const indices = Array.from({ length: Math.max(0, Math.min(fitting(), total - top)) }, (_, at) => top + at);
    fill(rows, indices.map((index) => {
      const row = item(index) ? draw(item(index), index) : make("div.row.quiet", {}, make("span", {}, "…"));
      row.setAttribute("role", "option");
      row.setAttribute("aria-selected", index === chosen);
      row.addEventListener("click", () => select(index, true));
      return row;
    }));
    const missing = indices.map((index) => Math.floor(index / PAGE_ROWS)).find((page) => !pages.has(page));
    if (missing === undefined || isLoading) return;
    isLoading = true;
    await fetchPage(missing);
    isLoading = false;
    show();
  }

  async function select(wanted, isFirm = false) {
    const index = (chosen = Math.max(0, Math.min(total - 1, wanted)));
    top = Math.max(index - fitting() + 1, Math.min(top, index));
    list.scrollTop = top * perRow();
    expected = list.scrollTop;
    await fetchPage(Math.floor(index / PAGE_ROWS));
    show();
    if (item(index) && index === chosen) choose(item(index), index, isFirm);
  }

  list.addEventListener("scroll", () => {
    if (list.scrollTop === expected) return;
    top = Math.round(list.scrollTop / (perRow() || 1));
    show();
  });
  list.addEventListener("keydown", (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: fitting(), PageUp: -fitting(), Home: -total, End: total, Enter: 0 }[event.key];
    if (by === undefined) return;
    event.preventDefault();
    select(chosen + by, by === 0);
  });
  new ResizeObserver(() => (first >= 0 && chosen < 0 && total > 0 ? select(first) : show())).observe(list);
  return list;
}
