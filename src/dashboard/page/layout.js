// Where a structure's nodes and edges go, by dagre: in layers, from causes to effects.
import { dagre } from "./dom.js";
import { describe, hasBars, walk } from "./model.js";

/** @import {Factor, Structure, Variable} from "./model.js" */
/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {Point & {width: number, height: number}} Box
 * @typedef {{factor: Factor, variable: string, arrow: "factor" | "variable" | "", absorbing: boolean}} Wire
 * @typedef {object} Layout
 * @property {Map<string, Box>} variables
 * @property {(Box & {factor: Factor, label: string})[]} factors
 * @property {(Wire & {points: Point[]})[]} wires each from its factor to its variable
 * @property {number} width
 * @property {number} height
 * @property {boolean} sideways
 */

export const SQUARE = 10;
const BOW = 20; // between wires that share both ends
const LONGEST_LABEL = 24;

/** @param {string} name */
export const shorten = (name) =>
  name.length > LONGEST_LABEL ? `${name.slice(0, LONGEST_LABEL - 1)}…` : name;

const ruler = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);

/** @param {string} text @param {string} font */
function widthOf(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

/** @param {Variable} variable */
function boxOf(variable) {
  const name = widthOf(shorten(variable.name), "550 12px");
  const isSimple = hasBars(variable);
  const detail = isSimple ? 40 : Math.max(76, widthOf(describe(variable), "10.5px"));
  return { width: Math.max(name, detail) + 20, height: isSimple ? 32 : 40 };
}

/** Tables and potentials are too many to name. @param {Factor} factor */
function labelOf({ type, count }) {
  if (count > 1) return `${type} × ${count.toLocaleString("en")}`;
  return type === "table" || type === "potential" ? "" : type;
}

/**
 * One wire for each channel. Its arrow is the way that messages flow where they flow one way, and
 * otherwise points to what the factor is `of`.
 * @param {Factor} factor @returns {Wire[]}
 */
function wiresOf(factor) {
  const distinct = new Map(factor.edges.map((edge) => [`${edge.channel} ${edge.variable}`, edge]));
  return [...distinct.values()].map(({ channel, variable, direction }) => {
    const absorbing = direction === "absorbing";
    const emits = direction === "emitting" || channel === "of";
    return { factor, variable, absorbing, arrow: absorbing ? "factor" : emits ? "variable" : "" };
  });
}

/** Where the line from a box's centre to a point leaves it. @param {Box} box @param {Point} toward */
function rim({ x, y, width, height }, toward) {
  const [dx, dy] = [toward.x - x, toward.y - y];
  const share = 1 / (Math.max(Math.abs(dx) / width, Math.abs(dy) / height) * 2 || 1);
  return { x: x + share * dx, y: y + share * dy };
}

/**
 * Dagre routes a wire to the room kept for the factor's label, not to its square. So only the bends
 * that avoid other nodes are kept. A wire meets its variable on the side that faces the next layer,
 * so that it passes under no neighbour; wires that share both ends bow apart.
 * @param {Point} centre of the factor @param {Point[]} route @param {Box} variable
 * @param {number} bow @param {boolean} sideways
 */
function pathOf(centre, route, variable, bow, sideways) {
  const bends = route.slice(2, -2);
  const from = bends.at(-1) ?? centre;
  /** @type {(offset: number, size: number, isFacing: boolean) => number} */
  const shift = (offset, size, isFacing) =>
    isFacing
      ? (Math.sign(offset) * size) / 2
      : Math.max(-size / 5, Math.min(size / 5, offset / 4)) + bow;
  const end = {
    x: variable.x + shift(from.x - variable.x, variable.width, sideways),
    y: variable.y + shift(from.y - variable.y, variable.height, !sideways),
  };
  if (bends.length === 0) {
    const [across, down] = sideways ? [0, bow / 2] : [bow, 0];
    bends.push({ x: (centre.x + end.x) / 2 + across, y: (centre.y + end.y) / 2 + down });
  }
  return [rim({ ...centre, width: SQUARE, height: SQUARE }, bends[0]), ...bends, end];
}

/**
 * Whether a wire leads from its factor on to a later layer. A factor with no arrows goes after the
 * variable of its own that comes first in `order`, and before the others.
 * @param {Wire} wire @param {Wire[]} all of its factor @param {string[]} order
 */
function leadsOn(wire, all, order) {
  if (all.some(({ arrow }) => arrow === "variable") || wire.arrow) return wire.arrow === "variable";
  const place = order.indexOf(wire.variable);
  return (
    all.length === 1 || all.some(({ variable, arrow }) => !arrow && order.indexOf(variable) < place)
  );
}

/** @param {Structure} structure @param {boolean} sideways @returns {Layout} */
function layOutOneWay({ variables, factors }, sideways) {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  const isSmall = variables.length <= 12;
  graph.setGraph({
    rankdir: sideways ? "LR" : "TB",
    nodesep: isSmall ? 40 : sideways ? 8 : 18,
    ranksep: (isSmall ? 34 : 18) + (sideways ? 14 : 0),
    edgesep: 10,
  });
  const ids = new Map(variables.map(({ name }, i) => [name, `v${i}`]));
  for (const variable of variables) graph.setNode(ids.get(variable.name), boxOf(variable));

  const met = walk({ variables, factors }, variables[0].name, Infinity).names;
  const order = [...new Set([...met, ...ids.keys()])];
  const wires = factors.flatMap((factor, i) => {
    const label = labelOf(factor);
    const width = SQUARE + (sideways ? 0.6 : 2) * widthOf(label, "10.5px");
    graph.setNode(`f${i}`, { width, height: SQUARE, factor, label });
    const own = wiresOf(factor);
    return own.map((wire, j) => {
      const ends = [`f${i}`, ids.get(wire.variable)];
      const route = /** @type {{points: Point[]}} */ ({});
      const outward = leadsOn(wire, own, order);
      graph.setEdge(...(outward ? ends : [...ends].reverse()), route, `${j}`);
      const twins = own.filter(({ variable }) => variable === wire.variable);
      const bow = BOW * (twins.indexOf(wire) - (twins.length - 1) / 2);
      return { wire, route, outward, ends, bow };
    });
  });
  dagre.layout(graph);

  return {
    variables: new Map([...ids].map(([name, id]) => [name, graph.node(id)])),
    factors: factors.map((_, i) => graph.node(`f${i}`)),
    wires: wires.map(({ wire, route, outward, ends, bow }) => {
      const points = outward ? route.points : [...route.points].reverse();
      return {
        ...wire,
        points: pathOf(graph.node(ends[0]), points, graph.node(ends[1]), bow, sideways),
      };
    }),
    width: graph.graph().width,
    height: graph.graph().height,
    sideways,
  };
}

/** The scale at which a layout just fits. @param {Layout} layout @param {{width: number, height: number}} room */
export const scaleOf = (layout, room) =>
  Math.min(room.width / layout.width, room.height / layout.height);

/** Downwards, unless that must shrink and sideways would shrink less. @param {Structure} structure @param {{width: number, height: number}} room */
export function layOut(structure, room) {
  const downwards = layOutOneWay(structure, false);
  if (scaleOf(downwards, room) > 0.8) return downwards;
  const sideways = layOutOneWay(structure, true);
  return scaleOf(sideways, room) > 1.15 * scaleOf(downwards, room) ? sideways : downwards;
}
