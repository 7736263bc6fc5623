import { scale } from "../actions/cluster.js";
import { addInstances, createPool } from "../actions/nodes.js";
import { path, use } from "../lib/api.js";
import { reading } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { capacityName, gpuName, imageName, none, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, button, card, empty, link, meter, muted, stacked, table } from "../lib/ui.js";
import { gauges, latest } from "./nodes.js";

/** A pool's temperature is its highest, its power the sum, and the rest the mean. @param {string} measure @param {number[]} values */
function combine(measure, values) {
  const sum = values.reduce((a, b) => a + b, 0);
  return values.length === 0 ? null : measure.endsWith("C") ? Math.max(...values) : measure.endsWith("W") ? sum : sum / values.length;
}

/** @param {Api["ClusterPage"]} c */
export function poolsTab(c) {
  const s = c.summary;
  const members = use("overview", path("clusters", s.name, "overview")).data?.pools;
  const { rows, cut } = latest(c, []);
  /** @param {string} pool @param {string} measure */
  const of = (pool, measure) => combine(measure, (cut ? [] : members?.find((p) => p.name === pool)?.nodes ?? []).flatMap((node) => rows.get(node)?.[measure]?.latest ?? []));
  /** @param {number} n */
  const heard = (n) => (s.silence ? "?" : number(n));
  return card("Node pools", [
    button("Add existing instances", () => addInstances(c), { why: s.unavailable["add-instances"] }),
    button([icon("plus"), "Create pool"], () => createPool(s), { why: s.unavailable["create-pool"], kind: "primary" }),
  ], c.pools.length === 0 ? empty("The pools are unknown") : table("Pools", [
    { head: "Pool", cell: (p) => stacked(h("strong", null, link(p.name, `${path("clusters", s.name, "nodes")}?pool=${encodeURIComponent(p.name)}`)), capacityName(p.capacity)) },
    { head: "State", cell: (p) => stacked(badge(p.phase), h("span.clip", { title: p.waiting }, p.waiting)) },
    { head: "Machine", cell: (p) => stacked(p.machineType || none, p.hardware && gpuName(p.hardware)), kind: "extra" },
    { head: "Image", cell: (p) => h("span.clip", { title: c.images[p.name] ?? p.image }, imageName(c.images[p.name] ?? p.image).split("/").at(-1)), kind: "extra" },
    { head: "Ready", cell: (p) => stacked(`${heard(p.ready)} / ${number(Math.max(p.size, p.machines))}`, p.maxSize > p.wantedSize && `up to ${number(p.maxSize)}`), kind: "number" },
    { head: "GPUs in use", cell: (p) => (p.gpus ? h(".usage", null, `${heard(p.gpusUsed)} / ${number(p.gpus)}`, meter(p.gpusUsed, p.gpus)) : none) },
    ...gauges.map(([measure, head]) => ({ head, cell: (/** @type {Api["Pool"]} */ p) => reading(measure, of(p.name, measure)), kind: "number" })),
    { head: "Scale", cell: (p) => p.hardware && button("Scale", () => scale(c, p.name), { why: s.unavailable.scale, name: `Scale ${p.name}` }), kind: "end" },
  ], c.pools, (p) => p.name),
  cut && h("footer", null, muted("There are too many nodes to sum their readings by pool. The Nodes tab has each one's.")));
}
