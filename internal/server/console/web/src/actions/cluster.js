// The actions on a whole cluster.

import { act, get, path, reload } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fields, plain } from "../lib/form.js";
import { count, dollars, imageName, number } from "../lib/format.js";
import { menu } from "../lib/menu.js";
import { quote } from "../lib/plan.js";
import { go } from "../lib/route.js";
import { command, facts, muted, notice, table } from "../lib/ui.js";
import { dialog, edit, goAhead, request } from "./dialog.js";

/** @typedef {Api["ClusterPage"]} Cluster */

/** Runs an action once it has what it needs. @template T @param {string} title @param {() => Promise<T>} read @param {(data: T) => void} run */
export function after(title, read, run) {
  read().then(run, (error) => {
    const d = dialog(title, () => ({ body: null }));
    void d.work("", () => Promise.reject(error));
  });
}

/** @param {Cluster} c */
const poolNames = (c) => plain(c.pools.filter((p) => p.hardware).map((p) => p.name));

/** @param {Cluster} c @param {string} [name] */
export function scale(c, name = poolNames(c)[0]?.[0]) {
  /** @param {string} pool */
  const find = (pool) => c.pools.find((p) => p.name === pool);
  edit({
    name: "scale", cluster: c.summary.name, title: `Scale ${c.summary.name}`, values: { pool: name, size: String(find(name)?.wantedSize ?? 0) },
    fields: (v) => [
      { name: "pool", label: "Pool", options: poolNames(c), changed: (pool) => (v.size = String(find(pool)?.wantedSize)) },
      { name: "size", label: "Size", type: "number", hint: `It is ${find(v.pool)?.wantedSize} now. A smaller pool loses its broken and idle nodes first, and busy ones as their jobs end.` },
    ],
    body: (v) => ({ pool: v.pool, size: Number(v.size) }),
  });
}

/** @param {Cluster} c */
export const updateImage = (c) => edit({
  name: "update-image", cluster: c.summary.name, title: `Update the image of ${c.summary.name}`,
  fields: (v) => [
    { name: "of", label: "Machines", options: [["*", "Every pool"], ...poolNames(c).map(([name]) => /** @type {[string, string]} */ ([name, `Pool ${name}`])), ["head", "The head"], ["login", "The login node"]] },
    { name: "image", label: "Image", example: "PROJECT/NAME, PROJECT/family/NAME or a recipe", hint: `${c.images[v.of] ? `It is ${imageName(c.images[v.of])} now. ` : ""}Each node is replaced once its jobs have ended.` },
    { name: "resolve", label: "Pin a family to its newest image", type: "tick" },
  ],
  body: (v) => ({ image: v.image.trim(), resolve: v.resolve === "on", head: v.of === "head", login: v.of === "login", pools: ["*", "head", "login"].includes(v.of) ? [] : [v.of] }),
});

/** @param {Cluster} c */
export function updateKeys(c) {
  if (c.users.length === 0) return void dialog("Update SSH keys", () => ({ body: notice("idle", "The cluster has no users", "Add one, with a uid, under cluster.users in the config first.") }));
  /** @param {string} user */
  const labels = (user) => c.users.find((u) => u.name === user)?.keys.map((key) => key.label) ?? [];
  edit({
    name: "update-keys", cluster: c.summary.name, title: `Update the SSH keys of ${c.summary.name}`, values: { user: (c.users.find((u) => u.mine) ?? c.users[0]).name },
    fields: (v) => {
      if (labels(v.user).length === 0) v.operation = "add";
      const adding = (v.operation ?? "add") === "add";
      return [
        { name: "user", label: "User", options: plain(c.users.map((u) => u.name)) },
        { name: "operation", label: "Change", options: /** @type {[string, string][]} */ ([["add", "Add a key"], ["replace", "Replace a key"], ["remove", "Remove a key"]]).slice(0, labels(v.user).length > 0 ? 3 : 1) },
        adding ? { name: "label", label: "Label", optional: true, example: "laptop" } : { name: "old", label: "Existing key", options: plain(labels(v.user)) },
        v.operation !== "remove" && { name: "key", label: "Public key", type: "area", example: "ssh-ed25519 AAAA…", hint: "The line in your .pub file. Keys change in place, and no job is disturbed." },
      ];
    },
    body: (v) => {
      if (/PRIVATE KEY|PuTTY-User-Key/.test(v.key ?? "")) throw new Error("that is a private key, and it was not sent; paste the .pub file beside it");
      const operation = /** @type {"add" | "replace" | "remove"} */ (v.operation);
      return { user: v.user, operation, label: operation === "add" ? v.label.trim() : v.old, key: operation === "remove" ? undefined : v.key };
    },
  });
}

