// One trend: lines against time, with a band, the stretch of the alarm, and the values under the pointer.

import { html, show, svg } from "./dom.js";

const MARGIN = { left: 50, right: 10, top: 8 };
const AXIS_HEIGHT = 20;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 12, useGrouping: false });
const STRIDES = [1, 60].flatMap((unit) => [1, 2, 5, 10, 20, 30].map((count) => count * unit)).concat([1, 2, 3, 6, 12, 24].map((hours) => hours * 3600));

function ticks(low, high, most) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  if (count < 2 && most < 8) return ticks(low, high, most + 1); // One number gives no scale.
  return Array.from({ length: count }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}

// The rows on which the clock passes a round time, so that a label travels with its row.
function roundRows(places, most) {
  const passing = (stride) => [...places.keys()].filter((row) => row && Math.floor(places[row] / stride) !== Math.floor(places[row - 1] / stride));
  for (let at = 0, stride = 0; ; at++) {
    stride = STRIDES[at] ?? 2 * stride;
    const rows = passing(stride);
    if (rows.length <= most || at > 60) return rows;
  }
}

function extent(values) {
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const room = (high - low) * 0.08 || Math.abs(high) * 0.05 || 1;
  return [low - room, high + room];
}

// Unbroken runs of the rows for which `holds`. A line is never drawn across a gap.
function runs(count, holds) {
  const found = [];
  for (let row = 0; row < count; row++) {
    if (!holds(row)) continue;
    if (row > 0 && holds(row - 1)) found.at(-1).push(row);
    else found.push([row]);
  }
  return found;
}

// `plot` has lines, and may have a band, a level, a fixed range, and words for its values and its gaps.
function drawing(plot, timeline, width, withAxis) {
  const { labels, alarm, breaks } = timeline;
  const bottom = plot.height - 4;
  const known = [...plot.lines.flatMap((line) => line.values), ...(plot.band?.flat() ?? [])].filter(Number.isFinite);
  const [low, high] = plot.range ?? extent(known);
  const right = width - MARGIN.right;
  const x = (row) => +(MARGIN.left + (row / (labels.length - 1 || 1)) * (right - MARGIN.left)).toFixed(1);
  const y = (value) => +(bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top)).toFixed(1);
  const shade = (first, last, kind) =>
    svg("rect", { class: kind, x: x(first), width: Math.max(x(last) - x(first), 2), y: MARGIN.top, height: bottom - MARGIN.top });
  const path = (rows, place) => rows.map((row) => `${x(row)} ${place(row)}`).join("L");
  const parts = [svg("rect", { class: "frame", x: MARGIN.left, width: right - MARGIN.left, y: MARGIN.top, height: bottom - MARGIN.top })];

  if (alarm) {
    parts.push(shade(...alarm, "alarmed"), svg("path", { class: "onset", d: `M${x(alarm[0])} ${MARGIN.top}V${bottom}` }));
  }
  for (const tick of known.length ? ticks(low, high, plot.height / 34) : []) {
    parts.push(svg("path", { class: "grid", d: `M${MARGIN.left} ${y(tick)}H${right}` }));
    const text = plot.words?.[tick] ?? (Math.abs(tick) >= 1e6 ? COMPACT.format(tick) : String(tick));
    const squeezed = text.length > 6 ? { textLength: MARGIN.left - 7, lengthAdjust: "spacingAndGlyphs" } : {};
    parts.push(svg("text", { x: MARGIN.left - 6, y: y(tick) + 4, "text-anchor": "end", ...squeezed }, text));
  }
  if (plot.band) {
    // A law that bounds one side only has null for the other.
    const [under, over] = plot.band;
    for (const rows of runs(labels.length, (row) => (under[row] ?? over[row]) !== null)) {
      const edges = [path(rows, (row) => y(over[row] ?? high)), path([...rows].reverse(), (row) => y(under[row] ?? low))];
      parts.push(svg("path", { class: "band", d: `M${edges.join("L")}Z` }));
    }
  }
  if (plot.level) {
    const level = y(plot.level);
    parts.push(svg("path", { class: "expected", d: `M${MARGIN.left} ${level}H${right}` }));
    parts.push(svg("text", { x: MARGIN.left + 4, y: level > MARGIN.top + 14 ? level - 4 : level + 12 }, plot.levelName));
  }
  for (const rows of plot.gaps ? runs(labels.length, (row) => plot.gaps.rows[row]) : []) {
    parts.push(shade(rows[0], rows.at(-1), "gap"));
    if (x(rows.at(-1)) - x(rows[0]) > 7 * plot.gaps.text.length) {
      const middle = { x: (x(rows[0]) + x(rows.at(-1))) / 2, y: (MARGIN.top + bottom) / 2 + 4 };
      parts.push(svg("text", { ...middle, "text-anchor": "middle" }, plot.gaps.text));
    }
  }
  for (const { values, kind } of plot.lines) {
    const pieces = runs(labels.length, (row) => values[row] !== null);
    parts.push(svg("path", { class: kind, d: pieces.map((rows) => `M${path(rows, (row) => y(values[row]))}h0`).join("") }));
  }
  for (const row of breaks) parts.push(svg("path", { class: "cut", d: `M${x(row)} ${MARGIN.top}V${bottom}` }));
  if (alarm && plot.namesAlarm) {
    const roomy = right - x(alarm[0]) > 44;
    const place = { x: x(alarm[0]) + (roomy ? 4 : -4), y: MARGIN.top + 12, "text-anchor": roomy ? "start" : "end" };
    parts.push(svg("text", { class: "caption", ...place }, "Alarm"));
  }
  if (withAxis) {
    const room = 7 * labels.at(-1).length + 12;
    const round = roundRows(timeline.places, (right - MARGIN.left) / room / 1.2);
    let free = 0;
    for (const row of round.length ? round : [0, labels.length - 1]) {
      const middle = Math.min(x(row), width - room / 2 + 6);
      if (middle - room / 2 < free) continue;
      free = middle + room / 2;
      parts.push(svg("path", { class: "tick", d: `M${x(row)} ${bottom}v4` }), svg("text", { x: middle, y: bottom + 15, "text-anchor": "middle" }, labels[row]));
    }
  }
  const height = plot.height + (withAxis ? AXIS_HEIGHT - 4 : 0);
  return { picture: svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": plot.label }, parts), x, bottom, span: high - low };
}

