// The actions on nodes, pools and jobs.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plain } from "../lib/form.js";
import { count, gpuName, items, some } from "../lib/format.js";
import { after } from "./cluster.js";
import { edit, request } from "./dialog.js";

/** @typedef {import("../lib/form.js").Values} Values */
/** @typedef {import("../lib/form.js").Field} Field */

/**
 * @param {Api["Summary"]} summary @param {string[]} nodes @param {() => void} [done]
 * @returns {Record<string, {label: string, why?: string, danger?: boolean, run: () => void}>}
 */
export function nodeActions({ name: cluster, unavailable }, nodes, done) {
  const who = nodes.length === 1 ? nodes[0] : count(nodes.length, "node");
  const named = nodes.length === 1 ? "" : `${some(nodes)}. `;
  /**
   * @param {"cordon" | "uncordon" | "drain" | "restart-nodes" | "replace-nodes" | "dismiss-faults"} name
   * @param {string} verb @param {string} intro @param {{danger?: boolean, fate?: string, forcible?: boolean}} options
   */
  const asking = (name, verb, intro, { forcible, ...options }) => ({
    label: verb, why: unavailable[name], danger: options.danger,
    run: () => request({
      name, cluster, verb, done, ...options, title: `${verb}: ${who}`, intro: () => named + intro,
      fields: () => [Boolean(forcible) && { name: "force", label: "End the running jobs, and do not wait for them", type: "tick" }],
      body: (v) => ({ nodes, reason: v.reason, ...(forcible ? { force: v.force === "on" } : {}) }),
    }),
  });
  const label = () => edit({
    name: "label-nodes", cluster, done, title: `Label: ${who}`, intro: () => h("p", null, `${named}Labels are Slurm features, or Kubernetes labels. They change in place.`),
    fields: (v) => [
      { name: "set", label: "Labels to set", example: "rack=a7, tier=fast", optional: Boolean(v.remove) },
      { name: "remove", label: "Labels to remove", example: "rack", optional: true },
    ],
    body: (v) => ({ nodes, remove: items(v.remove), set: Object.fromEntries(items(v.set).map((pair) => [pair.split("=")[0], pair.split("=").slice(1).join("=")])) }),
  });
  return {
    cordon: asking("cordon", "Cordon", "No new job starts there until someone uncordons.", { fate: "Runs on" }),
    uncordon: asking("uncordon", "Uncordon", "A cordon or drain is lifted. What muster has closed for a fault or a change stays closed until that is over.", { fate: "Runs on" }),
    drain: asking("drain", "Drain", "No new job starts there, and those that run are waited for.", { forcible: true }),
    label: { label: "Label", why: unavailable["label-nodes"], run: label },
    restart: asking("restart-nodes", "Restart", "A restart is at once, whatever runs. Drain first to spare the jobs.", { danger: true }),
    replace: asking("replace-nodes", "Replace", "A new machine takes each name, once its jobs have ended.", { forcible: true }),
    dismiss: asking("dismiss-faults", "Dismiss faults", "Faults are forgotten, and the checks run again.", { fate: "Runs on" }),
    delete: {
      label: "Delete", why: unavailable["delete-nodes"], danger: true,
      run: () => edit({ name: "delete-nodes", cluster, done, title: `Delete: ${who}`, danger: true, body: () => ({ nodes }) }),
    },
  };
}

/** @param {string} cluster @param {Api["Workload"]} job */
export const deleteJob = (cluster, job) => request({
  name: "delete-jobs", cluster, title: `Delete job ${job.id}`, verb: "Delete job", danger: true,
  intro: () => `${job.id.includes("_[") ? "The whole array, with the tasks that run," : "The job"} is cancelled, and is not requeued. Its files and its metrics stay.`,
  // The tasks of an array that wait are listed as one, which only the array's ID can name.
  body: (v) => ({ jobs: [job.id.split("_[")[0]], reason: v.reason }),
});

/** @type {Record<string, string>} */
const models = { "on-demand": "On demand", spot: "Spot", "flex-start": "Flex-start", reservation: "Reservation" };

/** The fields of a pool, wherever one is made. @param {Api["Catalogue"]} catalogue @param {Values} v @param {boolean} [named] @returns {(Field | false)[]} */
export function poolFields({ machineTypes }, v, named) {
  const names = Object.keys(machineTypes).sort((a, b) => Math.sign(machineTypes[b].gpus) - Math.sign(machineTypes[a].gpus) || a.localeCompare(b, "en", { numeric: true }));
  const type = machineTypes[v.machineType];
  const offered = Object.keys(models).filter((model) => !type?.models?.length || type.models.includes(model));
  if (!offered.includes(v.model)) v.model = offered[0];
  return [
    { name: "name", label: "Pool name", example: "train", fixed: named },
    {
      name: "machineType", label: "Machine type", options: [["", "Choose one"], ...plain(names)],
      hint: type && `${type.gpus > 0 ? `${gpuName(type)}, ` : ""}${type.cpus} vCPUs, ${Math.round(type.memoryMiB / 1024)} GiB`,
    },
    { name: "size", label: "Size", type: "number" },
    { name: "model", label: "Capacity", options: offered.map((model) => [model, models[model]]) },
    v.model === "reservation" && { name: "reservation", label: "Reservation" },
    { name: "image", label: "Image", optional: true, example: "muster's default" },
  ];
}

/** @param {Values} v @returns {Api["PoolInput"]} */
export const poolBody = (v) => ({
  name: v.name.trim(), machineType: v.machineType, size: Number(v.size), image: v.image.trim(),
  model: /** @type {Api["PoolInput"]["model"]} */ (v.model), reservation: v.model === "reservation" ? v.reservation.trim() : undefined,
});

/** @param {Api["Summary"]} summary */
export function createPool({ name: cluster, provider }) {
  const title = `Create a pool in ${cluster}`;
  if (provider === "hosts") {
    return edit({
      name: "create-pool", cluster, title, body: (v) => ({ name: v.name.trim(), hosts: items(v.hosts) }),
      fields: () => [{ name: "name", label: "Pool name" }, { name: "hosts", label: "Hosts", type: "area", example: "gpu-[01-16].example.com", hint: "As ssh is given them." }],
    });
  }
  after(title, () => get("catalogue", "/catalogue"), (catalogue) =>
    edit({ name: "create-pool", cluster, title, values: { size: "1" }, fields: (v) => poolFields(catalogue, v), body: poolBody }));
}

/** @param {Api["ClusterPage"]} c @param {string} [pool] */
export const addInstances = (c, pool = "") => edit({
  name: "add-instances", cluster: c.summary.name, title: `Add existing instances to ${c.summary.name}`, values: { pool },
  fields: () => [
    { name: "pool", label: "Pool", options: plain(c.pools.map((p) => p.name)) },
    { name: "instances", label: "Instances", type: "area", example: "old-gpu-1, old-gpu-2", hint: "They must be of the pool's machine type, zone and subnet." },
    { name: "delete", label: "Delete each when it leaves the pool", type: "tick", hint: "Otherwise it is released, and goes on running." },
  ],
  body: (v) => ({ pool: v.pool, instances: items(v.instances), deleteOnRemoval: v.delete === "on" }),
});
