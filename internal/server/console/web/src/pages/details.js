import { buy, commit, sshCommands, updateKeys } from "../actions/cluster.js";
import { h } from "../lib/dom.js";
import { capacityName, capital, count, dollars, gpuName, hourly, imageName, none, number, size, time } from "../lib/format.js";
import { badge, button, card, command, facts, muted, table } from "../lib/ui.js";
import { commitId } from "./fleet.js";

/** @param {Api["ClusterPage"]} c */
function general({ summary: s, ...c }) {
  const images = [...new Set(c.pools.map((p) => c.images[p.name] ?? p.image).filter(Boolean))];
  return card("Cluster", null, facts([
    ["State", [badge(s.phase), s.loopState && s.loopState !== "converged" ? muted(` ${capital(s.loopState)}: ${s.loopReason}`) : null]],
    ["ID", h("code", null, s.id)],
    ["Image", images.length > 0 ? images.map((image) => h("div", null, imageName(image))) : none],
    ["Nodes", s.phase === "Unknown" ? none : `${count(s.workers, "worker")}${s.silence ? "" : `, ${number(s.ready)} ready`}`],
    ["Created by", c.creator],
    ["Created at", time(c.created)],
    ["Applied commit", [commitId(s.commit), " ", s.commit?.subject]],
  ]));
}

/** @param {Api["ClusterPage"]} c */
function access(c) {
  const { muster, direct } = sshCommands(c);
  return card("Access", null, c.access.node ? facts([
    ["Machine", c.access.node],
    ["Address", h("code", null, c.access.address)],
    ["External address", c.access.externalAddress ? h("code", null, c.access.externalAddress) : "None"],
    ["Host key", c.access.hostKey && h("code", null, c.access.hostKey)],
    ["SSH command", h(".stack", null, command(muster), direct ? command(direct) : null)],
  ]) : h("p.none", null, c.summary.phase === "Unknown" ? "The machines are unknown." : "There is no machine to log in to."));
}

/** @param {Api["ClusterPage"]} c */
const plan = (c) => card("Plan and price", button("Convert to committed", () => commit(c), { why: c.summary.unavailable.commit }),
  table("Plan and price by pool", [
    { head: "Pool", cell: (p) => h("strong", null, p.name) },
    { head: "Plan", cell: (p) => capacityName(p.capacity) },
    { head: "Machine type", cell: (p) => p.machineType || none },
    { head: "GPU", cell: (p) => (p.hardware ? gpuName(p.hardware) : none) },
    { head: "CPU", cell: (p) => (p.hardware ? `${p.hardware.cpus} vCPUs` : none), kind: "number" },
    { head: "Memory", cell: (p) => (p.hardware ? size(p.hardware.memoryMiB / 1024) : none), kind: "number" },
    { head: "Machines", cell: (p) => (p.phase === "Unknown" && p.machines === 0 ? none : number(p.machines)), kind: "number" },
    { head: "Each, per hour", cell: (p) => (p.hourly === undefined ? none : dollars(p.hourly)), kind: "number" },
  ], c.pools, (p) => p.name),
  c.commitments.length > 0 && table("Commitments", [
    { head: "Commitment", cell: (q) => `${q.machines} × ${q.machineType} of ${q.pool}` },
    { head: "Term", cell: (q) => [q.term, q.purchase?.ends && muted([", until ", time(q.purchase.ends)])] },
    { head: "Total", cell: (q) => (q.total === undefined ? none : dollars(Math.ceil(q.total), 0)), kind: "number" },
    { head: "State", cell: (q) => badge(q.state, q.state === "unbought" ? "Not bought" : undefined) },
    { head: "Buy", cell: (q) => q.state === "unbought" && button("Buy", () => buy(c, q.pool), { why: c.summary.unavailable["buy-commitment"] }), kind: "end" },
  ], c.commitments, (q) => q.pool),
  c.summary.cost && h("footer", null, muted(`With its head, login node and volumes, the cluster costs ${hourly(c.summary.cost)} an hour at list prices.`
    + (c.summary.cost.unknown.length > 0 ? ` There is no price for ${c.summary.cost.unknown.join(", ")}.` : ""))));

/** @param {Api["ClusterPage"]} c */
const keys = (c) => card("SSH keys", button("Update SSH keys", () => updateKeys(c), { why: c.summary.unavailable["update-keys"] }),
  c.users.length === 0 ? h("p.none", null, c.access.osLogin ? "Accounts and keys are left to OS Login." : "The config gives this cluster no users.") : table("SSH keys by user", [
    { head: "User", cell: (u) => [h("strong", null, u.name), " ", u.sudo && badge("", "sudo"), u.disabled && badge("held", "Disabled")] },
    { head: "Email", cell: (u) => u.email ?? none, kind: "extra" },
    { head: "Keys", cell: (u) => (u.keys.length === 0 ? muted("None") : u.keys.map((key) => h("div", null, `${key.label} `, h("code.muted", null, key.fingerprint)))) },
  ], c.users, (u) => u.name));

/** @param {Api["ClusterPage"]} c */
export const detailsTab = (c) => [h(".columns", null, general(c), access(c)), plan(c), keys(c)];