// A value has as many decimals as the plot's `span` lets the eye tell apart.
function legend(plot, row, span) {
  const decimals = Math.min(Math.max(Math.ceil(Math.log10(200 / span)), 0), 20);
  const written = (value) => plot.words?.[value] ?? `${Number(value.toFixed(decimals))} ${plot.unit}`;
  const entry = (kind, ...words) => html("span", {}, html("i", { class: kind }), words);
  const lines = plot.lines.map(({ name, kind, values }) => {
    const value = values[row] === null ? "none" : written(values[row]);
    return entry(kind, `${name} `, html("b", {}, value));
  });
  return [...lines, plot.bandName && entry("band", plot.bandName)];
}

// Plots one above the other, on one axis of time.
export function chart(plots, timeline, width) {
  const drawn = plots.map((plot, at) => drawing(plot, timeline, width, at === plots.length - 1));
  const legends = plots.map(() => html("p", { class: "legend" }));
  const cursors = drawn.map(({ picture }) => picture.appendChild(svg("path", { class: "cursor" })));
  const figure = html("div", { class: "chart" }, drawn.flatMap(({ picture }, at) => [legends[at], picture]));

  function point(pointed) {
    const row = pointed ?? timeline.labels.length - 1;
    const moment = html("time", {}, timeline.labels[row]);
    plots.forEach((plot, at) => {
      show(legends[at], legend(plot, row, drawn[at].span), at === 0 && moment);
      cursors[at].setAttribute("d", pointed === null ? "" : `M${drawn[at].x(row)} ${MARGIN.top}V${drawn[at].bottom}`);
    });
  }
  figure.addEventListener("pointermove", (event) => {
    const frame = figure.getBoundingClientRect();
    const place = ((event.clientX - frame.left) * width) / frame.width;
    const distances = timeline.labels.map((_, row) => Math.abs(drawn[0].x(row) - place));
    point(distances.indexOf(Math.min(...distances)));
  });
  figure.addEventListener("pointerleave", () => point(null));
  point(null);
  return figure;
}
