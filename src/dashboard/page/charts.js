// Charts, as functions from a size to SVG. Numbers that do not exist are NaN, and leave gaps.
import { d3, figure, svg } from "./dom.js";

/** @typedef {{width: number, height: number, bare?: boolean}} Size bare: with no axes */
/** @typedef {(size: Size) => Element} Chart */
/** @typedef {[number, number]} Pair */

export const COLOURS = 6;
const INSET = { left: 50, right: 14, top: 8, bottom: 20 };
const SPREAD = 2; // standard deviations in a band

/** @param {number} series */
export const colour = (series) => `series-${series % COLOURS}`;

/** The least and the most, moved apart if they are equal. @param {number[]} numbers @returns {Pair} */
function extent(numbers) {
  const [least = 0, most = 0] = d3.extent(numbers.filter(Number.isFinite));
  const margin = most - least > 1e-12 * Math.abs(most) ? 0 : Math.abs(most) / 100 || 1;
  return [least - margin, most + margin];
}

/** Where the x and the y axis start and end. @param {Size} size @returns {[Pair, Pair]} */
function pixels({ width, height, bare }) {
  const { left, right, top, bottom } = bare ? { left: 0, right: 0, top: 2, bottom: 2 } : INSET;
  return [
    [left, width - right],
    [height - bottom, top],
  ];
}

/** Scales, axes, and functions that draw within them. @param {Size} size @param {Pair} xs @param {Pair} ys */
function frame(size, xs, ys, { wholeX = true, showY = true } = {}) {
  const [across, up] = pixels(size);
  const x = d3.scale.linear().domain(xs).range(across);
  const y = d3.scale.linear().domain(ys).range(up);
  const root = svg("svg", { width: size.width, height: size.height, "aria-hidden": "true" });
  /** @type {(scale: any, count: number) => number[]} */
  const ticks = (scale, count) => (size.bare ? [] : scale.ticks(count));
  for (const tick of showY ? ticks(y, 4) : []) {
    root.append(
      svg("path", { class: "grid", d: `M${across[0]} ${y(tick)}H${across[1]}` }),
      svg("text", { x: across[0] - 8, y: y(tick) + 4, "text-anchor": "end" }, label(tick, ys)),
    );
  }
  for (const tick of ticks(x, size.width / 90).filter((t) => !wholeX || Number.isInteger(t))) {
    root.append(
      svg("text", { x: x(tick), y: up[0] + 15, "text-anchor": "middle" }, label(tick, xs)),
    );
  }
  /** @type {(point: number[]) => boolean} */
  const exists = (point) => point.every(Number.isFinite);
  /** @type {(axis: number, scale: any) => (point: number[]) => number} */
  const along = (axis, scale) => (point) => scale(point[axis]);
  /** @type {(style: string, d: string) => void} */
  const path = (style, d) => root.append(svg("path", { class: style, d: d ?? "" }));
  const shape = (/** @type {any} */ kind) => kind.defined(exists).x(along(0, x));
  return {
    root,
    /** @param {string} style @param {number[][]} points */
    line: (style, points) => path(style, shape(d3.svg.line()).y(along(1, y))(points)),
    /** @param {string} style @param {number[][]} points each x, low, high */
    area: (style, points) =>
      path(style, shape(d3.svg.area()).y0(along(1, y)).y1(along(2, y))(points)),
    /** @param {number[][]} points */
    dots: (points) =>
      path(
        "dots",
        points
          .filter(exists)
          .map(([a, b]) => `M${x(a)} ${y(b)}h0`)
          .join(""),
      ),
  };
}

/** Enough digits to tell neighbouring ticks apart. @param {number} tick @param {Pair} domain */
function label(tick, [least, most]) {
  const needed = Math.log10(Math.max(Math.abs(least), Math.abs(most)) / (most - least));
  return figure(
    Math.abs(tick) < 1e-9 * (most - least) ? 0 : tick,
    Math.min(15, 3 + Math.max(0, Math.ceil(needed))),
  );
}

