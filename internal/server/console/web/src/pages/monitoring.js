import { path, use } from "../lib/api.js";
import { chartCard, colour, distinct } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { count, sentence } from "../lib/format.js";
import { choice, go } from "../lib/route.js";
import { empty, link, muted, segments, staleness, updated, when } from "../lib/ui.js";
import { counters } from "./jobs.js";

export const windows = /** @type {const} */ (["5m", "15m", "1h", "6h", "1d"]);
export const machineMeasures = ["cpuPercent", "memoryPercent", "networkReceiveBytesPerSecond", "networkTransmitBytesPerSecond"];
const measures = ["gpuUtilizationPercent", "gpuMemoryPercent", "gpuTemperatureC", "gpuPowerW", ...machineMeasures];

/** How often a chart of a window is worth asking for. @param {string} window */
export const pace = (window) => ({ every: /m$|^1h/.test(window) ? 10_000 : 60_000 });

/** @param {string} current */
export const windowPicker = (current) => segments("Window", "window", current, windows.map((w) => [w, w]));

/** @param {Child[]} labels */
export const legend = (labels) => h(".legend", null, distinct(labels.length)
  ? labels.map((label, i) => h("span", null, h("i.line", { vars: { colour: colour(i) } }), label))
  : muted(`${count(labels.length, "line")} are overlaid. Point at one to name it.`));

/**
 * Draws charts once they have come, or says why there are none.
 * @param {import("../lib/api.js").Resource<Api["ChartPage"]>} read @param {(table: Api["Table"]) => Child} drawing @param {string} none
 */
export const charts = (read, drawing, none) => when(read, ({ table, freshness }) => table.rows.length === 0
  ? h(".card", null, freshness.pending ? empty("Asking for the metrics…") : empty("No metrics", sentence(freshness.error ?? none)))
  : h(".stack.roomy", { class: read.other && "fading" },
    staleness(read, freshness, "Metrics"), drawing(table),
    h("div", null, table.cut && h("p.hint", null, "There are too many to chart, so the last are left out."), table.warnings?.map((warning) => h("p.hint", null, sentence(warning))))));

/** @param {Api["ClusterPage"]} c */
export function monitoringTab({ summary: s }) {
  const window = choice("window", windows, "15m");
  const read = use("chart", path("clusters", s.name, "chart"), { window, by: "node", measures }, pace(window));
  const jobs = path("clusters", s.name, "jobs");
  return [
    counters(use("jobs", jobs, { limit: 1 }).data, (status) => go(`${jobs}?status=${status}`)),
    h(".toolbar.bare", null, windowPicker(window), h(".tools", null, updated(read, read.data?.freshness))),
    charts(read, (table) => [
      legend(table.rows.map(({ node = "" }) => link(node, path("clusters", s.name, "nodes", node)))),
      h(".charts.two", null, measures.filter((m) => table.rows.some((row) => row.gauges[m])).map((m) => chartCard(table, m, table.rows, { height: 180 }))),
    ], "nothing was measured in this window"),
  ];
}
