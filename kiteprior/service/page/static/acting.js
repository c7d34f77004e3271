// Sending what the operator does, under their name. A failure stays on the screen until it is closed.

import { byId, show } from "./dom.js";
import { Refusal, request } from "./link.js";

const [notice, operator] = [byId("notice"), byId("operator")];

operator.value = localStorage.getItem("operator") ?? "";
operator.addEventListener("input", () => localStorage.setItem("operator", operator.value));
notice.lastElementChild.addEventListener("click", () => (notice.hidden = true));

export function complain(text) {
  show(notice.firstElementChild, text);
  notice.hidden = false;
}

async function attempt(path, body) {
  notice.hidden = true;
  try {
    return await request(path, body);
  } catch (error) {
    complain(error instanceof Refusal ? `Not done: ${error.message}.` : "The service did not answer, so this may not have been done.");
    return null;
  }
}

export const act = (path, fields = {}) => attempt(path, { ...fields, by: operator.value });

// Through a script, since a plain link could not carry the token.
export async function download(path, name) {
  const response = await attempt(path);
  if (!response) return;
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(await response.blob()), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}
