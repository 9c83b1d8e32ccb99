// The page as a whole: the list of graphs, imports, the address, and when to draw.
import { call, graphPath, keepToken } from "./api.js";
import { Canvas } from "./canvas.js";
import { byId, counted, d3, dagre, fill, html } from "./dom.js";
import { drawFocus } from "./focus.js";
import { Session } from "./session.js";
import { drawCards, drawEvidence, drawHeading, drawRanking, drawTrace } from "./view.js";

const LIST_MS = 5000;
const FORMATS = new Map([
  ["xml", "xmlbif"],
  ["bifxml", "xmlbif"],
  ["tsv", "csv"],
]);

/** @type {Session | undefined} */
let session;
/** @type {Canvas} */
let canvas;
/** @type {"" | "trace" | "all"} what the next frame will draw */
let due = "";
let lastSelected = "";

/** @param {any} error */
function failed(error) {
  if (error.name === "AbortError") return;
  byId("problem").textContent = error.message;
  byId("problem").hidden = false;
}

function draw() {
  const all = due === "all";
  due = "";
  if (!session) return;
  if (all) drawHeading(session); // which settles the panels' sizes
  drawTrace(session);
  if (!all) return;
  canvas.draw(session);
  drawFocus(session);
  drawEvidence(session, failed);
  drawRanking(session);
  drawCards(session);
  if (session.selected !== lastSelected) {
    lastSelected = session.selected;
    document.querySelector(".card.selected")?.scrollIntoView({ block: "nearest" });
  }
}

/** @param {"trace"} [part] */
function changed(part) {
  if (!due) requestAnimationFrame(draw);
  due = due === "all" ? due : (part ?? "all");
}

/** @param {string} name */
const addressOf = (name) => `#${new URLSearchParams({ graph: name })}`;

/** @returns {Promise<any[]>} */
async function listGraphs() {
  const { graphs } = await call("GET", "graphs");
  const link = (/** @type {any} */ { name, variable_count }) =>
    html(
      "a",
      { href: addressOf(name), "data-key": name, "aria-current": name === session?.name && "page" },
      html("span", { class: "clip", title: name }, name),
      html("small", {}, counted(variable_count, "variable")),
    );
  fill(byId("graphs"), ...graphs.map((/** @type {any} */ graph) => html("li", {}, link(graph))));
  return graphs;
}

/** Shows the graph that the address names, or the first if it names none. A token there is hidden. */
async function navigate() {
  const address = new URLSearchParams(location.hash.slice(1));
  const token = address.get("token");
  if (token) {
    keepToken(token);
    address.delete("token");
    history.replaceState(null, "", `#${address}`);
  }
  const names = (await listGraphs()).map(({ name }) => name);
  const name = address.get("graph") ?? names[0];
  // Once a graph is open it is the only one meant, so that no button acts on another in its place.
  if (name !== undefined) history.replaceState(null, "", addressOf(name));
  session?.close();
  const ended = () => navigate().catch(failed);
  session = names.includes(name) ? new Session(name, { changed, failed, ended }) : undefined;
  byId("absent").textContent = name ? `There is no graph named ${name}` : "No graph is open";
  byId("workspace").hidden = !session;
  byId("welcome").hidden = !!session;
  byId("search").value = "";
  document.title = session ? `${name} · factord` : "factord";
  changed();
  await listGraphs();
}

/** A model becomes a graph named after its file. Data is clamped on the open graph. @param {File} file */
async function importFile(file) {
  const [, stem, extension] = /^(.*?)(?:\.([^.]*))?$/.exec(file.name.replace(/\.gz$/i, "")) ?? [];
  const suffix = (extension ?? "").toLowerCase();
  const query = `?format=${encodeURIComponent(FORMATS.get(suffix) ?? suffix)}`;
  if (["csv", "tsv", "evid"].includes(suffix)) {
    if (!session) throw new Error("Data needs a graph: import a model first.");
    if (confirm(`Clamp ${file.name} on ${session.name}, for everyone?`)) {
      await call("POST", `${graphPath(session.name)}/clamp${query}`, file);
    }
    return;
  }
  const name = stem.replace(/[^\w.-]+|^\./g, "_").slice(0, 128) || "graph";
  await call("PUT", graphPath(name) + query, file).catch((error) => {
    if (error.code !== "exists") throw error;
    const sure = confirm(`Replace the graph ${name}, and all its data?`);
    return sure && call("PUT", `${graphPath(name)}${query}&replace=true`, file);
  });
  history.pushState(null, "", addressOf(name));
  await navigate();
}

/** @param {FileList | null | undefined} files */
async function importFiles(files) {
  for (const file of [...(files ?? [])]) {
    await importFile(file).catch((error) => failed(new Error(`${file.name}: ${error.message}`)));
  }
}

function listenForFiles() {
  byId("file").addEventListener("change", async () => {
    await importFiles(byId("file").files);
    byId("file").value = "";
  });
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") importFiles(event.dataTransfer?.files);
    });
  }
}

function listenForActions() {
  const actions = {
    step: () => session?.step(),
    optimise: () => session?.start("optimise"),
    train: () => session?.start("train"),
    stop: () => session?.stop(),
  };
  for (const [id, act] of Object.entries(actions)) {
    byId(id).addEventListener("click", () => act()?.catch(failed));
  }
  const search = byId("search");
  search.addEventListener("input", () => session?.look({ search: search.value }));
  search.addEventListener("keydown", ({ key }) => {
    const matches = key === "Enter" ? (session?.listed() ?? []) : [];
    const chosen = matches.find(({ name }) => name === search.value) ?? matches[0];
    if (chosen) session?.select(chosen.name);
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") byId("problem").hidden = true;
    if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
      event.preventDefault();
      search.select();
    }
  });
  const dismiss = () => {
    byId("problem").hidden = true;
  };
  addEventListener("click", dismiss, { capture: true });
  addEventListener("unhandledrejection", (event) => failed(event.reason));
}

if (d3 && dagre) {
  canvas = new Canvas();
  listenForFiles();
  listenForActions();
  addEventListener("hashchange", () => navigate().catch(failed));
  addEventListener("resize", () => changed());
  // The open graph shows when the server is away, so the list need not.
  const relist = () => (session ? listGraphs() : navigate()).catch(() => {});
  setInterval(() => document.hidden || relist(), LIST_MS);
  navigate().catch(failed);
} else {
  failed(new Error("This server was built without libjs-d3 and python3-xstatic-dagre."));
}
