import { nodeActions } from "../actions/nodes.js";
import { path, use } from "../lib/api.js";
import { chartCard, reading, titles } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { capital, gpuName, imageName, none, number, sentence, size, time } from "../lib/format.js";
import { menu } from "../lib/menu.js";
import { steps } from "../lib/plan.js";
import { choice } from "../lib/route.js";
import { button, card, facts, heading, muted, notice, refreshButton, stacked, table, updated, when } from "../lib/ui.js";
import { eventTable } from "./changes.js";
import { troubles } from "./cluster.js";
import { jobTable } from "./jobs.js";
import { charts, legend, machineMeasures, pace, windowPicker, windows } from "./monitoring.js";
import { checkOf, healthOf, whyOf } from "./nodes.js";
import { conditionBadge } from "./overview.js";

const gpuMeasures = [
  "gpuUtilizationPercent", "gpuMemoryPercent", "gpuPowerW", "gpuTemperatureC", "gpuMemoryTemperatureC",
  "gpuClockMHz", "gpuMemoryClockMHz", "pcieReceiveBytesPerSecond", "pcieTransmitBytesPerSecond",
];

/** @param {string} cluster @param {Api["Node"]} n */
function metrics(cluster, n) {
  const window = choice("window", windows, "15m");
  const read = use("chart", path("clusters", cluster, "chart"), { node: n.name, by: "gpu", window, measures: [...gpuMeasures, ...machineMeasures] }, pace(window));
  /** @param {Api["Row"]} row */
  const label = (row) => `GPU ${row.gpu}`;
  return [
    h(".toolbar.bare", null, h("h2", null, "Metrics"), h(".tools", null, updated(read, read.data?.freshness), windowPicker(window))),
    charts(read, (data) => {
      const [gpus, machine] = [data.rows.filter((row) => row.gpu !== undefined), data.rows.filter((row) => row.gpu === undefined)];
      return [
        gpus.length > 0 && h(".stack.roomy", null,
          h(".card", null, table("The latest reading of each GPU", [
            { head: "GPU", cell: (row) => stacked(h("strong", null, label(row)), h("code", { title: `${row.model ?? ""} ${row.uuid ?? ""}` }, row.uuid?.slice(0, 12))) },
            ...gpuMeasures.map((m) => ({ head: titles[m].replace("GPU ", "").replace("temperature", "temp").replace(/^./, capital), cell: (/** @type {Api["Row"]} */ row) => reading(m, row.gauges[m]?.latest), kind: "number" })),
          ], gpus, label)),
          legend(gpus.map(label)), h(".charts", null, gpuMeasures.map((m) => chartCard(data, m, gpus, { label, height: 130 })))),
        machine.length > 0 && h(".charts.four", null, machineMeasures.map((m) => chartCard(data, m, machine, { height: 130 }))),
      ];
    }, "nothing was measured in this window"),
  ];
}

/** @param {Api["NodePage"]} page */
function faults({ node: { health, check, maintenance }, events, steps: planned, history }) {
  const xids = [...(health?.xids ?? [])].reverse();
  const standing = [
    health && health.state !== "healthy" && notice(health.state === "unknown" ? "idle" : "bad", sentence(health.reason ?? health.state),
      health.since && ["Since ", time(health.since), "."], health.gpu && h("code", null, health.gpu), health.remedy && `The remedy under way is: ${health.remedy}.`),
    check && check.verdict !== "passed" && notice("warn", `Its last check found it ${check.verdict}`, check.reason),
    maintenance && notice("warn", "The cloud has announced maintenance", ...flatten(maintenance, "").map(([name, value]) => `${capital(name)}: ${value}`)),
    history.error && notice("warn", "The history cannot be read", sentence(history.error)),
    planned.length > 0 && steps(planned),
  ].filter((part) => part instanceof Node);
  return card("Faults and repairs", null,
    standing.length > 0 && h(".padded.stack", null, standing),
    xids.length > 0 && table("Xid errors", [
      { head: "Logged", cell: (x) => time(x.time) }, { head: "Xid", cell: (x) => x.code }, { head: "GPU", cell: (x) => (x.gpu ? h("code", null, x.gpu) : none) },
    ], xids, (x) => `${x.time} ${x.code} ${x.gpu}`),
    events.length > 0 && eventTable(events),
    standing.length + xids.length + events.length === 0 && h("p.none", null, "It has no fault, and the recent history has no repair of it."));
}

