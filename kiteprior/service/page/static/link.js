// Talking to the service.

const PATIENCE = 8000; // Milliseconds.
const TOKEN = `token ${location.pathname}`;

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => localStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => localStorage.setItem(TOKEN, token);
export const forgetToken = () => localStorage.removeItem(TOKEN);

export async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${localStorage.getItem(TOKEN)}`;
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(PATIENCE),
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.error ?? `the service answered with status ${response.status}`, response.status);
}

export const ask = async (path, query = {}) => (await request(`${path}?${new URLSearchParams(query)}`)).json();
