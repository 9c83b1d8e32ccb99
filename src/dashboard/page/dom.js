// Builds elements. Text only ever enters the page as text nodes and attribute values.

/** The libraries that the page's plain scripts load; undefined in a build without them. */
export const { d3, dagre } = /** @type {any} */ (globalThis);

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => any)>} Props */

/**
 * A function is a listener, and an attribute that is false or undefined is left out.
 * @template {Element} E @param {E} element @param {Props} props @param {Child[]} children
 */
function dress(element, props, children) {
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...children.filter((child) => child instanceof Node || typeof child === "string"));
  return element;
}

/** @param {string} tag @param {Props} props @param {Child[]} children */
export const html = (tag, props = {}, ...children) =>
  dress(document.createElement(tag), props, children);

/** @param {string} tag @param {Props} props @param {Child[]} children */
export const svg = (tag, props = {}, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

/** @param {string} text */
export const note = (text) => html("p", { class: "note" }, text);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * Replaces the children. The keyboard's focus, and what was typed there, pass to the new element
 * with the same `data-key`.
 * @param {Element} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
  const old = document.activeElement;
  const key = parent.contains(old) ? old?.getAttribute("data-key") : null;
  parent.replaceChildren();
  dress(parent, {}, children);
  const heir = key ? parent.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  if (heir instanceof HTMLInputElement && old instanceof HTMLInputElement) heir.value = old.value;
}

/** @param {number | null | undefined} number */
export function figure(number, digits = 4) {
  if (number === null || number === undefined || Number.isNaN(number)) return "–";
  const size = Math.abs(number);
  if (size > 0 && (size < 1e-4 || size >= 1e9)) return number.toExponential(digits - 2);
  return (number + 0).toLocaleString("en", { maximumSignificantDigits: digits });
}

/** Only certainty shows as 0% or 100%. @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share < 1 - 1e-12 && share > 0.9995) return ">99.9%";
  return `${(100 * share).toFixed(share > 0 && share < 0.9995 ? 1 : 0)}%`;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${figure(count, 12)} ${noun}${count === 1 ? "" : "s"}`;
