import { addInstances, nodeActions } from "../actions/nodes.js";
import { get, path, use } from "../lib/api.js";
import { reading } from "../lib/chart.js";
import { control, h } from "../lib/dom.js";
import { capital, count, none, number } from "../lib/format.js";
import { menu } from "../lib/menu.js";
import { choice, offset, param, redraw, state } from "../lib/route.js";
import { badge, button, empty, link, muted, pager, searchBox, segments, select, stacked, table, when } from "../lib/ui.js";
import { conditionBadge, conditions } from "./overview.js";

const limit = 50;
const filters = /** @type {const} */ ({ all: "All", failed: "Failed", xid: "XID errors", healthy: "Healthy" });

/** The readings that lists show. @type {[string, string][]} */
export const gauges = [["gpuUtilizationPercent", "Usage"], ["gpuMemoryPercent", "Memory"], ["gpuTemperatureC", "Temp"], ["gpuPowerW", "Power"]];

/** The latest reading of some nodes, or of them all. @param {Api["ClusterPage"]} c @param {string[]} nodes */
export function latest(c, nodes) {
  const wanted = c.metrics && c.summary.gpus > 0;
  const read = wanted ? use("chart", path("clusters", c.summary.name, "chart"), { nodes, window: "5m", points: 20, measures: gauges.map(([m]) => m) }, { every: 15_000 }) : undefined;
  // An old reading would pass for a current one in a list.
  const rows = read?.data && !read.data.freshness.stale ? read.data.table.rows : [];
  return { rows: new Map(rows.map((row) => [row.node, row.gauges])), cut: read?.data?.table.cut, error: read?.error?.message ?? read?.data?.freshness.error };
}

/** @param {Api["Node"]} n */
export function healthOf(n) {
  const xid = n.health?.xid ?? n.health?.xids?.at(-1)?.code;
  return n.health ? [badge(n.health.state), xid ? muted(` Xid ${xid}`) : null] : none;
}

/** @param {Api["Node"]} n @param {Api["Freshness"]} checks */
export function checkOf(n, checks) {
  if (n.check) return h("span", { title: n.check.reason }, badge(n.check.verdict));
  if (n.health && !checks.asOf) return h("span.muted", { title: checks.error }, checks.pending ? "…" : "Unknown");
  return n.health?.checked ? muted("Boot checks passed") : none;
}

/** @param {Api["Node"]} n */
export const whyOf = (n) => n.health?.remedy ? `Repair: ${n.health.remedy}` : n.reason || n.closed || n.problem;

/** @param {Api["Summary"]} summary @param {Set<string>} chosen @param {() => void} selectAll @param {number} total */
function bulk(summary, chosen, selectAll, total) {
  const clear = () => (chosen.clear(), redraw());
  const a = nodeActions(summary, [...chosen], clear);
  const why = chosen.size === 0 && "select some workers first";
  return h(".toolbar.bulk", { role: "group", "aria-label": "Selected nodes" },
    h("span.muted", { role: "status" }, chosen.size > 0 ? `${count(chosen.size, "node")} selected` : "Select workers to act on them"),
    chosen.size > 0 && total > limit && button("Select all that match", selectAll, { kind: "quiet" }),
    chosen.size > 0 && button("Clear", clear, { kind: "quiet" }),
    h(".tools", null,
      [a.cordon, a.uncordon, a.drain, a.label, a.delete].map((one) => button(one.label, one.run, { why: one.why ?? why, kind: one.danger ? "danger" : "" })),
      menu("More", () => [a.restart, a.replace, a.dismiss].map((one) => ({ ...one, why: one.why ?? (why || undefined) })))));
}

