// A variable's belief in the form that suits it: bars, figures or a chart.
import { bands, layers, trajectory } from "./charts.js";
import { figure, html, note, percent } from "./dom.js";
import {
  describe,
  hasBars,
  isPose,
  MOST_STATES,
  moments,
  stateCount,
  stateValue,
} from "./model.js";

/** @import {Chart} from "./charts.js" */
/** @import {Belief, Range, Variable} from "./model.js" */
/** @import {Session} from "./session.js" */

const STATES_ON_A_CARD = 6;
const SPARKLINE = { width: 272, height: 44, bare: true };

/**
 * @param {string} label @param {number} share of the track @param {string} text
 * @param {import("./dom.js").Props} props
 */
export function bar(label, share, text, props) {
  const filled = html("span");
  filled.style.width = `${100 * share}%`;
  return html(
    "button",
    { type: "button", class: "bar", ...props },
    html("span", { class: "clip" }, label),
    html("span", { class: "track" }, filled),
    html("span", {}, text),
  );
}

/**
 * A bar for each state, or for the `most` likeliest, which tries that state when pressed. With no
 * belief the bars are empty, so that evidence can still be changed.
 * @param {Session} session @param {Variable} variable @param {number} most
 */
export function stateBars(session, variable, most) {
  const { name } = variable;
  const count = Math.min(MOST_STATES, stateCount(variable));
  /** @type {(number | null)[]} */
  const probs = session.beliefs.get(name)?.belief?.probs ?? Array(count).fill(null);
  const likeliest = [...probs.keys()].sort((a, b) => (probs[b] ?? 0) - (probs[a] ?? 0));
  return likeliest
    .slice(0, most)
    .sort((a, b) => a - b)
    .map((state) => {
      const [value, share] = [stateValue(variable, state), probs[state]];
      return bar(`${value}`, share ?? 0, share === null ? "–" : percent(share), {
        title: `Try ${name} = ${value}`,
        "data-key": JSON.stringify([name, state]),
        "aria-pressed": `${session.tried.get(name)?.value === value}`,
        click: () => session.toggle(name, value),
      });
    });
}

/** @param {Range} range @param {number} count */
const elements = ({ start, step }, count) =>
  Array.from({ length: count }, (_, i) => start + i * step);

/** The points of an array that are known exactly. @param {Variable} variable @param {{belief: Belief, range: Range}} shown */
export function knownPoints(variable, { belief, range }) {
  const { mean, sd } = moments(variable, belief);
  return elements(range, mean.length).flatMap((x, i) =>
    mean[i].filter((_, k) => sd[i][k] === 0).map((y) => [x, y]),
  );
}

/**
 * @param {Variable} variable an array @param {{belief: Belief, range: Range}} shown
 * @param {{readings?: number[][], asPath?: boolean}} [options] @returns {Chart}
 */
export function arrayChart(variable, { belief, range }, { readings = [], asPath } = {}) {
  if (belief.probs) return layers(elements(range, belief.probs.length), belief.probs);
  const both = moments(variable, belief);
  if (asPath ?? isPose(variable)) return trajectory(both.mean);
  return bands(elements(range, both.mean.length), both, readings);
}

/** @param {Variable} variable not an array @param {Belief} belief */
export function figures(variable, belief) {
  const { mean, sd } = moments(variable, belief);
  const text = mean[0].map((value, k) =>
    sd[0][k] > 0 && sd[0].length === mean[0].length
      ? `${figure(value, 6)} ± ${figure(sd[0][k], 3)}`
      : figure(value, 6),
  );
  return html("p", { class: "figures" }, text.join(";  "));
}

/** @param {Session} session @param {Variable} variable */
function bodyOf(session, variable) {
  const shown = session.beliefs.get(variable.name);
  if (hasBars(variable)) {
    const bars = stateBars(session, variable, STATES_ON_A_CARD);
    const hidden = (shown?.belief?.probs?.length ?? 0) - bars.length;
    return [...bars, hidden > 0 && note(`and ${hidden} less likely`)];
  }
  if (!shown?.belief) return [];
  if (variable.count === undefined) return [figures(variable, shown.belief)];
  return [html("div", { class: "chart" }, arrayChart(variable, shown)(SPARKLINE))];
}

/** @param {Session} session @param {Variable} variable */
export function card(session, variable) {
  const { name } = variable;
  const role = session.roleOf(variable);
  const select = { "data-key": JSON.stringify([name]), click: () => session.select(name) };
  return html(
    "article",
    { class: `card ${role} ${name === session.selected ? "selected" : ""}` },
    html(
      "div",
      { class: "heading" },
      html("button", { type: "button", class: "link name clip", title: name, ...select }, name),
      role === "inferred"
        ? !hasBars(variable) && html("small", {}, describe(variable))
        : html("span", { class: "chip" }, role),
    ),
    ...bodyOf(session, variable),
  );
}
