// The charts of an alarm or an asset: laws, sensors and forecasts.

import { chart } from "./chart.js";
import { byId, html, show } from "./dom.js";
import { capitalised, counted } from "./words.js";

const NOTABLE = 0.1; // A chance below this makes a flat curve, which is not worth its room.
const ADVICE = {
  unproven: "Do not rely on it yet.",
  useless: "It raises no alarm. Do not act on it.",
};

const combined = (rows, combine) => rows[0].map((_, at) => (rows.some((row) => row[at] === null) ? null : combine(...rows.map((row) => row[at]))));
const gaps = (values, text) => ({ rows: values.map((value) => value === null), text });
const percent = (values) => values.map((value) => (value === null ? null : Math.round(value * 100)));
const heading = (tag, { name, description }) => html(tag, {}, name, " ", html("small", {}, description));

// Below the two lines is their difference, since a small fault hides in a large swing.
function lawPlots({ name, quantity, unit, measured, expected, limit, free }, height) {
  const band = (centre) => [-1, 1].map((side) => combined([centre, limit], (middle, reach) => (side === free ? null : middle + side * reach)));
  const difference = combined([measured, expected], (a, b) => a - b);
  return [
    {
      label: `${name}: ${quantity}, measured and expected`,
      lines: [{ name: ["At most", "Expected", "At least"][free + 1], kind: "expected", values: expected }, { name: `Measured ${quantity}`, kind: "measured", values: measured }],
      gaps: gaps(difference, "not checked"),
      unit, height, namesAlarm: true,
    },
    {
      label: `${name}: the difference, and its limit`,
      lines: [{ name: "Difference", kind: "measured", values: difference }],
      band: band(limit.map(() => 0)), bandName: "Normal",
      gaps: gaps(difference, ""),
      unit, height: 0.7 * height,
    },
  ];
}

function plotsOf(trend, isFirst) {
  const { kind, name, values, unit } = trend;
  if (kind === "law") return lawPlots(trend, isFirst ? 150 : 100);
  const line = (text) => [{ name: text, kind: "measured", values }];
  if (kind === "rule") return [{ label: name, lines: line("Rule"), words: ["holds", "broken"], range: [-0.2, 1.2], height: 60, gaps: gaps(values, "not checked") }];
  return [{ label: name, lines: line("Reading"), unit, height: isFirst ? 150 : 80, gaps: gaps(values, "no reading"), namesAlarm: isFirst }];
}

function forecastBlock(forecast, timeline, width) {
  const { event, verdict, within, threshold, curve, ahead } = forecast;
  const chances = (name, values) => ({
    label: `${event}: ${name}`, lines: [{ name, kind: "measured", values: percent(values) }], unit: "%", range: [-4, 104], height: 70,
  });
  const risk = { ...chances(`Within ${within}`, forecast.risk), level: threshold && 100 * threshold, levelName: "alarm level" };
  return html(
    "div",
    { class: `forecast ${verdict}` },
    html("h4", {}, event, " ", html("span", { class: "tag verdict" }, capitalised(verdict))),
    verdict !== "useful" && html("p", { class: "aside" }, ADVICE[verdict]),
    chart([risk], timeline, width),
    curve.length > 1 && curve.at(-1) >= NOTABLE && chart([chances("From the alarm on", curve)], { labels: ahead, places: curve.map((_, at) => at + 1), breaks: [] }, width),
    html("p", { class: "aside" }, forecast.reason),
  );
}

// Charts wait while a mouse reads one, and are drawn again only when their numbers or their room change.
const drawn = new WeakMap();
function draw(place, content, blocks) {
  const key = JSON.stringify([location.hash, place.clientWidth, content]);
  const isRead = place.querySelector(".chart:hover") && matchMedia("(hover: hover)").matches;
  const before = drawn.get(place);
  if (before?.key === key || (isRead && before?.hash === location.hash && Date.now() - before.at < 5000)) return;
  drawn.set(place, { key, hash: location.hash, at: Date.now() });
  place.replaceChildren(...blocks(place.clientWidth));
}

export function showTrends({ alarm, trends, others, other_trends, forecasts, timeline }) {
  const figures = (some, width, large) =>
    some.map((trend, at) => html("div", { class: "trend" }, heading(large && !at ? "h3" : "h4", trend), chart(plotsOf(trend, large && !at), timeline, width)));
  const absent = alarm?.series === null ? "This alarm is not about one asset, so it has no traces." : "There are no rows to show.";
  byId("evidence").className = alarm?.priority ?? "";
  draw(byId("traces"), [trends, timeline], (width) => (trends.length ? figures(trends, width, true) : [html("p", { class: "empty" }, absent)]));
  draw(byId("forecasts"), [forecasts, timeline], (width) =>
    forecasts.length ? [html("h3", {}, "Forecast"), ...forecasts.map((each) => forecastBlock(each, timeline, width))] : [],
  );
  byId("others").hidden = !others;
  show(byId("others").firstElementChild, counted(others, "more trace"));
  draw(byId("others").lastElementChild, [other_trends, timeline], (width) => figures(other_trends, width, false));
}
