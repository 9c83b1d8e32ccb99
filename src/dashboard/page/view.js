// Draws a session: the heading, the evidence, the ranking, the cards and the free energy.
import { bar, card } from "./cards.js";
import { trace } from "./charts.js";
import { byId, counted, figure, fill, html, note } from "./dom.js";
import { stateValue } from "./model.js";

/** @import {Session} from "./session.js" */

const SMALL = 5; // so few variables leave the charts more room than the picture
const RANKED = 4;
const MOST_CHIPS = 40;

/** @param {string} text @param {() => unknown} click @param {import("./dom.js").Props} [props] */
const button = (text, click, props) =>
  html("button", { type: "button", "data-key": text, click, ...props }, text);

/** @param {Session} session */
function reportOf({ answer, failure, stepping, offline, jobs }) {
  /** @type {(role: string, text: string, title?: string) => Element} */
  const chip = (role, text, title) => html("span", { class: `chip ${role}`, title }, text);
  if (offline) return chip("tried", "reconnecting…");
  if (jobs.length > 0) return chip("parameter", `${jobs[0].action} is running…`);
  if (!answer) return failure ? null : chip("parameter", "inferring…");
  const { exact, converged, method, reason } = answer.report;
  const quality = exact ? "exact" : converged ? "approximate" : "not converged";
  const source = stepping ? "message store" : method?.replaceAll("_", " ");
  return chip(exact ? "observed" : "tried", [quality, source].filter(Boolean).join(" · "), reason);
}

/** @param {Session} session */
export function drawHeading(session) {
  const { variables, factors, revision } = session.whole;
  const sizes = [counted(variables.length, "variable"), counted(factors.length, "factor")];
  byId("workspace").classList.toggle("small", variables.length <= SMALL);
  byId("name").textContent = session.name;
  fill(
    byId("facts"),
    revision !== undefined && [...sizes, `revision ${revision}`].join(" · "),
    reportOf(session),
    session.stepping && button("Back to the answer", () => session.refresh(), { class: "link" }),
  );
  const mayLearn = variables.some(({ role }) => role === "parameter") && session.jobs.length === 0;
  byId("step").disabled = session.tried.size > 0 || variables.length === 0;
  byId("optimise").disabled = byId("train").disabled = !mayLearn;
  byId("stop").disabled = session.jobs.length === 0;
  const drawn = session.drawn.variables.length;
  byId("scope").textContent =
    session.drawn === session.whole ? "" : `The ${drawn} nearest the selected, of ${sizes[0]}`;
}

/** @param {Session} session @param {(error: any) => void} failed */
export function drawEvidence(session, failed) {
  const tried = [...session.tried].map(([reference, { value }]) =>
    button(`${reference} = ${value} ×`, () => session.forget(reference), {
      class: "chip tried clip",
      title: "Take this back",
    }),
  );
  const observed = session.whole.variables.filter(({ observed, soft }) => observed > 0 || soft);
  const shared = observed.slice(0, MOST_CHIPS).map((variable) => {
    const { name, count } = variable;
    const state = count === undefined ? session.beliefs.get(name)?.belief?.probs?.indexOf(1) : -1;
    const isOwn = state >= 0 && !session.tried.has(name);
    const release = () =>
      confirm(`Drop all the data of ${name}, for everyone?`) && session.release(name).catch(failed);
    return button(`${name}${isOwn ? ` = ${stateValue(variable, state)}` : ""} ×`, release, {
      class: "chip observed clip",
      title: "Release for everyone",
    });
  });
  const logEvidence = session.answer?.log_evidence;
  const isDiscrete = [...session.tried.values()].every(
    ({ name }) => session.variables.get(name)?.type === "discrete",
  );
  const chance = isDiscrete
    ? `probability ${figure(Math.exp(logEvidence), 3)}`
    : `log density ${figure(logEvidence)}`;
  fill(
    byId("evidence"),
    html(
      "div",
      { class: "heading" },
      html("h2", {}, "Evidence"),
      tried.length > 0 && typeof logEvidence === "number" && html("small", {}, chance),
    ),
    html("div", { class: "chips" }, ...tried, ...shared),
    observed.length > MOST_CHIPS && note(`and ${observed.length - MOST_CHIPS} more`),
    tried.length === 0
      ? note("Press a state, or type a value, to try it. Only you see what you try.")
      : html(
          "div",
          { class: "actions" },
          button("Clamp for everyone", () => session.clamp().catch(failed), { class: "primary" }),
          button("Clear", () => session.forget(...session.tried.keys())),
        ),
  );
}

/** @param {Session} session */
export function drawRanking(session) {
  const best = session.ranking.slice(0, RANKED);
  if (best.length === 0) return fill(byId("ranking"));
  const find = (/** @type {string} */ name) => () => {
    byId("search").value = name;
    session.look({ search: name });
  };
  fill(
    byId("ranking"),
    html(
      "div",
      { class: "heading" },
      html("h2", {}, "Observe next"),
      html("small", { class: "clip" }, `nats about ${session.selected}`),
    ),
    ...best.map(({ name, gain }) =>
      bar(name, gain / best[0].gain, gain.toFixed(3), {
        "data-key": name,
        title: `Show ${name}`,
        click: find(name),
      }),
    ),
  );
}

/** @param {Session} session */
export function drawCards(session) {
  const cards = session.listed().map((variable) => card(session, variable));
  const none = cards.length === 0 && session.search !== "";
  fill(byId("cards"), ...cards, none && note("No variable has that in its name."));
}

/** @param {Session} session */
export function drawTrace(session) {
  const area = byId("trace");
  const latest = session.tried.size > 0 ? session.answer?.free_energy : session.trace.at(-1);
  const rounded = figure(Math.abs(latest) < 1e-12 ? 0 : latest, 7);
  fill(byId("energy"), session.tried.size > 0 && html("small", {}, "as tried "), rounded);
  fill(
    area,
    session.trace.length > 1
      ? trace(session.trace)(area.getBoundingClientRect())
      : note("Plots live as anyone steps, trains or clamps."),
  );
}
