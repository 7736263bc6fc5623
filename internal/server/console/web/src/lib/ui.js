// The parts that pages are made of.

import { refresh } from "./api.js";
import { control, h } from "./dom.js";
import { ago, capital, duration, none, number, sentence } from "./format.js";
import { icon } from "./icons.js";
import { param, redraw, set, state } from "./route.js";

/** @typedef {"good" | "busy" | "warn" | "bad" | "idle"} Tone */
/** @template T @typedef {import("./api.js").Resource<T>} Resource */

/** @type {Record<Tone, string>} */
const wordsByTone = {
  good: "running healthy ready idle converged success passed applied attached accepted served bought",
  busy: "creating updating progressing allocated mixed completing attaching proposed started completed",
  warn: "degraded terminating draining drained unready drifted held frozen paused suspended pending slow suspect detaching kept repair requested overridden queued unbought",
  bad: "failed faulty down dead refused failure error",
  idle: "",
};

/** A word with its colour. @param {string} word @param {string} [label] */
export function badge(word, label = capital(word)) {
  const tone = Object.entries(wordsByTone).find(([, words]) => words.split(" ").includes(word.toLowerCase()))?.[0] ?? "idle";
  return h("span.badge", { class: tone }, label);
}

/**
 * A button that says why, if it cannot be used, and can still be reached by keyboard.
 * @param {Child} label @param {() => void} run
 * @param {{why?: string | false, kind?: string, name?: string}} [options]
 */
export const button = (label, run, { why, kind, name } = {}) =>
  h("button.button", { type: "button", class: kind, "aria-label": name, "aria-disabled": why ? true : null, title: why && sentence(why), onclick: () => !why && run() }, label);

/** @param {Child} label @param {string} href */
export const link = (label, href) => h("a", { href }, label);

