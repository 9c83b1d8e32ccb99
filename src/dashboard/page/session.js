// One open graph: all that the page knows of it, and all that the user can do to it. Whatever
// changes the state ends by calling `changed`.
import { call, follow, graphPath, pause } from "./api.js";
import { isShown, neighbourhood, rangeOf, referenceTo } from "./model.js";

/** @import {Belief, Range, Structure, Variable} from "./model.js" */

const MOST_MATCHES = 30;
const MOST_TRACE = 2000;
const PATIENCE_MS = 3000; // after which an iteration gives its best so far
const REST_MS = 150; // at least, between refreshes while a graph keeps changing
const POLL_MS = 200;

export class Session {
  /** @type {Structure & {revision?: number}} */
  whole = { variables: [], factors: [] };
  /** @type {Structure} the part that is drawn */
  drawn = this.whole;
  /** @type {Map<string, Variable>} */
  variables = new Map();
  selected = "";
  search = "";
  /** @type {[number, number] | undefined} the elements of arrays that are shown */
  window;
  /** @type {Map<string, {name: string, value: string | number}>} private evidence, by reference */
  tried = new Map();
  /** @type {Map<string, {belief: Belief, range: Range}>} by variable */
  beliefs = new Map();
  /** @type {any} */
  answer;
  /** Why there is no answer. */
  failure = "";
  /** Whether the answer that is shown, or on its way, is the message store's. */
  stepping = false;
  /** @type {{name: string, gain: number}[]} */
  ranking = [];
  /** @type {number[]} */
  trace = [];
  /** @type {any[]} */
  jobs = [];
  offline = false;

  /** Ends every call when the session closes. */
  #life = new AbortController();
  /** Ends the inference under way when another is asked for. */
  #question = new AbortController();
  /** Whether a revision has come since the summary was last asked for. */
  #stale = false;
  #syncing = false;
  #watching = false;

  /**
   * @param {string} name
   * @param {{changed: (part?: "trace") => void, failed: (error: any) => void, ended: () => void}} page
   */
  constructor(name, page) {
    this.name = name;
    this.page = page;
    follow(name, this.#life.signal, (type, data) => this.#hear(type, data));
  }

  close() {
    this.#life.abort();
    this.#question.abort();
  }

  /** @param {string} method @param {string} path @param {any} [body] @param {object} [options] */
  #call(method, path, body, options) {
    const signal = this.#life.signal;
    return call(method, graphPath(this.name) + path, body, { signal, ...options });
  }

