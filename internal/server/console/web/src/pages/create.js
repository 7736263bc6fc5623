// Create and Clone share this form. Nothing exists until its pull request is merged.

import { edit } from "../actions/dialog.js";
import { poolBody, poolFields } from "../actions/nodes.js";
import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fields, plain } from "../lib/form.js";
import { icon } from "../lib/icons.js";
import { redraw, state } from "../lib/route.js";
import { button, card, empty, heading, muted, when } from "../lib/ui.js";
import { tiers } from "./volumes.js";

/** @typedef {import("../lib/form.js").Values} Values */

/** @param {Api["Catalogue"]} catalogue @param {Api["ClusterInput"]} start @param {string} [source] */
function form(catalogue, start, source) {
  const draft = state("draft", () => ({
    /** @type {Values} */
    values: { name: start.name, project: start.project ?? "", zone: start.zone ?? "", sizeGiB: "1024" },
    /** @type {Values[]} */
    pools: (start.pools ?? []).map((p) => ({ ...Object.fromEntries(Object.entries(p).map(([name, value]) => [name, String(value)])), size: String(p.size ?? 0), cloned: source ?? "" })),
  }));
  const { values: v, pools } = draft;
  const zones = [...catalogue.places.map((p) => p.zone), ...pools.flatMap((p) => catalogue.machineTypes[p.machineType]?.zones ?? [])];
  /** @returns {Api["ClusterInput"]} */
  const body = () => ({
    name: v.name.trim(), project: v.project.trim(), zone: v.zone.trim(), pools: pools.map(poolBody),
    ...(source ? { partitions: v.partitions === "on", newVolumes: v.newVolumes === "on" } : { home: v.tier ? { tier: v.tier, sizeGiB: Number(v.sizeGiB) } : undefined }),
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    edit({ name: source ? "clone" : "create", cluster: source ?? "", title: source ? `Clone ${source} as ${v.name}` : `Create ${v.name}`, body });
  };
  /** @param {string} scope @param {Parameters<typeof fields>[1]} list @param {Values} values */
  const grid = (scope, list, values) => h(".grid", null, fields(scope, list, values, redraw));
  return h("form.stack.roomy.narrow", { onsubmit },
    card("Cluster", null, grid("cluster", [
      { name: "name", label: "Name", example: "atlas", hint: "Lowercase letters, digits and hyphens." },
      { name: "project", label: "Project", fixed: Boolean(source), suggestions: [...new Set(catalogue.places.map((p) => p.project))], hint: source && "A clone joins its source's network." },
      { name: "zone", label: "Zone", example: "us-central1-a", suggestions: [...new Set(zones)] },
    ], v)),
    card("Node pools", button([icon("plus"), "Add pool"], () => (pools.push({ size: "1" }), redraw())), pools.map((pool, i) =>
      h("fieldset", null, h("legend.unseen", null, `Pool ${i + 1}`), grid(`pool${i}`, poolFields(catalogue, pool, Boolean(pool.cloned)), pool),
        pools.length > 1 && !pool.cloned && button("Remove this pool", () => (pools.splice(i, 1), redraw()), { kind: "danger" })))),
    card(source ? "What else it takes" : "Storage", null, grid("cluster", source ? [
      { name: "partitions", label: "Copy the partitions", type: "tick", hint: "Otherwise one partition holds every pool." },
      { name: "newVolumes", label: "Start with empty volumes", type: "tick", hint: `Otherwise it mounts those of ${source}, without owning them.` },
    ] : [
      { name: "tier", label: "Filestore for /home", optional: true, options: [["", "None: use the head's disk"], ...plain(tiers)] },
      Boolean(v.tier) && { name: "sizeGiB", label: "Size in GiB", type: "number" },
    ], v)),
    h(".toolbar.bare", null, muted("You see the plan and its cost first. Nothing is made until the change is merged."),
      h(".tools", null, h("a.button", { href: source ? path("clusters", source) : "/" }, "Cancel"), h("button.button.primary", { type: "submit" }, "Preview"))));
}

/** @param {Api["Session"]} session @param {string} [source] The cluster to clone. @returns {Page} */
export function createPage(session, source) {
  const title = source ? `Clone ${source}` : "Create a cluster";
  const about = source ? "Users, scripts and every other setting are copied too." : "It gets a head, a login node, networks and Slurm, and whatever the fleet's shared files give every cluster.";
  const once = { every: Infinity };
  return {
    title,
    body: [
      heading(source ? [["Fleet", "/"], [source, path("clusters", source)]] : [["Fleet", "/"]], title, h("span", null, about), null),
      session.role !== "admin" ? h(".card", null, empty("This needs the role admin", `Yours is ${session.role}.`))
        : when(use("catalogue", "/catalogue", undefined, once), (catalogue) => source
          ? when(use("clone-form", path("clusters", source, "clone-form"), undefined, once), (start) => form(catalogue, start, source))
          : form(catalogue, { name: "", ...catalogue.places.map(({ project, zone }) => ({ project, zone }))[0], pools: [{ name: "gpu", size: 1 }] })),
    ],
  };
}