/** A link to another site, whose address came from there. @param {Child} label @param {string} href @param {string} [kind] */
export const outLink = (label, href, kind) => h("a", { href: /^https?:\/\//i.test(href) ? href : null, target: "_blank", rel: "noreferrer", class: kind }, label, icon("out"));

/** @param {Child} text */
export const muted = (text) => h("span.muted", null, text);

/** @param {Child} main @param {Child} below */
export const stacked = (main, below) => [h("div", null, main), h(".sub", null, below)];

/** @param {Tone} tone @param {Child} title @param {...Child} body */
export const notice = (tone, title, ...body) =>
  h(".notice", { class: tone }, icon(tone === "good" ? "check" : tone === "warn" || tone === "bad" ? "alert" : "info"), h("div", null, h("strong", null, title), body.filter(Boolean).map((line) => h("div", null, line))));

/** @param {Api["Finding"][]} findings */
export const findings = (findings) => findings.map((f) =>
  notice(f.severity === "deny" ? "bad" : "warn", `${f.severity === "deny" ? "Refused by" : "Warning from"} ${f.rule}`, f.message, f.file && h("code", null, f.line ? `${f.file}:${f.line}` : f.file)));

/** @param {string} title @param {Child} [hint] @param {Child} [action] */
export const empty = (title, hint, action) => h(".empty", null, icon("grid"), h("strong", null, title), hint && h("p", null, hint), action);

/** @param {string} title @param {Child} tools @param {...Child} body */
export const card = (title, tools, ...body) => h("section.card", null, h("header", null, h("h2", null, title), h(".tools", null, tools)), body);

/** @param {string} label @param {Child} value @param {Child} [note] @param {Child} [below] */
export const stat = (label, value, note, below) => h(".card.stat", null, h(".label", null, label), h(".value", null, value), below, h(".sub", null, note));

/** @param {number} part @param {number} whole */
export const meter = (part, whole) => h(".meter", { vars: { share: whole > 0 ? Math.min(part / whole, 1) : 0 }, "aria-hidden": true });

/** @param {([string, Child] | false | undefined | "")[]} pairs */
export const facts = (pairs) => h("dl.facts", null, pairs.map((pair) => pair ? h("div", null, h("dt", null, pair[0]), h("dd", null, pair[1] === "" ? none : pair[1] ?? none)) : null));

/** Text to paste into a terminal. @param {string} text */
export function command(text) {
  /** @param {Event} event */
  const onclick = (event) => {
    const pressed = control(event);
    navigator.clipboard?.writeText(text).then(() => {
      pressed.replaceChildren(icon("check"));
      setTimeout(() => pressed.replaceChildren(icon("copy")), 1500);
    }, () => {});
  };
  return h(".command", null, h("code", null, text), h("button.button.quiet", { type: "button", "aria-label": `Copy ${text}`, onclick }, icon("copy")));
}

/**
 * @template T
 * @typedef {object} Column
 * @property {Child} head
 * @property {(row: T) => Child} cell
 * @property {string} [kind] "number" is set right, "extra" goes on a narrow screen, and "end" holds buttons.
 */

/** @param {{head: Child, kind?: string}} column @param {Child} content */
const cell = ({ head, kind }, content) => h("td", { class: `${kind ?? ""} ${content === none ? "extra" : ""}`, "data-label": typeof head === "string" && head }, content);

/** @template T @param {string} label @param {(Column<T> | false)[]} given @param {T[]} rows @param {(row: T) => string} key */
export function table(label, given, rows, key) {
  const columns = given.filter((c) => c !== false);
  return h(".scroll", { role: "region", "aria-label": label, tabindex: 0 }, h("table", null,
    h("thead", null, h("tr", null, columns.map((c) => h("th", { scope: "col", class: c.kind }, c.kind === "end" ? h("span.unseen", null, c.head) : c.head)))),
    h("tbody", null, rows.map((row) => h("tr", { "data-key": key(row) }, columns.map((c) => cell(c, c.cell(row))))))));
}

/** @param {number} offset @param {number} limit @param {number} total @param {string} noun */
export const pager = (offset, limit, total, noun) => (total > limit || offset > 0) && h("footer.pager", null,
  muted(`${number(Math.min(offset + 1, total))}–${number(Math.min(offset + limit, total))} of ${number(total)} ${noun}`),
  button("Previous", () => set({ offset: Math.max(0, offset - limit) }), { why: offset === 0 && "this is the first page" }),
  button("Next", () => set({ offset: offset + limit }), { why: offset + limit >= total && "this is the last page" }));

/** Buttons that set a parameter. @param {string} label @param {string} name @param {string} current @param {[string, Child][]} options */
export const segments = (label, name, current, options) => h(".segments", { role: "group", "aria-label": label },
  options.map(([value, text]) => h("button", { type: "button", "aria-pressed": value === current, onclick: () => set({ [name]: value }) }, text)));

/** A list that sets a parameter. @param {string} label @param {string} name @param {string} current @param {[string, string][]} options */
export const select = (label, name, current, options) => h("select", { "aria-label": label, value: current, onchange: (/** @type {Event} */ e) => set({ [name]: control(e).value }) },
  options.map(([value, text]) => h("option", { value }, text)));

/** @param {string} label */
export const searchBox = (label) => h("input.search", { type: "search", "aria-label": label, placeholder: label, maxlength: 200, value: param("q"), oninput: (/** @type {Event} */ e) => set({ q: control(e).value }) });

/** The age of some data now, in seconds. @param {Resource<unknown>} resource @param {Api["Freshness"]} freshness */
const age = (resource, freshness) => freshness.ageSeconds + (Date.now() - resource.arrived) / 1000;

/** @param {Resource<unknown>} resource @param {Api["Freshness"] | undefined} freshness */
export const updated = (resource, freshness) => h("span.updated", { class: (freshness?.stale || resource.error) && "late", title: freshness?.asOf }, freshness?.asOf && `Updated ${ago(age(resource, freshness))}`);

/** Says how old data is when it should be newer, and why. @param {Resource<unknown>} resource @param {Api["Freshness"]} freshness @param {string} what */
export function staleness(resource, freshness, what) {
  if (!resource.error && !freshness.stale) return null;
  const why = resource.error?.message ?? freshness.error ?? "the loop's latest look has not finished";
  return notice("warn", freshness.asOf ? `${what} as of ${duration(age(resource, freshness))} ago` : `${what} cannot be read`, sentence(why));
}

export function refreshButton() {
  const refreshing = state("refreshing", () => ({ busy: false }));
  const run = async () => {
    refreshing.busy = true;
    redraw();
    await refresh();
    refreshing.busy = false;
    redraw();
  };
  return button([icon("refresh"), "Refresh"], run, { kind: refreshing.busy ? "spinning" : "" });
}

/** Draws a read once it has come, or else that it has not. @template T @param {Resource<T>} resource @param {(data: T) => Child} drawing */
export function when(resource, drawing) {
  if (resource.data) return drawing(resource.data);
  if (!resource.error) return h(".loading", { role: "status" }, "Loading…");
  return h(".card", null, empty(resource.error.status === 404 ? "Not found" : "This cannot be shown", sentence(resource.error.message)));
}

/** @param {[string, string][]} crumbs @param {Child} title @param {Child} about @param {Child} tools */
export const heading = (crumbs, title, about, tools) => h("header.heading", null,
  h("div", null,
    crumbs.length > 0 && h("nav.crumbs", { "aria-label": "Breadcrumbs" }, crumbs.map(([label, href]) => link(label, href))),
    h("h1", { tabindex: -1 }, title), h(".about", null, about)),
  h(".tools", null, tools));
