// The selected variable, large, with the means to try a value for it and to look closer.
import { arrayChart, figures, knownPoints, stateBars } from "./cards.js";
import { bell, COLOURS, colour } from "./charts.js";
import { byId, figure, fill, html, note } from "./dom.js";
import {
  describe,
  hasBars,
  isPose,
  isShown,
  moments,
  readingsOf,
  sizeOf,
  stateCount,
  stateValue,
} from "./model.js";

/** @import {Chart} from "./charts.js" */
/** @import {Belief, Range, Variable} from "./model.js" */
/** @import {Session} from "./session.js" */

const MOST_BARS = 200;
const ZOOMED_FROM = 50; // elements

/** Arrays of vectors that the user has switched between a path and bands. @type {Set<string>} */
const switched = new Set();

/** @param {string} label @param {import("./dom.js").Props} props */
const field = (label, props) =>
  /** @type {HTMLInputElement} */ (
    html("input", { placeholder: label, "aria-label": label, "data-key": label, ...props })
  );

/** @param {string} action @param {() => void} submit @param {HTMLElement[]} fields */
const form = (action, submit, ...fields) =>
  html(
    "form",
    {
      class: "actions",
      submit: (event) => {
        event.preventDefault();
        submit();
      },
    },
    ...fields,
    html("button", { type: "submit", "data-key": action }, action),
  );

/** @param {Session} session @param {Variable} variable */
function tryForm(session, variable) {
  const { name, count, states } = variable;
  if (sizeOf(variable) > 1 || hasBars(variable)) return null;
  const labelled = Array.isArray(states);
  const value = field("value", { type: labelled ? "text" : "number", step: "any", required: true });
  const element = field("element", {
    type: "number",
    min: variable.folded ?? 0,
    max: (count ?? 1) - 1,
    required: true,
  });
  const submit = () =>
    session.toggle(
      name,
      labelled ? value.value : value.valueAsNumber,
      count === undefined ? undefined : element.valueAsNumber,
    );
  return form("Try", submit, ...(count === undefined ? [value] : [element, value]));
}

/** @param {Session} session @param {Range} range @param {number} count */
function windowForm(session, range, count) {
  const limits = { type: "number", min: 0, max: count };
  const from = field("from", { ...limits, value: session.window && range.start });
  const to = field("to", { ...limits, value: session.window && range.stop });
  const submit = () =>
    session.look({
      window:
        from.value || to.value
          ? [from.valueAsNumber || 0, to.valueAsNumber || Infinity]
          : undefined,
    });
  return form("Zoom", submit, from, to);
}

/** @param {Variable} variable @param {Range} range @param {boolean} asPath @param {Variable} [source] of the dots */
function legend(variable, range, asPath, source) {
  const count = stateCount(variable);
  const names = Array.from({ length: count <= COLOURS ? count : 0 }, (_, s) =>
    stateValue(variable, s),
  );
  const notes = [
    count === 0 && (asPath ? "first two components" : "mean ± 2 sd"),
    source && !asPath && `dots: ${source.name}`,
    range.step > 1 && `one element in ${figure(range.step, 12)}`,
  ];
  return html(
    "small",
    { class: "key" },
    ...names.map((name, state) => html("span", { class: colour(state) }, `${name}`)),
    notes.filter(Boolean).join(" · "),
  );
}

/**
 * @param {Session} session @param {Variable} variable @param {{belief: Belief, range: Range}} shown
 * @returns {{chart: Chart, footer: Element}}
 */
function arrayView(session, variable, shown) {
  const { name, count = 0 } = variable;
  const asPath = isPose(variable) !== switched.has(name) && sizeOf(variable) > 1;
  const source = variable.role === "observed" ? variable : readingsOf(session.drawn, variable);
  const data = !shown.belief.probs && source && session.beliefs.get(source.name);
  const flip = () => {
    if (!switched.delete(name)) switched.add(name);
    drawFocus(session);
  };
  const footer = html(
    "div",
    { class: "heading" },
    legend(variable, shown.range, asPath, data ? source : undefined),
    sizeOf(variable) > 1 &&
      html(
        "button",
        { type: "button", class: "link", "data-key": "flip", click: flip },
        asPath ? "Bands" : "Path",
      ),
    count > ZOOMED_FROM && windowForm(session, shown.range, count),
  );
  const readings = data ? knownPoints(source, data) : [];
  return { chart: arrayChart(variable, shown, { readings, asPath }), footer };
}

/** @param {Session} session @param {Variable} variable @returns {{body?: Element, chart?: Chart, footer?: Element}} */
function viewOf(session, variable) {
  const shown = session.beliefs.get(variable.name);
  if (session.failure)
    return { body: html("p", { class: "failure", role: "status" }, session.failure) };
  if (hasBars(variable)) {
    return { body: html("div", { class: "states" }, ...stateBars(session, variable, MOST_BARS)) };
  }
  if (!shown?.belief)
    return { body: note(isShown(variable) ? "" : "There is too much, or nothing, to draw.") };
  if (variable.count !== undefined) return arrayView(session, variable, shown);
  const { mean, sd } = moments(variable, shown.belief);
  const isBell = variable.type === "real" && sizeOf(variable) === 1 && sd[0][0] > 0;
  return {
    body: figures(variable, shown.belief),
    chart: isBell ? bell(mean[0][0], sd[0][0]) : undefined,
    footer: isBell ? note("The Gaussian with this mean and standard deviation") : undefined,
  };
}

/** @param {Session} session */
export function drawFocus(session) {
  const panel = byId("focus");
  const variable = session.variables.get(session.selected);
  if (!variable) {
    const isLoaded = session.whole.revision !== undefined;
    return fill(panel, note(isLoaded ? "This graph has no variables." : "Loading…"));
  }
  const { body, chart, footer } = viewOf(session, variable);
  const area = html("div", { class: "chart" });
  panel.className = `panel ${session.roleOf(variable)}`;
  fill(
    panel,
    html(
      "div",
      { class: "heading" },
      html("h3", { class: "clip" }, variable.name, " ", html("small", {}, describe(variable))),
      tryForm(session, variable),
    ),
    body,
    chart && area,
    footer,
  );
  if (chart) area.append(chart(area.getBoundingClientRect()));
}
