// Shows what a plan or a request would do, and to whose jobs.

import { h } from "./dom.js";
import { capital, count, dollars, hourly, localTimes, none, number, some, time } from "./format.js";
import { badge, facts, findings, muted, notice, table } from "./ui.js";

const signs = { create: "+", update: "~", replace: "±", delete: "−" };

/** @type {Record<string, string>} */
const harms = { restart: "Interrupts", release: "Gives back", destroy: "Loses data" };

/** @type {Record<string, string>} */
const causes = { missing: "Drift: it has gone", drift: "Drift", pending: "Under way", requested: "Requested", demand: "For the queue", fault: "Repair", maintenance: "Maintenance", abandoned: "After failure" };

/** Machines and volumes come before what only serves them. @param {Api["Step"]} step */
const minor = (step) => Number(!["lifecycle", "machine", "volume"].includes(step.kind));

/** @param {Api["Step"][]} list */
export const steps = (list) => h("ul.steps", null, list.toSorted((a, b) => minor(a) - minor(b)).map((step) => h("li", null,
  h("span.sign", { class: step.action, "aria-hidden": true }, signs[/** @type {keyof signs} */ (step.action)]),
  h("div", null,
    h(".deed", null, h("strong", null, capital(step.deed)), harms[step.disruption] && !minor(step) ? badge("failed", harms[step.disruption]) : null,
      causes[step.cause] ? badge("", causes[step.cause]) : null, step.existing && badge("", "Needed anyway")),
    h(".values", null, step.fields.map((f) => h("div", null, `${f.name}: `, f.from !== "" && `${f.from} → `, f.to || "(none)"))),
    h("div", null, step.waits.map((wait) => h(".wait", null, badge("pending", "Waiting"), " ", wait.count < step.count && `${wait.who}: `, localTimes(wait.reason))))))));

/** @param {Api["Job"][]} list @param {number} total @param {(job: Api["Job"]) => string} fate */
export const jobs = (list, total, fate) => [
  table("Jobs affected", [
    { head: "Job", cell: (j) => [muted(`${j.id} `), j.name], kind: "wrap" },
    { head: "User", cell: (j) => j.user },
    { head: "Nodes", cell: (j) => number(j.nodes), kind: "number" },
    { head: "Ends by", cell: (j) => (j.end ? time(j.end) : "No limit"), kind: "extra" },
    { head: "Fate", cell: fate },
  ], list.slice(0, 200), (j) => j.id),
  total > Math.min(list.length, 200) && h("p.hint", null, `And ${number(total - Math.min(list.length, 200))} more.`),
];

/** @param {Api["Quote"]} q */
export const quote = (q) => facts([
  ["Commitment", `${q.machines} × ${q.machineType} of pool ${q.pool}, for ${q.term === "1y" ? "one year" : "three years"}`],
  ["Total, used or not", q.total === undefined ? "No price is known" : dollars(Math.ceil(q.total), 0)],
  ["Saving, if used throughout", q.saving === undefined ? none : dollars(q.saving, 0)],
]);

/** @param {Api["CostChange"]} cost */
function costLine({ before, after, pricesAsOf }) {
  const change = after.hourly - before.hourly;
  const unknown = [...new Set([...(before.unknown ?? []), ...(after.unknown ?? [])])];
  return h("p.cost", null, Math.abs(change) < 0.005 ? `The cost stays at ${hourly(after)} an hour.` : [
    "Cost per hour: ", hourly(before), " → ", h("strong", null, hourly(after)), ` (${change > 0 ? "+" : ""}${dollars(after.monthly - before.monthly, 0)} a month).`,
  ], muted(` List prices as of ${pricesAsOf}${unknown.length > 0 ? `; none for ${some(unknown)}` : ""}.`));
}

/** @param {Api["ClusterPlan"]} p @param {Child} idle What to say if there is nothing to do. */
export const plan = (p, idle) => h(".plan", null,
  p.error ? notice("bad", "The plan is unknown", p.error) : null,
  h(".stack", null, findings(p.findings)),
  p.cost && p.steps.length > 0 && costLine(p.cost),
  p.jobsUnknown && p.steps.length > 0 ? notice("warn", "The jobs that this touches are unknown", p.jobsUnknown) : null,
  p.jobCount > 0 && h("div", null, h("h3", null, `It touches ${count(p.jobCount, "running job")}`, p.steps.some((step) => step.existing) && muted(", counting the steps that are needed anyway")), jobs(p.jobs, p.jobCount, (j) => (j.awaited ? "Is waited for" : "Is not waited for"))),
  p.steps.length > 0 ? steps(p.steps) : !p.error && idle);

/** @param {Api["EditFile"]} file */
export const diff = (file) => h("figure.diff", null, h("figcaption", null, file.path, file.removed && muted(" is removed")),
  !file.removed && h("pre", { tabindex: 0, role: "group", "aria-label": `Changes to ${file.path}` }, file.diff.split("\n").slice(2, -1).map((line) =>
    h("span", { class: { "+": "added", "-": "removed", "@": "muted" }[line.charAt(0)] }, `${line}\n`))));
