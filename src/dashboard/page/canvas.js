// The picture of the factor graph. It is laid out again only when its structure changes.
import { byId, d3, figure, fill, percent, svg } from "./dom.js";
import { layOut, SQUARE, scaleOf, shorten } from "./layout.js";
import { describe, hasBars, moments, sizeOf, stateValue } from "./model.js";

/** @import {Box, Layout} from "./layout.js" */
/** @import {Belief, Variable} from "./model.js" */
/** @import {Session} from "./session.js" */

const MARGIN = 26;
const LARGEST_FIT = 1.25;
const STACKED = 5; // offset of the copy behind an array or a plate

/** Each state's share of the node's width, the first state darkest. @param {number[]} probs @param {Box} box */
function meter(probs, box) {
  const width = box.width - 16;
  let x = -width / 2;
  return probs.slice(0, 64).map((share, state) => {
    const opacity = 1 - (0.72 * state) / Math.max(1, probs.length - 1);
    const part = { class: "meter", x, y: 6, width: share * width, height: 4, opacity };
    x += share * width;
    return svg("rect", part);
  });
}

/** @param {Variable} variable @param {Belief} [belief] */
function detailOf(variable, belief) {
  if (!belief || belief.probs || variable.count !== undefined || sizeOf(variable) > 1) {
    return describe(variable);
  }
  const { mean, sd } = moments(variable, belief);
  return figure(mean[0][0]) + (sd[0][0] > 0 ? ` ± ${figure(sd[0][0], 2)}` : "");
}

/** @param {Session} session @param {Variable} variable @param {Box} box */
function drawVariable(session, variable, box) {
  const { name, count } = variable;
  const belief = session.beliefs.get(name)?.belief;
  const isSimple = hasBars(variable);
  /** @type {number[]} */
  const probs = (isSimple && belief?.probs) || [];
  const tip = probs.slice(0, 12).map((p, state) => `${stateValue(variable, state)}: ${percent(p)}`);
  const outline = (shift = 0) =>
    svg("rect", {
      class: "box",
      x: shift - box.width / 2,
      y: shift - box.height / 2,
      width: box.width,
      height: box.height,
      rx: 9,
    });
  return svg(
    "g",
    {
      class: `node ${session.roleOf(variable)} ${name === session.selected ? "selected" : ""}`,
      transform: `translate(${box.x} ${box.y})`,
      click: (event) => event.defaultPrevented || session.select(name), // prevented by a drag
    },
    svg("title", {}, [name, ...tip].join("\n")),
    count !== undefined && outline(STACKED / 2),
    outline(),
    svg("text", { y: isSimple ? 1 : -3 }, shorten(name)),
    !isSimple && svg("text", { class: "detail", y: 12 }, detailOf(variable, belief)),
    ...meter(probs, box),
  );
}

/** @param {Layout["factors"][number]} node @param {Layout} layout */
function drawFactor({ factor, label, x, y }, { wires, sideways }) {
  // The label goes on the side that the wires lean away from.
  const lean = wires
    .filter((wire) => wire.factor === factor)
    .reduce((sum, { points }) => sum + points[1].x - x, 0);
  const beside =
    lean > SQUARE ? { x: -SQUARE, y: 4, "text-anchor": "end" } : { x: SQUARE + 2, y: 4 };
  const corner = -SQUARE / 2;
  const square = (shift = 0) =>
    svg("rect", { x: corner + shift, y: corner + shift, width: SQUARE, height: SQUARE, rx: 1.5 });
  const edges = factor.edges.map((edge) => `${edge.channel}: ${edge.variable} (${edge.direction})`);
  return svg(
    "g",
    { class: "square", transform: `translate(${x} ${y})` },
    svg("title", {}, [`${factor.type} ${factor.name}`, ...edges].join("\n")),
    factor.count > 1 && square(STACKED / 2),
    square(),
    svg("text", sideways ? { y: -SQUARE, "text-anchor": "middle" } : beside, label),
  );
}