/** @param {Cluster} c */
export const commit = (c) => edit({
  name: "commit", cluster: c.summary.name, title: `Convert ${c.summary.name} to committed`,
  intro: () => h("p", null, "This describes a commitment, and buys nothing. Once it is merged, an admin buys it from the Details tab."),
  fields: () => [
    { name: "pool", label: "Pool", options: poolNames(c) },
    { name: "term", label: "Term", options: [["1y", "One year"], ["3y", "Three years"]] },
    { name: "machines", label: "Machines", type: "number", optional: true, hint: "The default is the pool's size." },
  ],
  body: (v) => ({ pool: v.pool, term: /** @type {"1y" | "3y"} */ (v.term), machines: v.machines ? Number(v.machines) : undefined }),
});

/** @param {Cluster} c @param {string} pool */
export function buy(c, pool) {
  const values = { total: "" };
  /** @type {Api["Quote"] | undefined} */ let offer;
  /** @param {boolean} preview */
  const send = (preview) => d.work(preview ? "Pricing…" : "Buying…", async () => {
    offer = await act("buy-commitment", c.summary.name, { pool, total: Number(values.total.replace(/[$,\s]/g, "")) || 0 }, { preview });
    void reload();
  });
  const d = dialog(`Buy the commitment of pool ${pool}`, () => {
    if (!offer) return { body: null, buttons: d.cancel() };
    if (offer.state === "bought") return { body: [notice("good", "The commitment is bought"), quote(offer)] };
    return {
      body: [
        notice("bad", "A commitment cannot be cancelled", "It is billed for its whole term. These are muster's prices; Google bills its own, so compare them first."), quote(offer),
        fields("buy", [{ name: "total", label: "Type the total to buy it", example: dollars(0, 0) }], values, d.redraw),
      ],
      buttons: [d.cancel(), goAhead("Buy", { danger: true, ready: !d.busy() })], submit: () => send(false),
    };
  });
  void send(true);
}

/** @param {string} cluster */
export const restartWorkers = (cluster) => request({
  name: "restart-workers", cluster, title: `Restart all workers of ${cluster}`, verb: "Restart all workers", danger: true, body: (v) => ({ reason: v.reason }),
  intro: () => "Every worker is reset at once. They keep their disks and GPUs. Running jobs end, and are requeued if they allow it.",
});

/** @param {string} cluster */
export const restartCluster = (cluster) => request({
  name: "restart-cluster", cluster, title: `Restart cluster ${cluster}`, verb: "Restart cluster", danger: true, body: (v) => ({ reason: v.reason }),
  intro: () => "Every machine is reset at once, the head and the login node too. They keep their disks and GPUs. Running jobs end, and are requeued if they allow it.",
});

/** @param {string} cluster */
export const resumeRepairs = (cluster) => request({
  name: "resume-repairs", cluster, title: `Resume the repairs of ${cluster}`, verb: "Resume repairs", body: (v) => ({ reason: v.reason }),
  intro: () => "Repairs stopped because too many nodes failed at once. Go on with them if the cause is mended.",
});