/** Lists a value's fields by their paths in the config. @param {unknown} value @param {string} at @returns {[string, string][]} */
function flatten(value, at) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return [[at, typeof value === "string" ? value : JSON.stringify(value)]];
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, at ? `${at}.${key}` : key));
}

/** @param {Api["NodePage"]} page */
function configuration({ node: n, hardware, config, labels, checks }) {
  const settings = [...flatten(config ?? {}, ""), ...flatten(labels, "node's labels")].filter(([, value]) => value !== "" && value !== "null");
  return h(".columns", null,
    card("Machine", null, facts([
      ["Role", capital(n.role) + (n.pool ? ` of pool ${n.pool}` : "") + (n.adopted ? ", adopted" : "")],
      ["Machine type", n.machineType], hardware && ["GPUs", gpuName(hardware)],
      hardware && ["CPU and memory", `${hardware.cpus} vCPUs (${hardware.arch}), ${size(hardware.memoryMiB / 1024)}`],
      Boolean(hardware?.localSSDGiB) && ["Local SSD", size(hardware?.localSSDGiB ?? 0)],
      ["Image", imageName(n.image)], ["Instance ID", h("code", null, n.instanceId)], n.hostname && ["Scheduler's name", n.hostname],
      ["Address", h("code", null, [n.address, n.externalAddress].filter(Boolean).join(", "))],
      n.health && ["Health", healthOf(n)], n.health && ["Checks", [checkOf(n, checks), " ", muted(n.check ? time(n.check.began) : n.health.checked && time(n.health.checked)),
        n.check?.busBandwidth ? muted(`, ${number(n.check.busBandwidth, 1)} GB/s`) : null]],
      n.features && ["Labels", n.features.join(", ")], n.topology && ["Topology", n.topology.join(" / ")], n.expires && ["Expires", time(n.expires)],
    ])),
    card("Configuration", null, settings.length > 0 ? h(".settings", null, facts(settings.map(([name, value]) => [name, h("code", null, value)]))) : h("p.none", null, "Its pool has left the config.")));
}

/** @param {string} cluster @param {string} name @returns {Page} */
export function nodePage(cluster, name) {
  const [about, read] = [use("cluster", path("clusters", cluster)), use("node", path("clusters", cluster, "nodes", name))];
  const n = read.data?.node;
  const a = about.data && nodeActions(about.data.summary, [name]);
  const toggle = a && (n?.drain && !n.closed && n.condition !== "faulty" ? a.uncordon : a.cordon);
  const tools = n && a && toggle && [
    refreshButton(), h("a.button", { href: `${path("clusters", cluster, "logs")}?node=${encodeURIComponent(name)}` }, "Logs"),
    n.pool ? button(toggle.label, toggle.run, { why: toggle.why }) : null,
    menu("Actions", () => (n.pool ? [a.cordon, a.uncordon, a.drain, a.label, "-", a.dismiss, a.replace, a.restart, a.delete] : [a.replace, a.restart]), { "aria-label": `Actions for ${name}` }),
  ];
  return {
    title: name,
    body: [
      heading([["Fleet", "/"], [cluster, path("clusters", cluster)], ["Nodes", path("clusters", cluster, "nodes")]], [name, n && conditionBadge(n.condition)],
        n && [h("span", null, n.machineType), h("span", null, whyOf(n)), updated(read, read.data?.freshness)], tools),
      about.data && troubles(about, about.data),
      when(read, (page) => {
        const troubled = page.node.health?.state === "faulty" || page.node.health?.state === "dead";
        return [
          troubled && faults(page), page.jobs.length > 0 && card("Jobs running here", null, jobTable(cluster, page.jobs)),
          metrics(cluster, page.node), !troubled && faults(page), configuration(page),
        ];
      }),
    ],
  };
}