/** @param {Layout["wires"][number]} wire @param {string} selected */
function drawWire({ factor, points, arrow, absorbing }, selected) {
  const isNear = factor.edges.some(({ variable }) => variable === selected);
  return svg("path", {
    class: `edge ${absorbing ? "absorbing" : ""} ${isNear ? "near" : ""}`,
    d: d3.svg.line().interpolate("basis")(points.map(({ x, y }) => [x, y])),
    "marker-start": arrow === "factor" && "url(#arrow)",
    "marker-end": arrow === "variable" && "url(#arrow)",
  });
}

function arrowhead() {
  const size = { markerWidth: 7, markerHeight: 6, markerUnits: "userSpaceOnUse" };
  return svg(
    "marker",
    { id: "arrow", refX: 7, refY: 3, orient: "auto-start-reverse", ...size },
    svg("path", { d: "M0 0L7 3L0 6z" }),
  );
}

export class Canvas {
  #element = byId("canvas");
  #scene = svg("g");
  #zoom;
  /** The structure that `#layout` is of, as text. */
  #signature = "";
  /** @type {Layout | undefined} */
  #layout;
  /** @type {Session | undefined} */
  #session;

  constructor() {
    this.#element.append(arrowhead(), this.#scene);
    this.#zoom = d3.behavior
      .zoom()
      .scaleExtent([0.05, 4])
      .on("zoom", () => this.#place());
    d3.select(this.#element).call(this.#zoom);
    this.#element.addEventListener("keydown", (event) => this.#press(event));
    new ResizeObserver(() => this.#fit()).observe(this.#element);
  }

  #place() {
    const transform = `translate(${this.#zoom.translate()}) scale(${this.#zoom.scale()})`;
    this.#scene.setAttribute("transform", transform);
  }

  /** @param {number} scale @param {{x: number, y: number}} centre */
  #look(scale, { x, y }) {
    const { width, height } = this.#element.getBoundingClientRect();
    this.#zoom.scale(scale).translate([width / 2 - scale * x, height / 2 - scale * y]);
    this.#place();
  }

  #room() {
    const { width, height } = this.#element.getBoundingClientRect();
    return { width: Math.max(1, width - MARGIN), height: Math.max(1, height - 2 * MARGIN) };
  }

  #fit() {
    const layout = this.#layout;
    if (!layout) return;
    const scale = Math.min(LARGEST_FIT, scaleOf(layout, this.#room()));
    this.#look(scale, { x: layout.width / 2, y: layout.height / 2 + MARGIN / 3 / scale });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const session = this.#session;
    const here = this.#layout?.variables.get(session?.selected ?? "");
    if (!session || !here || event.ctrlKey || event.metaKey || event.altKey) return;
    const turn = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    const growth = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[event.key];
    if (turn) {
      const names = session.drawn.variables.map(({ name }) => name);
      session.select(names.at((names.indexOf(session.selected) + turn) % names.length) ?? "");
    } else if (growth) this.#look(this.#zoom.scale() * growth, here);
    else if (event.key === "0") this.#fit();
    else return;
    event.preventDefault();
  }

  /** @param {Session} session */
  draw(session) {
    this.#session = session;
    const { variables, factors } = session.drawn;
    const signature = JSON.stringify([variables.map((v) => [v.name, describe(v)]), factors]);
    if (signature !== this.#signature) {
      this.#signature = signature;
      this.#layout = variables.length > 0 ? layOut(session.drawn, this.#room()) : undefined;
      this.#fit();
    }
    const layout = this.#layout;
    if (!layout) return fill(this.#scene);
    const boxes = [...layout.variables.values()];
    fill(
      this.#scene,
      ...layout.wires.map((wire) => drawWire(wire, session.selected)),
      ...layout.factors.map((factor) => drawFactor(factor, layout)),
      ...variables.map((variable, i) => drawVariable(session, variable, boxes[i])),
    );
  }
}
