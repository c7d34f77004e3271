// The alarm or asset that the address names, and what an operator can do with it.
// The controls are made once and never replaced, so an update cannot take away what is being typed.

import { act, complain } from "./acting.js";
import { byId, html, moveByArrows, press, show, showRows } from "./dom.js";
import { showTrends } from "./trends.js";
import { alarmClasses, alarmRow, assetHash, capitalised, clock, duration, symbol, tags } from "./words.js";

const SHELVES = { "15 min": 900, "1 h": 3600, "8 h": 28800, "1 day": 86400, "7 days": 604800, "30 days": 2592000 };
const PHONE = matchMedia("(max-width: 720px)");

let alarm = null; // The one on the screen. Actions go to it, even while the address has moved on.
let shownHash = null;

const draftKey = ({ id, raised }) => `note ${id} ${raised}`;

export function wantedChoice() {
  const choice = new URLSearchParams(location.hash.slice(1));
  const everything = byId("others").open;
  if (/^\d+$/.test(choice.get("alarm"))) return { path: `alarms/${choice.get("alarm")}`, query: { everything } };
  return choice.has("monitor") ? { path: "asset", query: { ...Object.fromEntries(choice), everything } } : null;
}

const aside = (...words) => html("span", { class: "aside" }, ...words);
const plantTime = (time) => (time.includes(":") ? time.replace(/[+-]\d\d:\d\d$/, "") : `step ${time}`);

function alarmHeading() {
  const from = plantTime(alarm.raised_time ?? clock(alarm.raised));
  const span = alarm.cleared_time ? `From ${from} to ${plantTime(alarm.cleared_time)}` : `${alarm.active ? "Since" : "From"} ${from}`;
  const latest = alarm.series !== null && [alarm.outlasts_trace && "The traces show its start. ", html("a", { href: assetHash(alarm) }, "Latest rows")];
  return html(
    "div",
    { class: alarmClasses(alarm) },
    symbol(alarm.priority),
    html("h2", {}, `${alarm.name}: ${alarm.title}`),
    alarm.detail && html("p", {}, alarm.detail),
    html("p", { class: "facts" }, tags(alarm), aside(`Alarm ${alarm.id}, ${alarm.priority} priority. ${span}. `, latest)),
  );
}

function assetHeading(asset, now) {
  const heard = asset.time ? `Last row ${plantTime(asset.time)}, which came ${duration(now - asset.heard)} ago.` : "It has never sent a row.";
  return html(
    "div",
    {},
    symbol(asset.symbol),
    html("h2", {}, `${asset.name}: ${asset.state}`),
    asset.detail && html("p", {}, asset.detail),
    html("p", {}, aside(heard)),
  );
}

const options = (select, entries) => show(select, entries.map(([text, value]) => html("option", { value }, text)));

function showActions(isNew, longestShelf) {
  const [acknowledge, shelveFor, event] = ["acknowledge", "shelve-for", "event"].map(byId);
  acknowledge.setAttribute("aria-disabled", alarm.acknowledged); // `disabled` would drop the keyboard's place.
  show(acknowledge, alarm.acknowledged ? "Acknowledged" : "Acknowledge");
  byId("shelving").hidden = alarm.acknowledged && !alarm.active && !alarm.shelved_until;
  show(byId("shelve"), alarm.shelved_until ? "Unshelve" : "Shelve for");
  shelveFor.hidden = Boolean(alarm.shelved_until);
  const shelves = Object.entries(SHELVES).filter(([, seconds]) => seconds <= longestShelf);
  options(shelveFor, shelves.length ? shelves : [[duration(longestShelf), longestShelf]]);
  if (isNew) shelveFor.selectedIndex = Math.min(1, shelveFor.length - 1); // A long shelf is never inherited.
  press(byId("marking").querySelectorAll("button"), (button) => button.dataset.mark === alarm.mark);
  event.hidden = !alarm.events.length;
  const events = [...new Set([alarm.event ?? "", ...alarm.events])].sort((a, b) => alarm.events.indexOf(a) - alarm.events.indexOf(b));
  options(event, events.map((name) => [name || "which event?", name]));
  if (isNew || (alarm.mark === "real" && document.activeElement !== event)) event.value = alarm.event ?? "";
  if (isNew) byId("note").value = sessionStorage.getItem(draftKey(alarm)) ?? "";
}

