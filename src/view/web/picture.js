// Numbers as a picture, with zoom, a cursor and a legend.
import { fill, make } from "./dom.js";

const RAMP = [[20, 30, 110], [20, 130, 150], [110, 200, 90], [255, 240, 60]];
const SIGNED_RAMP = [[60, 140, 255], [20, 20, 24], [255, 120, 50]];
const NAN_COLOUR = [255, 0, 255];

function palette(stops) {
  return Array.from({ length: 256 }, (_, level) => {
    const at = (level / 255) * (stops.length - 1);
    const stop = Math.min(stops.length - 2, Math.floor(at));
    return stops[stop].map((part, index) => part + (stops[stop + 1][index] - part) * (at - stop));
  });
}

export function half(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const size = exponent === 31 ? (fraction ? NaN : Infinity) : exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
  return bits >> 15 ? -size : size;
}

export const brief = (number) => (typeof number === "bigint" || Number.isInteger(number) ? `${number}` : `${+number.toPrecision(7)}`);

/** The least and the greatest finite value of the `picks` among each `channels`, and the count of NaNs. */
export function bounds(values, channels, picks, absent) {
  let [low, high, nans] = [Infinity, -Infinity, 0];
  for (const pick of picks) {
    for (let at = pick; at < values.length; at += channels) {
      const value = Number(values[at]);
      if (value !== value) nans += absent?.(at) ? 0 : 1;
      if (value < low && value > -Infinity) low = value;
      if (value > high && value < Infinity) high = value;
    }
  }
  return low <= high ? { low, high, nans } : { low: 0, high: 0, nans };
}

/** The same without the few values that lie so far out that they would leave the rest one grey. */
export function usualBounds(values, channels, picks) {
  const all = bounds(values, channels, picks);
  const stride = channels * (Math.floor(values.length / channels / 4000) | 1);
  const taken = picks.flatMap((pick) => Array.from({ length: Math.floor(values.length / stride) }, (_, at) => Number(values[at * stride + pick])));
  const sample = Float64Array.from(taken.filter(Number.isFinite)).sort();
  const [low, high] = [0.01, 0.99].map((share) => sample[Math.floor(share * sample.length)]);
  return low < high && 50 * (high - low) < all.high - all.low ? { ...all, low, high, hasOutliers: true } : all;
}

function paint(canvas, { values, channels, picks, low, high, ramp, absent }) {
  const image = new ImageData(canvas.width, canvas.height);
  const [pixels, scale, count] = [image.data, 255 / (high - low || 1), Math.floor(values.length / channels)];
  const colours = ramp && palette(ramp === "signed" ? SIGNED_RAMP : RAMP);
  const [red, green, blue] = picks.length === 1 ? [picks[0], picks[0], picks[0]] : picks;
  for (let at = 0, from = 0; at < count; at++, from += channels) {
    if (absent?.(at)) continue;
    const r = (Number(values[from + red]) - low) * scale;
    const g = (Number(values[from + green]) - low) * scale;
    const b = blue === undefined ? 0 : (Number(values[from + blue]) - low) * scale;
    const colour = r !== r || g !== g || b !== b ? NAN_COLOUR : colours && colours[Math.max(0, Math.min(255, Math.round(r)))];
    pixels[4 * at] = colour ? colour[0] : r;
    pixels[4 * at + 1] = colour ? colour[1] : g;
    pixels[4 * at + 2] = colour ? colour[2] : b;
    pixels[4 * at + 3] = 255;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

const legend = (reading, { low, high, nans, hasOutliers }) => make("div.legend", {}, reading,
  make("span", {}, `${brief(low)} to ${brief(high)}${hasOutliers ? ", outliers aside" : ""}`), nans > 0 && make("span.bad", {}, `${nans} NaN, in magenta`));

/** `describe(x, y)` words a pixel, and `choose(x, y)` takes it. `frame` is a box to mark. */
export function picture(options) {
  const { label, width, height, describe, choose, frame, title } = options;
  const canvas = make("canvas", { width, height, tabindex: 0, role: "img", "aria-label": `${label}. Arrow keys move, Enter chooses, + and - zoom.` });
  const [cursor, box, reading] = [make("div.mark", { hidden: "" }), frame && make("div.mark"), make("span", { "aria-live": "polite" }, options.hint)];
  const stage = make("div.stage", {}, make("div", {}, canvas, box, cursor));
  let [zoom, at] = [options.zoom, options.at];
  const place = (element, [x, y, across, down]) =>
    Object.assign(element.style, { left: `${x * zoom}px`, top: `${y * zoom}px`, width: `${across * zoom}px`, height: `${down * zoom}px` });

  function point(x, y) {
    at = [Math.max(0, Math.min(width - 1, x)), Math.max(0, Math.min(height - 1, y))];
    cursor.hidden = false;
    place(cursor, [...at, 1, 1]);
    fill(reading, describe(...at));
  }

  function resize(wanted) {
    const fitting = Math.min((stage.clientWidth - 12) / width, (stage.clientHeight - 12) / height, 32);
    zoom = Math.max(1 / 64, Math.min(64, wanted || (fitting > 1 ? Math.floor(fitting) : fitting)));
    Object.assign(canvas.style, { width: `${width * zoom}px`, height: `${height * zoom}px` });
    if (box) place(box, frame);
    if (at) point(...at);
  }

  const under = (event) => [event.offsetX, event.offsetY].map((own) => Math.floor(own / zoom));
  const reveal = () => cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
  canvas.addEventListener("mousemove", (event) => point(...under(event)));
  canvas.addEventListener("click", (event) => (point(...under(event)), choose(...at)));
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    resize(zoom * (event.deltaY < 0 ? 2 : 0.5));
    reveal();
  });
  canvas.addEventListener("keydown", (event) => {
    const [x, y] = at ?? [width >> 1, height >> 1];
    const by = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (by) point(x + by[0] * (event.shiftKey ? 10 : 1), y + by[1] * (event.shiftKey ? 10 : 1));
    else if (factor) resize(zoom * factor);
    else if (event.key === "Enter") choose(x, y);
    else return;
    event.preventDefault();
    event.stopPropagation();
    reveal();
  });
  paint(canvas, options);
  let isFresh = true;
  new ResizeObserver(() => isFresh && stage.clientWidth && ((isFresh = false), resize(zoom))).observe(stage);
  return make("div.picture", {}, title && make("div.legend", {}, make("b", {}, title)), stage, legend(reading, options));
}

