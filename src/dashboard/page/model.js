// What the server says of a graph, and how much of it the page asks for.

/**
 * @typedef {object} Variable
 * @property {string} name
 * @property {string} type
 * @property {string} role
 * @property {number} observed
 * @property {number} [soft]
 * @property {number} [count]
 * @property {number} [folded] elements at the start that are gone
 * @property {number[]} [shape]
 * @property {number | string[]} [states]
 *
 * @typedef {{channel: string, variable: string, direction: string}} Edge
 * @typedef {{name: string, type: string, count: number, edges: Edge[]}} Factor
 * @typedef {{variables: Variable[], factors: Factor[]}} Structure
 * @typedef {{probs?: any, mean?: any, cov?: any}} Belief
 * @typedef {{start: number, stop: number, step: number}} Range elements of an array
 */

const MOST_VARIABLES = 60; // drawn whole
const NEIGHBOURS = 16; // drawn of a larger graph
const FACTORS_PER_VARIABLE = 3;
const MOST_COMPONENTS = 16; // a belief has the square of this in its covariance
const MOST_NUMBERS = 60_000; // in one variable's beliefs
export const MOST_STATES = 1000;
const MOST_POINTS = 500; // of an array
const MOST_POSES = 5000;

/** @param {Variable} variable */
export const isPose = (variable) => variable.type.startsWith("pose");

/** @param {Variable} variable */
export const stateCount = ({ states }) => (Array.isArray(states) ? states.length : (states ?? 0));

/** Whether its belief is one row of bars: it is discrete, and no array. @param {Variable} variable */
export const hasBars = ({ type, count }) => type === "discrete" && count === undefined;

/** The numbers in one element's value. @param {Variable} variable */
export const sizeOf = ({ shape, type }) =>
  type === "pose3" ? 7 : (shape ?? []).reduce((a, b) => a * b, type === "pose2" ? 3 : 1);

/** A state as the server takes it: its label, or else its index. @param {Variable} variable @param {number} state */
export const stateValue = ({ states }, state) => (Array.isArray(states) ? states[state] : state);

/** Whether it has elements left, and they are small enough to draw. @param {Variable} variable */
export const isShown = (variable) =>
  variable.count !== (variable.folded ?? 0) &&
  sizeOf(variable) <= MOST_COMPONENTS &&
  stateCount(variable) <= MOST_STATES;

/** @param {Variable} variable */
export function describe(variable) {
  const { type, shape, count } = variable;
  const kind = type === "discrete" ? `${stateCount(variable)} states` : type;
  const axes = shape?.length && !isPose(variable) ? ` [${shape.join(", ")}]` : "";
  return `${kind}${axes}${count === undefined ? "" : ` × ${count.toLocaleString("en")}`}`;
}

/**
 * Evenly spaced elements within a window, few enough to draw.
 * @param {Variable} variable @param {[number, number]} [window] @returns {Range}
 */
export function rangeOf(variable, window) {
  const count = variable.count ?? 1;
  const start = Math.min(Math.max(window?.[0] ?? 0, variable.folded ?? 0), count - 1);
  const stop = Math.max(start + 1, Math.min(window?.[1] ?? count, count));
  const numbers = stateCount(variable) || sizeOf(variable) ** 2;
  const points = isPose(variable) ? MOST_POSES : Math.min(MOST_POINTS, MOST_NUMBERS / numbers);
  return { start, stop, step: Math.ceil((stop - start) / points) };
}

/** @param {Variable} variable @param {Range} range */
export const referenceTo = ({ name, count }, { start, stop, step }) =>
  count === undefined ? name : `${name}[${start}:${stop}:${step}]`;

/** Each variable's factors. @param {Factor[]} factors */
function factorsByVariable(factors) {
  /** @type {Map<string, Factor[]>} */
  const byVariable = new Map();
  for (const factor of factors) {
    for (const { variable } of factor.edges) {
      if (!byVariable.get(variable)?.push(factor)) byVariable.set(variable, [factor]);
    }
  }
  return byVariable;
}

/**
 * What a breadth-first walk from `centre` meets, in that order, up to `most` variables. A factor
 * with more than there is room for is passed over, unless it is the first.
 * @param {Structure} structure @param {string} centre @param {number} most
 */
export function walk(structure, centre, most) {
  const byVariable = factorsByVariable(structure.factors);
  const names = new Set([centre]);
  /** @type {Set<Factor>} */
  const factors = new Set();
  for (const name of names) {
    for (const factor of byVariable.get(name) ?? []) {
      const fresh = factor.edges.filter((edge) => !names.has(edge.variable));
      const fits = names.size + fresh.length <= most || factors.size === 0;
      if (fits && factors.size < most * FACTORS_PER_VARIABLE) {
        factors.add(factor);
        for (const edge of fresh.slice(0, most - names.size)) names.add(edge.variable);
      }
    }
  }
  return { names, factors };
}

/**
 * The whole of a small graph, and of a large one the part around `centre`.
 * @param {Structure} whole @param {string} centre @returns {Structure}
 */
export function neighbourhood(whole, centre) {
  const most = MOST_VARIABLES * FACTORS_PER_VARIABLE;
  if (whole.variables.length <= MOST_VARIABLES && whole.factors.length <= most) return whole;
  const { names, factors } = walk(whole, centre, NEIGHBOURS);
  return {
    variables: whole.variables.filter((variable) => names.has(variable.name)),
    factors: [...factors].map((factor) => ({
      ...factor,
      edges: factor.edges.filter((edge) => names.has(edge.variable)),
    })),
  };
}

/**
 * The observed array that reads this one, element by element, if there is one.
 * @param {Structure} structure @param {Variable} variable
 */
export function readingsOf(structure, variable) {
  const readers = structure.factors
    .filter(
      (factor) =>
        factor.type === "gaussian" &&
        factor.count === (variable.count ?? 0) - (variable.folded ?? 0),
    )
    .filter(({ edges }) => edges.some((e) => e.channel === "given" && e.variable === variable.name))
    .flatMap(({ edges }) => edges.filter((e) => e.channel === "of").map((e) => e.variable));
  return structure.variables.find(
    (other) =>
      readers.includes(other.name) &&
      other.observed > 0 &&
      other.count === variable.count &&
      sizeOf(other) === sizeOf(variable),
  );
}

/**
 * A continuous belief as a row of means and one of standard deviations for each element.
 * @param {Variable} variable @param {Belief} belief
 */
export function moments(variable, belief) {
  /** @type {(value: any) => number[][]} */
  const rows = (value) =>
    (variable.count === undefined ? [value] : value).map((/** @type {any} */ element) =>
      [element].flat(64).map((number) => number ?? Number.NaN),
    );
  const sd = rows(belief.cov).map((cov) => {
    const side = Math.sqrt(cov.length);
    return Array.from({ length: side }, (_, i) => Math.sqrt(cov[i * side + i]));
  });
  return { mean: rows(belief.mean), sd };
}