/**
 * A line and a band for each component, and dots for what is known exactly.
 * @param {number[]} at @param {{mean: number[][], sd: number[][]}} belief
 * @param {number[][]} readings each x, y @returns {Chart}
 */
export const bands =
  (at, { mean, sd }, readings) =>
  (size) => {
    const series = sd[0]
      .slice(0, COLOURS)
      .map((_, k) =>
        at.map((x, i) => [
          x,
          mean[i][k] - SPREAD * sd[i][k],
          mean[i][k] + SPREAD * sd[i][k],
          mean[i][k],
        ]),
      );
    const heights = [
      ...series.flat().flatMap((point) => point.slice(1)),
      ...readings.map((r) => r[1]),
    ];
    const plot = frame(size, extent(at), extent(heights));
    series.forEach((points, k) => {
      plot.area(`band ${colour(k)}`, points);
      plot.line(
        `line ${colour(k)}`,
        points.map(([x, , , centre]) => [x, centre]),
      );
    });
    if (!size.bare) plot.dots(readings);
    return plot.root;
  };

/** The states' probabilities, stacked. @param {number[]} at @param {number[][]} probs @returns {Chart} */
export const layers = (at, probs) => (size) => {
  const edges = at.length > 1 ? at : [at[0] - 0.5, at[0] + 0.5];
  const plot = frame(size, extent(edges), [0, 1]);
  const floor = edges.map(() => 0);
  probs[0].forEach((_, state) => {
    const points = edges.map((x, i) => [x, floor[i], floor[i] + (probs[i] ?? probs[0])[state]]);
    points.forEach(([, , top], i) => {
      floor[i] = top;
    });
    plot.area(`layer ${colour(state)}`, points);
  });
  return plot.root;
};

/** The first two components against each other, at one scale. @param {number[][]} mean @returns {Chart} */
export const trajectory = (mean) => (size) => {
  const points = mean.map((pose) => pose.slice(0, 2));
  const spans = [0, 1].map((axis) => extent(points.map((point) => point[axis])));
  const room = pixels(size).map(([from, to]) => Math.abs(to - from));
  const unit = Math.max(...spans.map(([least, most], axis) => (most - least) / room[axis]));
  const [xs, ys] = spans.map(([least, most], axis) => {
    const [middle, half] = [(least + most) / 2, (unit * room[axis]) / 2];
    return /** @type {Pair} */ ([middle - half, middle + half]);
  });
  const plot = frame(size, xs, ys, { wholeX: false });
  plot.line(`line thin ${colour(0)}`, points);
  plot.dots([points[0], points[points.length - 1]]);
  return plot.root;
};

/** The bell curve with this mean and deviation. @param {number} mean @param {number} sd @returns {Chart} */
export const bell = (mean, sd) => (size) => {
  const points = Array.from({ length: 81 }, (_, i) => (i - 40) / 10).map((z) => [
    mean + z * sd,
    Math.exp((-z * z) / 2),
  ]);
  const xs = extent(points.map(([x]) => x));
  const plot = frame(size, xs, [0, 1.05], { wholeX: false, showY: false });
  plot.area(
    `band ${colour(0)}`,
    points.map(([x, y]) => [x, 0, y]),
  );
  plot.line(`line ${colour(0)}`, points);
  return plot.root;
};

/** @param {number[]} values @returns {Chart} */
export const trace = (values) => (size) => {
  const points = values.map((value, i) => [i, value]);
  const [least, most] = extent(values);
  const floor = least - (most - least) / 12;
  const plot = frame(size, [0, Math.max(1, values.length - 1)], [floor, most]);
  plot.area(
    `band ${colour(0)}`,
    points.map(([x, y]) => [x, floor, y]),
  );
  plot.line(`line ${colour(0)}`, points);
  plot.dots(points.slice(-1));
  return plot.root;
};