function showSide({ suspects = [], related, history = [] }, now) {
  const suspect = ({ name, description }) => html("li", {}, name, " ", aside(description));
  show(byId("suspects"), suspects.length && [html("h3", {}, "Suspects ", html("small", {}, "likeliest first")), html("ol", {}, suspects.map(suspect))]);
  byId("related").hidden = !related.length;
  show(byId("related").firstElementChild, alarm ? "Its other alarms" : "Its alarms");
  showRows(byId("related").lastElementChild, related.map((each) => alarmRow({ ...each, name: each.title, title: "", suspect: null }, now)));
  const line = ({ at, action, by, text }) =>
    html("li", {}, aside(`${clock(at)} ${capitalised(action)}`, by && ` by ${by}`), text && html("p", { class: by || action === "noted" ? "" : "aside" }, text));
  show(byId("notes"), history.filter(({ action }) => action === "noted").map(line));
  show(byId("history"), history.filter(({ action }) => action !== "noted").map(line));
}

export function showChosen(chosen, overview) {
  // Once, so that the screen opens on the worst. After that only the operator changes what is chosen.
  const first = document.querySelector("#alarms a") ?? document.querySelector("#assets a");
  if (shownHash === null && !chosen && first && !PHONE.matches) location.replace(first.hash);
  const isNew = chosen && shownHash !== location.hash;
  if (chosen) shownHash = location.hash;
  const [wasOpened, known] = [document.body.classList.contains("opened"), Boolean(chosen && !chosen.refusal)];
  document.body.classList.toggle("opened", Boolean(chosen));
  if (PHONE.matches && chosen && !wasOpened) byId("detail").focus();
  byId("chosen").hidden = !known;
  byId("unchosen").hidden = known;
  show(byId("unchosen"), chosen?.refusal ? `${capitalised(chosen.refusal)}.` : "Choose an alarm or an asset to see its traces.");
  const isAnother = alarm?.id !== chosen?.alarm?.id;
  alarm = chosen?.alarm ?? null;
  if (!known) return;
  if (isNew) byId("detail").scrollTop = 0;
  for (const id of ["actions", "notebook", "record"]) byId(id).hidden = !alarm;
  show(byId("heading"), alarm ? alarmHeading() : assetHeading(chosen.asset, overview.now));
  if (alarm) showActions(isAnother, overview.longest_shelf);
  showSide(chosen, overview.now);
  showTrends(chosen);
}

export function startChosen(refresh) {
  const on = (id, type, action) => {
    let busy = false; // A double click must not add a note twice, or take a mark off again.
    byId(id).addEventListener(type, async (event) => {
      event.preventDefault();
      if (busy || event.detail > 1 || !alarm) return;
      busy = true;
      await action(event.target);
      busy = false;
      refresh();
    });
  };
  const onAlarm = (verb, fields) => act(`alarms/${alarm.id}/${verb}`, fields);
  const markAs = (mark) => onAlarm("mark", { mark, event: byId("event").value });

  on("acknowledge", "click", () => act("acknowledge", { alarms: [alarm.id] }));
  on("shelve", "click", () => (alarm.shelved_until ? onAlarm("unshelve") : onAlarm("shelve", { seconds: Number(byId("shelve-for").value) })));
  on("mark-false", "click", () => markAs(alarm.mark === "false" ? null : "false"));
  on("mark-real", "click", () => {
    if (alarm.mark === "real") return markAs(null);
    if (byId("event").value || !alarm.events.length) return markAs("real");
    complain("Choose which event it was first.");
    byId("event").focus();
  });
  on("event", "change", ({ value }) => alarm.mark === "real" && value && markAs("real"));

  const note = byId("note");
  note.addEventListener("input", () => sessionStorage.setItem(draftKey(alarm), note.value));
  note.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && note.form.requestSubmit());
  on("noting", "submit", async () => {
    const [key, text] = [draftKey(alarm), note.value];
    if (!(await onAlarm("note", { text }))) return;
    const draft = sessionStorage.getItem(key) ?? text;
    const typedSince = draft.startsWith(text) ? draft.slice(text.length) : draft;
    sessionStorage.setItem(key, typedSince);
    if (alarm && draftKey(alarm) === key) note.value = typedSince;
  });
  byId("others").addEventListener("toggle", refresh);
  moveByArrows(byId("related").lastElementChild);
}