/** @param {Api["ClusterPage"]} c @param {Api["NodesPage"]} page @param {Set<string>} chosen */
function nodeTable(c, { nodes, checks }, chosen) {
  const workers = nodes.filter((n) => n.pool && !n.queued).map((n) => n.name);
  const { rows, error } = workers.length > 0 ? latest(c, workers) : { rows: undefined, error: undefined };
  /** @param {string} label @param {string[]} names */
  const tick = (label, names) => names.length > 0 && h("input", {
    type: "checkbox", "aria-label": label, checked: names.every((name) => chosen.has(name)), indeterminate: names.some((name) => chosen.has(name)) && !names.every((name) => chosen.has(name)),
    onchange: (/** @type {Event} */ event) => {
      for (const name of names) chosen[control(event).checked ? "add" : "delete"](name);
      redraw();
    },
  });
  return [table("Nodes", [
    { head: tick("Select the workers on this page", workers) || h("span.unseen", null, "Select"), cell: (n) => tick(`Select ${n.name}`, workers.includes(n.name) ? [n.name] : []), kind: "pick" },
    { head: "Node", cell: (n) => stacked(link(n.name, path("clusters", c.summary.name, "nodes", n.name)), n.address) },
    { head: "Pool", cell: (n) => n.pool ?? none, kind: "extra" },
    { head: "Role", cell: (n) => capital(n.role), kind: "extra" },
    { head: "Scheduling", cell: (n) => stacked(conditionBadge(n.condition), h("span.clip", { title: whyOf(n) }, whyOf(n))) },
    { head: "Health", cell: healthOf },
    { head: "Checks", cell: (n) => checkOf(n, checks) },
    { head: "GPUs", cell: (n) => (n.gpus ? `${n.gpusUsed} / ${n.gpus}` : none), kind: "number" },
    ...gauges.map(([measure, head]) => ({ head, cell: (/** @type {Api["Node"]} */ n) => reading(measure, rows?.get(n.name)?.[measure]?.latest), kind: "number" })),
  ], nodes, (n) => n.name), error ? h("footer", null, muted(`There are no GPU readings: ${error}`)) : null];
}

/** @param {Api["ClusterPage"]} c */
export function nodesTab(c) {
  const route = path("clusters", c.summary.name, "nodes");
  const query = { filter: choice("filter", /** @type {(keyof filters)[]} */ (Object.keys(filters)), "all"), pool: param("pool"), condition: param("condition"), q: param("q") };
  const read = use("nodes", route, { ...query, offset: offset(), limit });
  // Nothing stays selected that another filter would hide.
  const selection = state("selection", () => ({ of: "", names: /** @type {Set<string>} */ (new Set()) }));
  if (selection.of !== JSON.stringify(query) || read.other) Object.assign(selection, { of: JSON.stringify(query), names: new Set() });
  const chosen = selection.names;
  const selectAll = async () => {
    chosen.clear();
    for (let from = 0, total = 1; from < total; from += 1000) {
      const part = await get("nodes", route, { ...query, offset: from, limit: 1000 });
      for (const n of part.nodes) if (n.pool && !n.queued) chosen.add(n.name);
      total = part.total;
    }
    redraw();
  };
  const counts = read.data?.counts;
  return h("section.card", { "aria-label": "Machines" },
    h(".toolbar", null,
      segments("Filter", "filter", query.filter, Object.entries(filters).map(([key, label]) => [key, [label, " ", h("span.count", null, !counts ? "" : read.data?.silence && key !== "all" ? "?" : number(counts[key]))]])),
      searchBox("Search nodes"),
      select("Pool", "pool", query.pool, [["", "All pools"], ...c.pools.map((p) => /** @type {[string, string]} */ ([p.name, p.name]))]),
      select("Scheduling state", "condition", query.condition, [["", "Any state"], ...Object.entries(conditions)]),
      h(".tools", null, button("Add existing instances", () => addInstances(c, query.pool), { why: c.summary.unavailable["add-instances"] }))),
    bulk(c.summary, chosen, selectAll, read.data?.total ?? 0),
    when(read, (page) => [
      page.nodes.length > 0 ? nodeTable(c, page, chosen)
        : page.silence && query.filter !== "all" ? empty("Which nodes match is unknown", "The head is not reporting.")
          : c.summary.phase === "Unknown" ? empty("The machines are unknown") : location.search ? empty("No nodes match", link("Show them all", route)) : empty("No machines", "They appear here as they are made."),
      pager(offset(), limit, page.total, "nodes"),
    ]));
}