/** @param {string} cluster @param {Api["JobsPage"]} running */
const terminate = (cluster, running) => edit({
  name: "terminate", cluster, title: `Terminate ${cluster}`, danger: true, typed: true,
  intro: (v) => [
    notice("bad", "Terminating cannot be undone", "The cluster's machines are released, and it never runs again. Scarce GPUs may not come back. Its volumes are kept, and they and any commitment go on being billed."),
    running.silence || running.freshness.stale ? notice("warn", "Its jobs are unknown", running.silence ?? running.freshness.error ?? "It has not been read lately.")
      : running.total === 0 ? h("p.muted", null, "No job is running.") : [
      h("h3", null, `${count(running.total, "running job")}, to be ${v.force ? "ended" : "waited for"}`),
      table("Running jobs", [
        { head: "Job", cell: (j) => [muted(`${j.id} `), j.name], kind: "wrap" }, { head: "User", cell: (j) => j.user },
        { head: "Nodes", cell: (j) => number(j.nodeCount), kind: "number" }, { head: "GPUs", cell: (j) => number(j.gpus), kind: "number" },
      ], running.jobs, (j) => j.id),
    ],
    running.counts.pending > 0 && h("p", null, `${count(running.counts.pending, "pending job")} will never start.`),
  ],
  fields: () => [{ name: "force", label: "End the running jobs, and do not wait for them", type: "tick" }],
  body: (v) => ({ force: v.force === "on" }),
});

/** @param {string} cluster */
const remove = (cluster) => edit({
  name: "delete", cluster, title: `Delete ${cluster}`, danger: true, typed: true, fields: () => [], body: () => ({}),
  intro: () => notice("bad", "Deleting removes the cluster's directory, records and history", "Its volumes stay, and muster volumes goes on listing them."),
});

/** @param {Cluster} c */
export function sshCommands({ summary, access, users, kubernetes }) {
  const user = (users.find((u) => u.mine) ?? (users.length === 1 ? users[0] : undefined))?.name ?? "USER";
  const direct = access.externalAddress ?? (summary.provider === "hosts" ? access.address : undefined);
  return { muster: `muster ssh ${summary.name}${access.osLogin ? "" : ` --user ${user}`}`, direct: direct && `ssh ${user}@${direct}`, role: kubernetes ? "head" : "login node" };
}

/** @param {Cluster} c */
export function connect(c) {
  const { muster, direct, role } = sshCommands(c);
  const mine = c.users.find((u) => u.mine);
  dialog(`Connect to ${c.summary.name}`, () => ({
    body: [
      mine?.keys.length === 0 && !c.access.osLogin && notice("warn", `${mine.name} has no SSH key here`, "Add one with Update SSH keys first."),
      h("p", null, `In a checkout of the config repo, this logs in to the ${role}. It needs no external address, and checks the host key. Add -i FILE if your key is not one that ssh tries by itself.`), command(muster),
      direct ? [h("p", null, "Or use plain SSH, from an address that the firewall lets in:"), command(direct)] : null,
      !c.kubernetes && [h("p", null, "Then try a job:"), command(`srun ${c.summary.gpus > 0 ? "--gpus=1 nvidia-smi -L" : "hostname"}`)],
      facts([["Machine", c.access.node], ["Address", c.access.address], ["Host key", c.access.hostKey && h("code", null, c.access.hostKey)]]),
    ],
  }));
}

/** @param {Api["Summary"]} s */
export function actionsMenu({ name, unavailable }) {
  /** @param {string} label @param {string} action @param {(c: Cluster) => void} run */
  const item = (label, action, run) => ({ label, why: unavailable[action], run: () => after(label, () => get("cluster", path("clusters", name)), run) });
  return menu("Actions", () => [
    item("Update SSH keys", "update-keys", updateKeys),
    item("Update image", "update-image", updateImage),
    item("Scale", "scale", (c) => scale(c)),
    item("Convert to committed", "commit", commit),
    "-",
    { label: "Restart workers", why: unavailable["restart-workers"], run: () => restartWorkers(name) },
    { label: "Restart cluster", why: unavailable["restart-cluster"], run: () => restartCluster(name) },
    "-",
    { label: "Clone", why: unavailable.clone, run: () => go(path("clusters", name, "clone")) },
    {
      label: "Terminate", why: unavailable.terminate, danger: true,
      run: () => after("Terminate", () => get("jobs", path("clusters", name, "jobs"), { status: "running", limit: 200 }), (jobs) => terminate(name, jobs)),
    },
    ...(unavailable.delete ? [] : [{ label: "Delete", danger: true, run: () => remove(name) }]),
  ], { "aria-label": `Actions for ${name}` });
}
