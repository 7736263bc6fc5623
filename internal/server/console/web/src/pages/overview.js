import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dollars, duration, hourly, none, number } from "../lib/format.js";
import { go } from "../lib/route.js";
import { badge, card, empty, meter, muted, stat, table, when } from "../lib/ui.js";

/** The conditions of a worker, in the order of the legend. @type {Record<string, string>} */
export const conditions = {
  allocated: "Allocated", mixed: "Mixed", idle: "Idle", completing: "Completing", draining: "Draining", drained: "Drained",
  unready: "Not ready", queued: "Queued", faulty: "Faulty", down: "Down", unknown: "Unknown",
};

/** @param {string} condition */
export const conditionBadge = (condition) => badge(condition, conditions[condition]);

/**
 * Few workers are tiles with names. Many are cells, which a pointer can pick and the
 * legend leads to by keyboard.
 * @param {string} cluster @param {Api["PoolMap"]} pool @param {number} workers
 */
function poolMap(cluster, { name, nodes, conditions: each }, workers) {
  /** @param {number} i */
  const about = (i) => `${nodes[i]}: ${conditions[each[i]]}`;
  /** @param {Event} event */
  const onclick = ({ target }) => target instanceof HTMLElement && target.title && go(path("clusters", cluster, "nodes", target.title.split(": ")[0]));
  return h(".pool", { "data-key": name }, h("h3", null, name, muted(` ${count(nodes.length, "node")}`)),
    workers <= 48 ? h(".tiles", null, nodes.map((node, i) =>
      h("a", { href: path("clusters", cluster, "nodes", node) }, h("i.cell", { class: each[i] }), h("span", null, node.replace(`${cluster}-`, "")), h("span.sub", null, conditions[each[i]]))))
      : h(".map", { role: "img", "aria-label": `The ${count(nodes.length, "node")} of pool ${name}, as the legend counts them`, class: workers > 2500 && "fine", onclick },
        nodes.map((_, i) => h("i.cell", { class: each[i], title: about(i) }))));
}

/** @param {string} cluster @param {Api["OverviewPage"]} o @param {boolean} unread */
function health(cluster, o, unread) {
  const workers = o.pools.reduce((sum, pool) => sum + pool.nodes.length, 0);
  const shown = Object.keys(conditions).filter((key) => o.conditions[key] || ["allocated", "mixed", "idle", "unknown"].includes(key));
  return card("Node health", null, unread ? empty("The workers are unknown") : workers === 0 ? empty("No workers", "They appear here as they are made.") : h(".padded.stack", null,
    h(".legend", null, shown.map((key) => h("a", { href: `${path("clusters", cluster, "nodes")}?condition=${key}`, "data-key": key },
      h("i.cell", { class: key }), conditions[key], h("strong", null, number(o.conditions[key] ?? 0))))),
    o.pools.map((pool) => poolMap(cluster, pool, workers))));
}

/** @param {Api["PartitionStatus"][]} partitions */
const partitionTable = (partitions) => table("Partitions", [
  { head: "Partition", cell: (p) => [h("strong", null, p.name), " ", p.default && badge("", "Default"), p.closing && badge("draining", "Closing")] },
  { head: "Pools", cell: (p) => p.pools.join(", "), kind: "extra" },
  { head: "Time limit", cell: (p) => (p.maxMinutes ? duration(p.maxMinutes * 60) : "None"), kind: "extra" },
  { head: "Nodes open", cell: (p) => `${number(p.open)} / ${number(p.nodes)}`, kind: "number" },
  { head: "GPUs in use", cell: (p) => (p.gpus ? h(".usage", null, `${number(p.gpusUsed)} / ${number(p.gpus)}`, meter(p.gpusUsed, p.gpus)) : none) },
  { head: "Running", cell: (p) => number(p.jobs.running), kind: "number" },
  { head: "Pending", cell: (p) => number(p.jobs.pending), kind: "number" },
], partitions, (p) => p.name);

/** @param {Api["ClusterPage"]} c */
export function overviewTab({ summary: s }) {
  const known = !s.silence;
  /** @param {number} whole */
  const of = (whole) => s.phase !== "Unknown" && muted(` / ${number(whole)}`);
  return [
    h(".stats", null,
      stat("GPUs in use", [known ? number(s.gpusUsed) : "?", of(s.gpus)], known && s.gpus > 0 ? `${number((100 * s.gpusUsed) / s.gpus)}% are held by jobs` : "", meter(s.gpusUsed, s.gpus)),
      stat("Workers ready", [known ? number(s.ready) : "?", of(s.workers)], known && s.ready < s.workers ? `${number(s.workers - s.ready)} not ready` : "", meter(s.ready, s.workers)),
      stat("Jobs running", known ? number(s.jobs?.running ?? 0) : "?", known && `${number(s.jobs?.pending ?? 0)} pending`),
      stat("Cost per hour", hourly(s.cost), s.cost && `${dollars(s.cost.monthly, 0)} a month, at list prices`)),
    when(use("overview", path("clusters", s.name, "overview")), (o) => [
      health(s.name, o, s.phase === "Unknown"),
      card("Partitions", null, o.partitions.length > 0 ? partitionTable(o.partitions) : h("p.none", null, known ? "There are none." : "They are unknown until the head reports.")),
    ]),
  ];
}
