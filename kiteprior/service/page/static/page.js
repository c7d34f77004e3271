// Asks the service for news every second, and says so loudly when none comes.

import { showChosen, startChosen, wantedChoice } from "./chosen.js";
import { byId, show } from "./dom.js";
import { Refusal, ask, forgetToken, hasToken, keepToken } from "./link.js";
import { listQuery, showLists, startLists } from "./lists.js";
import { clock } from "./words.js";

const PAUSE = 1000; // Milliseconds, as are the others.
const OVERDUE = 4000;
const TOO_OLD = 20000;

let latest = 0; // The number of the newest round. The answers of an older one are dropped.
let pause, overdue, heard;

function lose(reason) {
  document.body.classList.add("stale");
  document.title = "NOT CONNECTED · kiteprior";
  const since = heard ? `What you see is from ${clock(heard / 1000)}, and new alarms are not shown. ` : "";
  show(byId("lost").lastElementChild, `${since}${reason}`);
}

function signInIf(needed) {
  const form = byId("sign-in");
  const appears = needed && form.hidden;
  form.hidden = !needed;
  byId("token-refused").hidden = !hasToken();
  byId("sign-out").hidden = needed || !hasToken();
  if (appears) byId("token").focus();
}

// An alarm or asset that the service does not know is no reason to doubt the lists.
async function chosenOrRefusal() {
  const wanted = wantedChoice();
  try {
    return wanted && (await ask(wanted.path, wanted.query));
  } catch (error) {
    if (error instanceof Refusal) return { refusal: error.message };
    throw error;
  }
}

async function refresh() {
  const [round, began] = [++latest, Date.now()];
  clearTimeout(pause);
  if (began - heard > TOO_OLD && !document.hidden) lose("Trying again."); // As after a phone's sleep.
  overdue ??= setTimeout(lose, OVERDUE, "The service does not answer. Trying again.");
  try {
    const [overview, chosen] = await Promise.all([ask("overview", listQuery()), chosenOrRefusal()]);
    if (round !== latest) return;
    signInIf(false);
    showLists(overview);
    showChosen(chosen, overview);
    heard = Date.now();
    show(byId("pulse"), `Live ${clock(heard / 1000)}`);
    document.body.classList.remove("stale");
  } catch (error) {
    if (round !== latest) return;
    signInIf(error.status === 401);
    if (error.status === 401) lose("Sign in to see the plant.");
    else lose(error instanceof Refusal ? `Trying again, since ${error.message}.` : "Trying again.");
  }
  clearTimeout(overdue);
  overdue = null;
  // A busy service is asked less often, so that the page never slows the watching.
  pause = setTimeout(refresh, Math.min(Math.max(PAUSE, 4 * (Date.now() - began)), OVERDUE));
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("token").value = "";
  refresh();
});
byId("sign-out").addEventListener("click", () => {
  forgetToken();
  location.reload();
});
for (const event of ["hashchange", "resize", "online"]) addEventListener(event, refresh);
document.addEventListener("visibilitychange", refresh);
startLists(refresh);
startChosen(refresh);
refresh();
