import { actionsMenu } from "../actions/cluster.js";
import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital, count, dollars, duration, hourly, none, number, sentence } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { go } from "../lib/route.js";
import { badge, button, card, empty, findings, heading, link, meter, muted, notice, outLink, refreshButton, stacked, staleness, stat, table, updated, when } from "../lib/ui.js";

/** @param {Api["Commit"] | undefined} commit */
export const commitId = (commit) => (commit ? h("code", { title: commit.subject }, commit.id.slice(0, 7)) : none);

/** @param {Api["Pull"][]} pulls */
export const pullList = (pulls) => table("Pull requests", [
  { head: "Pull request", cell: (p) => outLink([muted(`#${p.number} `), p.title], p.url), kind: "wrap" },
  { head: "Clusters", cell: (p) => p.clusters?.join(", ") ?? none, kind: "extra" },
  { head: "Preview", cell: (p) => (p.state ? [badge(p.state, { success: "Passes", failure: "Refused", error: "Error" }[p.state]), " ", h("span.muted.extra", null, p.summary)] : muted("Not made yet")), kind: "wrap" },
], pulls, (p) => String(p.number));

/** @param {Api["Summary"]} c */
const standing = (c) => (c.freshness.error && c.phase !== "Unknown" ? `as of ${duration(c.freshness.ageSeconds)} ago` : c.silence && c.phase !== "Unknown" ? "jobs are unknown" : c.loopState === "converged" ? "" : c.loopState);

/** @param {Api["Summary"][]} clusters */
const clusterTable = (clusters) => table("Clusters", [
  { head: "Cluster", cell: (c) => stacked(h("strong", null, link(c.name, path("clusters", c.name))), h("span.extra", null, c.place)) },
  { head: "State", cell: (c) => stacked(badge(c.phase), h("span", { title: c.loopReason, class: ["refused", "failed"].includes(standing(c) ?? "") && "alarming" }, capital(standing(c) ?? ""))) },
  { head: "Workers ready", cell: (c) => (c.phase === "Unknown" ? none : `${c.silence ? "?" : number(c.ready)} / ${number(c.workers)}`), kind: "number extra" },
  { head: "GPUs in use", cell: (c) => (c.gpus === 0 ? none : h(".usage", null, `${c.silence ? "?" : number(c.gpusUsed)} / ${number(c.gpus)}`, meter(c.gpusUsed, c.gpus))) },
  { head: "Cost per hour", cell: (c) => hourly(c.cost), kind: "number" },
  { head: "Commit", cell: (c) => commitId(c.commit) },
  { head: "Drift", cell: (c) => (c.drift > 0 ? link(badge("drifted", count(c.drift, "change")), path("clusters", c.name, "changes")) : muted(c.phase === "Unknown" ? none : "None")) },
  {
    head: "Open changes",
    cell: (c) => {
      const open = [c.changes > c.drift && count(c.changes - c.drift, "step"), c.pulls.length > 0 && count(c.pulls.length, "pull request")].filter(Boolean);
      return open.length > 0 ? link(open.join(", "), path("clusters", c.name, "changes")) : muted(c.phase === "Unknown" || c.unsorted ? none : "None");
    },
  },
  { head: "Actions", cell: actionsMenu, kind: "end" },
], clusters, (c) => c.name);

/** @param {Api["Summary"][]} clusters */
function totals(clusters) {
  /** @param {(c: Api["Summary"]) => number | undefined} part */
  const sum = (part) => clusters.reduce((total, c) => total + (part(c) ?? 0), 0);
  const unheard = sum((c) => Number(Boolean(c.silence)));
  const leftOut = unheard > 0 && `Leaves out ${count(unheard, "cluster")} not heard from`;
  const [used, gpus] = [sum((c) => c.gpusUsed), sum((c) => (c.silence ? 0 : c.gpus))];
  const phases = [...new Set(clusters.map((c) => c.phase))].map((phase) => `${number(sum((c) => Number(c.phase === phase)))} ${phase.toLowerCase()}`);
  return h(".stats", null,
    stat("Clusters", number(clusters.length), phases.join(", ")),
    stat("GPUs in use", [number(used), muted(` / ${number(gpus)}`)], leftOut, meter(used, gpus)),
    stat("Jobs running", number(sum((c) => c.jobs?.running)), leftOut || `${number(sum((c) => c.jobs?.pending))} pending`),
    stat("Cost per hour", (sum((c) => c.cost?.unknown.length ?? Number(c.phase === "Unknown")) > 0 ? "≥ " : "") + dollars(sum((c) => c.cost?.hourly)), `${dollars(sum((c) => c.cost?.monthly), 0)} a month, at list prices`));
}

/** @param {Api["Session"]} session @returns {Page} */
export function fleetPage(session) {
  const read = use("fleet", "/fleet");
  const fleet = read.data;
  const create = () => button([icon("plus"), "Create cluster"], () => go("/new"), { kind: "primary", why: session.role !== "admin" && "this needs the role admin" });
  const about = [fleet?.commit && h("span.commit", null, icon("branch"), `${fleet.branch} at `, commitId(fleet.commit), h("span.subject", null, fleet.commit.subject)), updated(read, fleet?.freshness)];
  return {
    title: "Fleet",
    body: [
      heading([], "Fleet", about, [refreshButton(), create()]),
      when(read, (fleet) => [
        h(".stack", null,
          staleness(read, fleet.freshness, "The fleet"),
          fleet.fetchError ? notice("warn", "The branch cannot be fetched, so new commits are not applied", sentence(fleet.fetchError)) : null,
          fleet.refusal ? notice("bad", "The newest commit is refused", fleet.refusal) : null,
          findings(fleet.findings)),
        fleet.clusters.length > 0 && totals(fleet.clusters),
        card("Clusters", null, fleet.clusters.length > 0 ? clusterTable(fleet.clusters)
          : fleet.freshness.asOf ? empty("No clusters yet", "Describe one here or in the config repo. It is built once that is merged.", create())
            : empty(fleet.freshness.pending ? "Looking at the clusters…" : "The clusters are unknown")),
        session.forge && card("Open pull requests", null,
          fleet.pullsError ? notice("warn", "This list may be out of date", sentence(fleet.pullsError)) : null,
          fleet.pulls.length > 0 ? pullList(fleet.pulls) : h("p.none", null, fleet.pullsError ? "None was open when it was last read." : "None is open.")),
      ]),
    ],
  };
}
