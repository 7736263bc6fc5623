import { actionsMenu, connect, restartCluster, restartWorkers, resumeRepairs } from "../actions/cluster.js";
import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence, time } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, button, findings, heading, notice, refreshButton, staleness, updated, when } from "../lib/ui.js";
import { changesTab } from "./changes.js";
import { detailsTab } from "./details.js";
import { jobsTab } from "./jobs.js";
import { logsTab } from "./logs.js";
import { monitoringTab } from "./monitoring.js";
import { networkTab } from "./network.js";
import { nodesTab } from "./nodes.js";
import { overviewTab } from "./overview.js";
import { poolsTab } from "./pools.js";
import { volumesTab } from "./volumes.js";

/** @type {Record<string, [string, (c: Api["ClusterPage"]) => Child]>} */
export const tabs = {
  overview: ["Overview", overviewTab], details: ["Details", detailsTab], nodes: ["Nodes", nodesTab], pools: ["Node pools", poolsTab],
  jobs: ["Jobs", jobsTab], monitoring: ["Monitoring", monitoringTab], logs: ["Logs", logsTab], volumes: ["Volumes", volumesTab],
  network: ["Network and security", networkTab], changes: ["Changes", changesTab],
};

/** What is wrong with a cluster, for the top of any page about it. @param {import("../lib/api.js").Resource<unknown>} read @param {Api["ClusterPage"]} c */
export function troubles(read, c) {
  const s = c.summary;
  const problems = c.problems.filter((problem) => !c.problems.some((other) => other !== problem && other.endsWith(problem)));
  const tripped = c.findings.some((f) => f.rule === "repair-breaker");
  return h(".stack", null,
    s.phase === "Unknown" && s.freshness.error ? notice("bad", "The cluster cannot be read", sentence(s.freshness.error)) : staleness(read, s.freshness, "The cluster"),
    s.cause ? notice("bad", "The cluster has failed", sentence(s.cause)) : null,
    problems.length > 0 && notice(s.phase === "Creating" ? "busy" : "warn", s.phase === "Creating" ? "The cluster is being built" : s.silence ? "Nodes and jobs are unknown" : "The cluster has problems",
      ...problems.slice(0, 3).map(sentence), problems.length > 3 && `And ${problems.length - 3} more.`,
      s.silence && c.reported ? ["The head last reported at ", time(c.reported), "."] : null,
      tripped && button("Resume repairs", () => resumeRepairs(s.name), { why: s.unavailable["resume-repairs"] })));
}

/** @param {string} name @param {string} tab @returns {Page} */
export function clusterPage(name, tab) {
  const read = use("cluster", path("clusters", name));
  const [label, drawTab] = tabs[tab];
  const [c, s] = [read.data, read.data?.summary];
  const tools = c && s && [
    refreshButton(),
    button([icon("terminal"), "Connect"], () => connect(c), { why: !c.access.node && "the cluster has no machine to log in to" }),
    button("Restart all workers", () => restartWorkers(name), { why: s.unavailable["restart-workers"], kind: "extra" }),
    button("Restart cluster", () => restartCluster(name), { why: s.unavailable["restart-cluster"], kind: "extra" }),
    actionsMenu(s),
  ];
  const open = s ? s.changes + s.pulls.length : 0;
  const about = s && [h("span", null, s.place), h("span", null, s.scheduler), updated(read, s.freshness)];
  return {
    title: `${label} · ${name}`,
    body: [
      heading([["Fleet", "/"]], [name, s && badge(s.phase)], about, tools),
      when(read, (c) => [
        troubles(read, c),
        h(".stack", null, tab !== "changes" && findings(c.findings.filter((f) => f.severity === "deny").slice(0, 3))),
        h("nav.tabs", { "aria-label": "Cluster" }, Object.entries(tabs).map(([key, [text]]) =>
          h("a", { href: path("clusters", name, key), "aria-current": key === tab ? "page" : null }, text,
            key === "changes" && open > 0 && [" ", h("span.count", null, open)]))),
        h(".tab", { "data-key": tab }, drawTab(c)),
      ]),
    ],
  };
}