  /** @param {string} type @param {any} data */
  #hear(type, data) {
    if (type === "deleted") return this.page.ended();
    this.offline = type === "offline";
    this.#record(data.free_energy);
    if (type === "revision") this.#sync().catch(this.page.failed);
    const isGreeting = type === "revision" && !data.action;
    if (type === "step" || isGreeting) {
      this.#watchJobs().catch(this.page.failed);
    }
    this.page.changed(this.offline ? undefined : "trace");
  }

  /** @param {number | null | undefined} energy */
  #record(energy) {
    if (typeof energy !== "number") return;
    if (Math.abs(energy - (this.trace.at(-1) ?? Infinity)) < 1e-12 * (1 + Math.abs(energy))) return;
    this.trace = [...this.trace.slice(1 - MOST_TRACE), energy];
  }

  /**
   * Catches up with the graph. Revisions that come meanwhile share one further round. It rests as
   * long as it worked, so that a large graph that keeps changing does not take all of a core.
   */
  async #sync() {
    this.#stale = true;
    if (this.#syncing) return;
    this.#syncing = true;
    try {
      while (this.#stale) {
        this.#stale = false;
        const began = performance.now();
        this.#adopt(await this.#call("GET", ""));
        await this.#askAgain();
        await pause(Math.max(REST_MS, performance.now() - began));
      }
    } finally {
      this.#syncing = false;
    }
  }

  /** @param {Structure} summary */
  #adopt(summary) {
    this.whole = summary;
    this.variables = new Map(summary.variables.map((variable) => [variable.name, variable]));
    for (const [reference, { name }] of this.tried) {
      if (!this.variables.has(name)) this.tried.delete(reference);
    }
    if (!this.variables.has(this.selected)) {
      const first = summary.variables.find(({ role }) => role === "inferred");
      this.selected = (first ?? summary.variables[0])?.name ?? "";
    }
    this.drawn = neighbourhood(summary, this.selected);
  }

  /** The variables that have cards. */
  listed() {
    const words = this.search.trim().toLowerCase();
    if (!words) return this.drawn.variables;
    const matches = this.whole.variables.filter(({ name }) => name.toLowerCase().includes(words));
    return matches.slice(0, MOST_MATCHES);
  }

  /** @param {Variable} variable */
  roleOf({ name, role, soft }) {
    if ([...this.tried.values()].some((tried) => tried.name === name)) return "tried";
    return soft ? "observed" : role;
  }

  #data() {
    return [...this.tried].map(([of, { value }]) => ({ of, value }));
  }

  /** @param {string} path @param {object} body @param {Variable[]} variables @param {AbortSignal} signal */
  async #ask(path, body, variables, signal) {
    const asked = variables.filter(isShown).map((variable) => {
      const range = rangeOf(variable, this.window);
      return { name: variable.name, range, reference: referenceTo(variable, range) };
    });
    const beliefs = asked.map(({ reference }) => reference);
    this.answer = await this.#call("POST", path, { ...body, beliefs }, { signal });
    this.beliefs = new Map(
      asked.map(({ name, range, reference }) => [
        name,
        { belief: this.answer.beliefs[reference], range },
      ]),
    );
    this.failure = "";
  }

  /** Hanging up on the question before cancels it on the server. */
  #newQuestion() {
    this.#question.abort();
    this.#question = new AbortController();
    return this.#question.signal;
  }

  #inView() {
    return [...new Set([...this.drawn.variables, ...this.listed()])];
  }

  /** Infers all that is in view; or, if some of that is undetermined, the selected variable. @param {AbortSignal} signal */
  async #infer(signal) {
    const body = { data: this.#data(), deadline_ms: PATIENCE_MS };
    await this.#ask("/infer", body, this.#inView(), signal).catch((error) => {
      if (error.code !== "underdetermined") throw error;
      const selected = this.#inView().filter(({ name }) => name === this.selected);
      return this.#ask("/infer", body, selected, signal);
    });
    if (this.tried.size === 0 && this.jobs.length === 0) this.#record(this.answer.free_energy);
  }

  async refresh() {
    const signal = this.#newQuestion();
    this.stepping = false;
    this.ranking = [];
    this.page.changed();
    try {
      await this.#infer(signal);
    } catch (error) {
      if (signal.aborted) return;
      this.failure = /** @type {Error} */ (error).message;
      this.beliefs = new Map();
      this.answer = undefined;
    }
    this.page.changed();
    // Not every model can be ranked, and then the panel stays away.
    if (this.answer) this.#rank(signal).catch(() => {});
  }

  /** @param {AbortSignal} signal */
  async #rank(signal) {
    const open = this.drawn.variables.filter(
      (variable) => variable.count === undefined && this.roleOf(variable) === "inferred",
    );
    const candidates = open.map(({ name }) => name).filter((name) => name !== this.selected);
    if (candidates.length === 0 || candidates.length === open.length) return;
    const body = { about: [this.selected], candidates, data: this.#data() };
    const { gain } = await this.#call("POST", "/information", body, { signal });
    this.ranking = candidates
      .map((name, i) => ({ name, gain: gain[i] }))
      .filter(({ gain }) => gain > 1e-9)
      .sort((a, b) => b.gain - a.gain);
    this.page.changed();
  }

  /** Someone who is stepping stays with the message store. */
  #askAgain() {
    return this.stepping ? this.step(0) : this.refresh();
  }

  /** @param {string} name */
  select(name) {
    this.selected = name;
    this.drawn = neighbourhood(this.whole, name);
    return this.#askAgain();
  }

  /** @param {{search?: string, window?: [number, number]}} settings */
  look(settings) {
    Object.assign(this, settings);
    return this.#askAgain();
  }

  /** Trying the same value again takes it back. @param {string} name @param {string | number} value @param {number} [element] */
  toggle(name, value, element) {
    const reference = element === undefined ? name : `${name}[${element}]`;
    if (this.tried.get(reference)?.value === value) this.tried.delete(reference);
    else this.tried.set(reference, { name, value });
    return this.refresh();
  }

  /** @param {string[]} references */
  forget(...references) {
    for (const reference of references) this.tried.delete(reference);
    return this.refresh();
  }

  /** Asking for a belief makes the server refuse data that is impossible. */
  async clamp() {
    const references = [...this.tried.keys()];
    await this.#call("POST", "/clamp", { data: this.#data(), beliefs: references.slice(0, 1) });
    await this.forget(...references);
  }

  /** @param {string} name */
  release(name) {
    return this.#call("POST", "/clamp", { release: [name] });
  }

  async step(sweeps = 1) {
    const signal = this.#newQuestion();
    this.stepping = true;
    try {
      await this.#ask("/step", { sweeps }, this.#inView(), signal);
    } catch (error) {
      if (signal.aborted) return;
      await this.refresh();
      throw error;
    }
    this.#record(this.answer.free_energy);
    this.page.changed();
  }

  /** @param {"optimise" | "train"} action */
  async start(action) {
    const job = await this.#call(
      "POST",
      `/${action}`,
      {},
      { headers: { Prefer: "respond-async" } },
    );
    const before = this.trace;
    this.jobs = [...this.jobs, job];
    this.page.changed();
    this.#watchJobs().catch(this.page.failed);
    // Events tell of some steps only; the result has them all, or throws if the job failed.
    let result;
    do {
      await pause(POLL_MS);
      result = await this.#call("GET", `/jobs/${job.id}/result`);
    } while (result.state === "running");
    this.trace = [...before, ...result.trace].slice(-MOST_TRACE);
    this.page.changed("trace");
  }

  /** Keeps `jobs` up to date while any runs, whoever started it. */
  async #watchJobs() {
    if (this.#watching) return;
    this.#watching = true;
    try {
      do {
        await pause(POLL_MS);
        const { jobs } = await this.#call("GET", "/jobs");
        const before = this.jobs.length;
        this.jobs = jobs.filter((/** @type {any} */ job) => job.state === "running");
        if (this.jobs.length !== before) this.page.changed();
      } while (this.jobs.length > 0);
    } finally {
      this.#watching = false;
    }
  }

  stop() {
    return Promise.all(this.jobs.map(({ id }) => this.#call("POST", `/jobs/${id}/stop`)));
  }
}
