// Calls to the server that sent this page. The token lives as long as the browser's tab.
import { byId } from "./dom.js";

const TOKEN = "factord-token";
const RECONNECT_MS = 2000;

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A refused call. */
export class Problem extends Error {
  /** @param {{code?: string, detail: string, line?: number}} problem */
  constructor({ code, detail, line }) {
    super(line ? `Line ${line}: ${detail}` : detail);
    this.code = code;
  }
}

/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());

/** @type {Promise<void> | null} */
let signingIn = null;

/** All calls that were refused wait on one dialog. */
function signIn() {
  const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("#sign-in"));
  signingIn ??= new Promise((resolve) => {
    byId("sign-in-reason").textContent = sessionStorage.getItem(TOKEN)
      ? "That token is not one of this server's."
      : "It is kept until you close this tab.";
    dialog.onclose = () => signingIn && dialog.showModal();
    dialog.onsubmit = (event) => {
      event.preventDefault();
      keepToken(byId("token").value);
      byId("token").value = "";
      signingIn = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

/**
 * @param {string} path below /v1/
 * @param {RequestInit & {headers?: Record<string, string>}} request
 * @returns {Promise<Response>}
 */
async function send(path, request) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...request.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`v1/${path}`, { ...request, headers, cache: "no-store" });
  if (response.status === 401) {
    if (token === sessionStorage.getItem(TOKEN)) await signIn();
    return send(path, request);
  }
  if (response.ok) return response;
  throw new Problem(await response.json().catch(() => ({ detail: `HTTP ${response.status}` })));
}

/**
 * @param {string} method @param {string} path @param {any} [body] a document, or a file
 * @param {{signal?: AbortSignal, headers?: Record<string, string>}} [options]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, options) {
  // A new Blob has no type, so a file's format is the one that the query names.
  const content = body instanceof Blob ? new Blob([body]) : JSON.stringify(body);
  return (await send(path, { method, body: content, ...options })).json();
}

/** @param {string} name */
export const graphPath = (name) => `graphs/${encodeURIComponent(name)}`;

/** @param {Response} response @param {(type: string, data: any) => void} hear */
async function readEvents(response, hear) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
    const events = (rest + part.value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) {
      const fields = /^event: (.*)\ndata: (.*)$/m.exec(event);
      if (fields) hear(fields[1], JSON.parse(fields[2]));
    }
  }
}

/**
 * Follows a graph's events until the signal. EventSource will not do, as it cannot send a token.
 * Each stream starts with the current revision, so a break loses nothing that matters.
 * @param {string} name @param {AbortSignal} signal
 * @param {(type: string, data: any) => void} hear
 */
export async function follow(name, signal, hear) {
  while (!signal.aborted) {
    try {
      await readEvents(await send(`${graphPath(name)}/events`, { signal }), hear);
    } catch (error) {
      const gone = error instanceof Problem && error.code === "not_found";
      if (!signal.aborted) hear(gone ? "deleted" : "offline", {});
    }
    await pause(RECONNECT_MS);
  }
}