/** A line for each of the `picks`. Where a column stands for several elements, it spans their values. */
export function plot({ label, values, channels, picks, low, high, nans, describe, choose, hint }) {
  const [count, reading] = [Math.floor(values.length / channels), make("span", { "aria-live": "polite" }, hint)];
  const canvas = make("canvas", { tabindex: 0, role: "img", "aria-label": `${label}. Arrow keys move, and Enter chooses.` });
  const cursor = make("div.mark", { hidden: "" });
  const stage = make("div.stage", {}, make("div", {}, canvas, cursor));
  let at = 0;
  const column = (index) => Math.floor(((index + 0.5) / count) * canvas.width);
  function point(index) {
    at = Math.max(0, Math.min(count - 1, index));
    cursor.hidden = false;
    Object.assign(cursor.style, { left: `${column(at)}px`, top: 0, height: "100%" });
    fill(reading, describe(at));
  }
  new ResizeObserver(() => {
    Object.assign(canvas, { width: Math.max(1, stage.clientWidth - 32), height: Math.max(1, stage.clientHeight - 32) });
    const pen = canvas.getContext("2d");
    const row = (value) => 2 + (1 - (value - low) / (high - low || 1)) * (canvas.height - 4);
    picks.forEach((pick, order) => {
      const [least, most] = [Infinity, -Infinity].map((own) => new Float64Array(canvas.width).fill(own));
      pen.fillStyle = "#f0f";
      for (let index = 0; index < count; index++) {
        const [value, x] = [Number(values[index * channels + pick]), column(index)];
        if (value !== value) pen.fillRect(x, 0, 1, canvas.height);
        else [least[x], most[x]] = [Math.min(least[x], value), Math.max(most[x], value)];
      }
      pen.strokeStyle = picks.length === 1 ? "#3b8eea" : ["#e5534b", "#46a758", "#3b8eea", "#c69026"][order % 4];
      pen.beginPath();
      least.forEach((value, x) => value <= most[x] && (pen.lineTo(x + 0.5, row(value)), pen.lineTo(x + 0.5, row(most[x]))));
      pen.stroke();
    });
  }).observe(stage);
  canvas.addEventListener("mousemove", (event) => point(Math.floor((event.offsetX / canvas.width) * count)));
  canvas.addEventListener("click", () => choose(at));
  canvas.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) point(at + by * (event.shiftKey ? Math.ceil(count / 50) : 1));
    if (event.key === "Enter") choose(at);
  });
  return make("div.picture", {}, stage, legend(reading, { low, high, nans }));
}
