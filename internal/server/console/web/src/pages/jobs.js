import { deleteJob } from "../actions/nodes.js";
import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital, duration, none, number, time } from "../lib/format.js";
import { choice, offset, param, set } from "../lib/route.js";
import { badge, button, empty, link, muted, pager, searchBox, stacked, staleness, table, when } from "../lib/ui.js";

const limit = 50;
const statuses = /** @type {const} */ (["running", "pending", "completed", "failed", "cancelled", "unknown"]);

/** @param {Api["Workload"]} job */
export const jobBadge = (job) => badge(job.status, capital(job.state.replaceAll("_", " ")));

/** A count that is not known is never shown as zero. @param {Api["JobsPage"] | undefined} page @param {string} status */
function counted(page, status) {
  const finished = ["completed", "failed", "cancelled"].includes(status);
  if (!page || (finished && page.finished.pending)) return "…";
  if (finished ? !page.finished.asOf : page.silence && status !== "unknown") return "?";
  return number(page.counts[status]) + (finished && page.more ? "+" : "");
}

/** @param {Api["JobsPage"] | undefined} page @param {(status: string) => void} choose @param {string} [current] */
export const counters = (page, choose, current) => h(".stats.counters", { role: "group", "aria-label": "Jobs by status" }, statuses.map((status) =>
  h("button.card.stat", { type: "button", "aria-pressed": current === undefined ? null : status === current, onclick: () => choose(status) },
    h("span.label", null, capital(status)), h("span.value", null, counted(page, status)))));

/** @param {string} cluster @param {Api["Workload"][]} jobs */
export const jobTable = (cluster, jobs) => table("Jobs", [
  { head: "Job", cell: (j) => stacked(h("a.clip.long", { href: path("clusters", cluster, "jobs", j.id), title: j.name }, j.name || j.id), j.id) },
  { head: "Status", cell: (j) => stacked(jobBadge(j), h("span.clip", { title: j.reason }, j.exitCode ? `Exit code ${j.exitCode}` : j.reason)) },
  { head: "User", cell: (j) => j.user },
  { head: "Partition", cell: (j) => j.partition, kind: "extra" },
  { head: "Nodes", cell: (j) => h("span", { title: j.nodes.join(", ") }, number(j.nodeCount)), kind: "number" },
  { head: "GPUs", cell: (j) => (j.gpus ? number(j.gpus) : none), kind: "number" },
  { head: "Submitted", cell: (j) => time(j.submitted), kind: "extra" },
  { head: "Queued", cell: (j) => duration(j.queueSeconds), kind: "number extra" },
  { head: "Ran", cell: (j) => duration(j.runSeconds), kind: "number" },
  { head: "Delete", cell: (j) => j.deletable && button("Delete", () => deleteJob(cluster, j), { kind: "danger", name: `Delete job ${j.id}` }), kind: "end" },
], jobs, (j) => `${j.id} ${j.submitted} ${j.exitCode === undefined ? "" : j.end}`);

/** @param {Api["ClusterPage"]} c */
export function jobsTab({ summary: s }) {
  const status = choice("status", ["all", ...statuses], "all");
  const route = path("clusters", s.name, "jobs");
  const read = use("jobs", route, { status, q: param("q"), offset: offset(), limit });
  return [
    counters(read.data, (chosen) => set({ status: chosen === status ? "" : chosen }), status),
    h(".stack", null, read.data && !s.silence && !read.error && read.data.finished.error ? staleness(read, read.data.finished, "Finished jobs") : null),
    h("section.card", { "aria-label": "Job list" },
      h(".toolbar", null, searchBox("Search jobs"), status !== "all" && button(`Show all, not only ${status}`, () => set({ status: "" }), { kind: "quiet" }),
        read.data?.more && h(".tools", null, muted("Only the latest finished jobs are listed."))),
      when(read, (page) => [
        page.jobs.length > 0 ? jobTable(s.name, page.jobs)
          : location.search ? empty("No jobs match", link("Show them all", route))
            : page.silence ? empty("The jobs are unknown", "The head is not reporting.")
              : s.phase === "Terminated" || s.phase === "Failed" ? empty("No jobs", "The cluster has ended, and has no head to ask for its old ones.") : empty("No jobs yet", s.workers > 0 && "Connect to the cluster and submit one."),
        pager(offset(), limit, page.total, "jobs"),
      ])),
  ];
}
