import { deleteJob } from "../actions/nodes.js";
import { path, use } from "../lib/api.js";
import { chartCard } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { count, duration, none, number, time } from "../lib/format.js";
import { choice, offset } from "../lib/route.js";
import { button, card, empty, facts, heading, link, muted, notice, pager, refreshButton, segments, updated, when } from "../lib/ui.js";
import { troubles } from "./cluster.js";
import { jobBadge } from "./jobs.js";
import { charts, pace } from "./monitoring.js";

const measures = ["gpuMemoryPercent", "gpuTemperatureC", "gpuPowerW"];

/** About this many GPUs are charted on one page. */
const gpusShown = 16;

/** A GPU that the job holds and that has no reading still gets its cards. @param {Api["Workload"]} job @param {string[]} nodes @param {Api["Row"][]} rows @returns {Api["Row"][]} */
const devices = (job, nodes, rows) => nodes.flatMap((node) => {
  const read = rows.filter((row) => row.node === node && row.gpu !== undefined);
  const unread = (job.devices?.[node] ?? []).filter((gpu) => !read.some((row) => row.gpu === gpu)).map((gpu) => ({ node, gpu, gauges: {} }));
  return [...read, ...unread].sort((a, b) => (a.gpu ?? 0) - (b.gpu ?? 0));
});

/** @param {string} cluster @param {Api["Workload"]} job */
function metrics(cluster, job) {
  const title = h("h2", null, "GPU metrics");
  if (job.nodes.length === 0) return [title, h(".card", null, empty("No metrics", job.status === "pending" ? "The job has not started yet." : "The job never ran."))];
  const window = choice("window", /** @type {const} */ (["1h", "1d", "7d"]), "1h");
  const limit = Math.max(1, Math.floor(gpusShown / (Math.ceil(job.gpus / job.nodes.length) || 8)));
  const nodes = job.nodes.slice(offset(), offset() + limit);
  const read = use("chart", path("clusters", cluster, "chart"), { job: job.id, nodes, by: "gpu", window, measures }, pace(window));
  return [
    h(".toolbar.bare", null, title, h(".tools", null, updated(read, read.data?.freshness), segments("Window", "window", window, [["1h", "1 hour"], ["1d", "24 hours"], ["7d", "7 days"]]), refreshButton())),
    charts(read, (table) => devices(job, nodes, table.rows).map((row) => h(".device", { "data-key": `${row.node} ${row.gpu}` },
      h("header", null,
        h("h3", null, `GPU ${row.gpu}`, muted(` on ${row.node}`)), h("code.muted", null, row.uuid),
        h("a", { href: path("clusters", cluster, "nodes", row.node ?? ""), "aria-label": `View all metrics of ${row.node}` }, "View all metrics")),
      h(".charts", null, measures.map((measure) => chartCard(table, measure, [row], { height: 110, label: () => `GPU ${row.gpu}` }))))),
    job.gpus === 0 && job.exitCode === undefined ? "the job holds no GPUs" : "none of its GPUs has been read in this window"),
    pager(offset(), limit, job.nodes.length, "nodes"),
  ];
}

/** @param {Api["Summary"] | undefined} s @param {string} cluster @param {Api["Workload"]} job */
const cards = (s, cluster, job) => h(".columns.three", null,
  card("Workload", null, facts([
    ["Name", job.name], ["ID", h("code", null, job.id)], ["Creator", job.email ?? job.user], ["Partition", job.partition],
    job.exitCode !== undefined && job.status !== "cancelled" && ["Exit code", job.exitCode],
  ])),
  card("Cluster", null, facts([
    ["Name", link(cluster, path("clusters", cluster))], ["ID", s && h("code", null, s.id)],
    ["Nodes", job.nodes.length === 0 ? `${number(job.nodeCount)} asked for` : [
      job.nodes.slice(0, 3).map((node) => h("div", null, link(node, path("clusters", cluster, "nodes", node)))), job.nodes.length > 3 && muted(`and ${number(job.nodes.length - 3)} more`),
    ]],
    [job.status === "running" ? "GPUs in use" : "GPUs", job.gpus > 0 || job.exitCode === undefined ? count(job.gpus, "GPU") + (job.status === "pending" ? " asked for" : "") : none],
  ])),
  card("Timing", null, facts([
    ["Created", time(job.submitted)], ["Updated", time(job.updated)], ["Queue time", duration(job.queueSeconds)], ["Running time", duration(job.runSeconds)],
    job.status === "running" && job.end && ["Ends by", time(job.end)],
  ])));

/** @param {string} cluster @param {string} id @returns {Page} */
export function workloadPage(cluster, id) {
  const [about, read] = [use("cluster", path("clusters", cluster)), use("job", path("clusters", cluster, "jobs", id))];
  const job = read.data?.job;
  const why = job && !job.deletable && (job.exitCode === undefined ? "a viewer may delete only their own jobs" : "the job has ended");
  return {
    title: `Job ${id} · ${cluster}`,
    body: [
      heading([["Fleet", "/"], [cluster, path("clusters", cluster)], ["Jobs", path("clusters", cluster, "jobs")]], [job?.name || `Job ${id}`, job && jobBadge(job)],
        job && [h("span", null, `Job ${job.id}, by ${job.user}`), h("span", null, job.reason && `Waits for: ${job.reason}`)],
        job && button("Delete", () => deleteJob(cluster, job), { why, kind: "danger" })),
      about.data && troubles(about, about.data),
      when(read, ({ job, faults }) => [
        faults.length > 0 && notice("bad", `${faults.length === 1 ? "A node" : `${number(faults.length)} nodes`} under this job ${faults.length === 1 ? "has" : "have"} a fault`, ...faults.slice(0, 5)),
        cards(about.data?.summary, cluster, job), metrics(cluster, job),
      ]),
    ],
  };
}
