import { edit } from "../actions/dialog.js";
import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plain } from "../lib/form.js";
import { dollars, none, size } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, button, card, muted, stacked, table, when } from "../lib/ui.js";

/** @typedef {Api["VolumeInput"]["kind"]} Kind */

/** @type {Record<string, string>} */
const kinds = { filestore: "Filestore", nfs: "NFS export", lustre: "Managed Lustre", bucket: "Bucket", "hyperdisk-ml": "Hyperdisk ML", scratch: "Local SSD", disk: "The head's state disk" };

export const tiers = ["ZONAL", "REGIONAL", "BASIC_HDD", "BASIC_SSD", "HIGH_SCALE_SSD", "ENTERPRISE"];

/** @type {{category: string, title: string, noun: string, kinds: Kind[], none: string}[]} */
const sections = [
  { category: "dataset", title: "Datasets", noun: "dataset", kinds: ["bucket", "hyperdisk-ml"], none: "No bucket or Hyperdisk ML is mounted." },
  { category: "shared", title: "Shared file systems", noun: "shared file system", kinds: ["filestore", "nfs"], none: "No Filestore or NFS export is mounted." },
  { category: "parallel", title: "Parallel file systems", noun: "parallel file system", kinds: ["lustre"], none: "No Lustre is mounted." },
  { category: "local", title: "Disks", noun: "scratch disk", kinds: ["scratch"], none: "There are none." },
];

/** @param {string} cluster @param {typeof sections[number]} section */
function attach(cluster, section) {
  /** @param {Record<string, string>} v */
  const shape = (v) => {
    const either = v.kind === "filestore" || v.kind === "lustre";
    return { either, made: either && v.origin !== "existing", existing: either ? v.origin === "existing" : section.category === "dataset" };
  };
  edit({
    name: "attach-volume", cluster, title: `Attach a ${section.noun} to ${cluster}`, values: { kind: section.kinds[0], readOnly: section.category === "dataset" ? "on" : "" },
    fields: (v) => [
      { name: "name", label: "Name", example: "data" },
      section.kinds.length > 1 && { name: "kind", label: "Kind", options: section.kinds.map((kind) => [kind, kinds[kind]]) },
      shape(v).either && { name: "origin", label: "Source", options: [["new", "Make a new one"], ["existing", "Mount one that exists"]] },
      shape(v).existing && { name: "existing", label: v.kind === "bucket" ? "Bucket" : "Its name in the cloud", hint: "muster mounts it, and never changes or deletes it." },
      v.kind === "bucket" && {
        name: "account", label: "Service account", optional: true, example: "NAME@PROJECT.iam.gserviceaccount.com",
        hint: "It is needed unless gcp.nodeServiceAccount is set already. The machines read the bucket as this. Giving one replaces each machine once its jobs have ended.",
      },
      v.kind === "nfs" && { name: "source", label: "Export", example: "10.1.0.2:/home" },
      shape(v).made && (v.kind === "lustre" ? { name: "throughput", label: "MB/s for each TiB", options: plain(["500", "125", "250", "1000"]) } : { name: "tier", label: "Tier", options: plain(tiers) }),
      shape(v).made && { name: "sizeGiB", label: "Size in GiB", type: "number", example: v.kind === "lustre" ? "18000" : "1024" },
      { name: "mountPath", label: "Mount path", example: `/${v.name || "data"}` },
      v.kind !== "scratch" && v.kind !== "hyperdisk-ml" && { name: "readOnly", label: "Mount it read-only", type: "tick" },
    ],
    body: (v) => ({
      name: v.name.trim(), kind: /** @type {Kind} */ (v.kind), mountPath: v.mountPath.trim(), account: v.kind === "bucket" ? v.account.trim() : undefined,
      existing: shape(v).existing ? v.existing.trim().replace(/^gs:\/\/|\/$/g, "") : undefined, source: v.kind === "nfs" ? v.source.trim() : undefined,
      ...(shape(v).made ? { sizeGiB: Number(v.sizeGiB), ...(v.kind === "lustre" ? { throughput: Number(v.throughput) } : { tier: v.tier }) } : {}),
      readOnly: v.kind === "hyperdisk-ml" || Boolean(v.readOnly) === (v.kind === "bucket") ? undefined : Boolean(v.readOnly),
    }),
  });
}

/** @param {Api["Summary"]} s @param {string} label @param {Api["Volume"][]} volumes @param {boolean} home Whether the head's disk provides /home. */
const volumeTable = (s, label, volumes, home) => table(label, [
  { head: "Volume", cell: (v) => stacked(h("strong", null, v.name), v.config?.existing || v.config?.source || (v.config && v.cloud?.name)) },
  { head: "State", cell: (v) => badge(v.state, v.state === "described" ? "Not made" : undefined) },
  { head: "Kind", cell: (v) => stacked(kinds[v.config?.kind ?? v.cloud?.kind ?? ""], v.config?.tier || v.cloud?.type), kind: "extra" },
  { head: "Mounted at", cell: (v) => (v.config ? [h("code", null, v.config.mountPath), v.config.readOnly && muted(" read-only")] : home && v.cloud?.kind === "disk" && v.state === "attached" ? h("code", null, "/home") : none) },
  { head: "Size", cell: (v) => (v.cloud?.sizeGiB || v.config?.sizeGiB ? size(v.cloud?.sizeGiB || v.config?.sizeGiB || 0) : none), kind: "number" },
  { head: "Per month", cell: (v) => (v.cloud?.monthly === undefined ? none : dollars(v.cloud.monthly)), kind: "number extra" },
  { head: "Protected", cell: (v) => (v.cloud ? (v.cloud.protected ? "Yes" : "No") : none), kind: "extra" },
  {
    head: "Detach", kind: "end",
    cell: ({ name, config }) => config && button("Detach", () => edit({ name: "detach-volume", cluster: s.name, title: `Detach ${name}`, body: () => ({ name }) }), { why: s.unavailable["detach-volume"], name: `Detach ${name}` }),
  },
], volumes, (v) => v.name);

/** @param {Api["ClusterPage"]} c */
export const volumesTab = ({ summary: s }) => when(use("volumes", path("clusters", s.name, "volumes")), ({ volumes }) => sections.map((section) => {
  const own = volumes.filter((v) => v.category === section.category);
  return card(section.title, button([icon("plus"), "Attach"], () => attach(s.name, section), { why: s.unavailable["attach-volume"], name: `Attach a ${section.noun}` }),
    own.length > 0 ? volumeTable(s, `List of ${section.title.toLowerCase()}`, own, !volumes.some((v) => v.config?.mountPath === "/home")) : h("p.none", null, section.none));
}));
