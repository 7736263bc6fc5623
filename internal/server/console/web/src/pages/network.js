import { edit } from "../actions/dialog.js";
import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { items } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, card, empty, facts, muted, notice, table, when } from "../lib/ui.js";

/** @type {Record<string, string>} */
const targets = { login: "The login node", head: "The head", workers: "The workers", all: "Every machine" };

/** @param {string} text */
const code = (text) => h("code", null, text);

/** @param {Api["Summary"]} s @param {Api["ConfigGCP"]} gcp */
function vpc(s, gcp) {
  const change = () => edit({
    name: "set-network", cluster: s.name, title: `Edit the VPC of ${s.name}`, values: { network: gcp.network, subnet: gcp.subnet, cidr: gcp.cidr },
    intro: () => s.phase !== "Absent" && notice("warn", "A cluster that exists cannot move to another network", "The plan will refuse that. Create a new cluster there instead."),
    fields: (v) => [
      { name: "network", label: "Existing VPC", optional: true, hint: "With none, the cluster makes its own." },
      { name: "subnet", label: "Existing subnet", optional: true },
      !v.subnet && { name: "cidr", label: "Range", example: "10.0.0.0/16" },
    ],
    body: (v) => ({ network: v.network.trim(), subnet: v.subnet.trim(), cidr: v.cidr.trim() }),
  });
  return card("VPC", button("Edit", change, { why: s.unavailable["set-network"], name: "Edit the VPC" }), facts([
    ["Network", [code(gcp.network || `${s.name}-net`), muted(gcp.network ? " existing" : " the cluster's own")]],
    gcp.subnet ? ["Subnet", code(gcp.subnet)] : ["Range", code(gcp.cidr)],
    ["GPU fabric range", code(gcp.fabricCidr)],
    gcp.hostProject && ["Shared VPC host", gcp.hostProject],
    ["Project and zone", `${gcp.project}, ${gcp.zone}`],
  ]));
}

/** @param {Api["Summary"]} s @param {Api["NetworkPage"]} n */
function address(s, { externalIP: ip, externalAddress }) {
  const change = () => edit({
    name: "set-address", cluster: s.name, title: `Edit the reserved IP of ${s.name}`, values: { how: !ip ? "none" : ip.name ? "existing" : "reserve", name: ip?.name ?? "" },
    fields: (v) => [
      { name: "how", label: "External address", options: [["none", "None"], ["reserve", "Reserve one"], ["existing", "Use an existing one"]], hint: "It is the login node's. Only the ranges and rules below reach it." },
      v.how === "existing" && { name: "name", label: "Its name" },
    ],
    body: (v) => ({ external: v.how !== "none", name: v.how === "existing" ? v.name.trim() : undefined }),
  });
  return card("Reserved IP", button("Edit", change, { why: s.unavailable["set-address"], name: "Edit the reserved IP" }), ip ? facts([
    ["Address", externalAddress ? code(externalAddress) : "Not in place"], ["Reserved by", ip.name ? ["You, as ", code(ip.name)] : "muster"], ["Attached to", "The login node"],
  ]) : h("p.none", null, "There is none. No machine has an external address, and muster ssh goes through Identity-Aware Proxy."));
}

/** @param {Api["Summary"]} s @param {Api["NetworkPage"]["rules"]} rules */
function firewall({ name: cluster, unavailable }, rules) {
  /** @param {string} [name] */
  const change = (name) => edit({
    name: "set-firewall-rule", cluster, title: name ? `Edit firewall rule ${name}` : "Add a firewall rule",
    values: name ? { name, from: rules[name].from.join(", "), allow: rules[name].allow.join(", "), to: rules[name].to } : {},
    fields: () => [
      { name: "name", label: "Name", fixed: Boolean(name), example: "notebooks" },
      { name: "from", label: "From", example: "10.20.0.0/16, 192.0.2.7", hint: "IPv4 ranges or addresses." },
      { name: "allow", label: "Allow", example: "tcp:8888, udp:6000-6100, icmp" },
      { name: "to", label: "To", options: Object.entries(targets) },
    ],
    body: (v) => ({ name: v.name.trim(), from: items(v.from), allow: items(v.allow), to: /** @type {Api["RuleInput"]["to"]} */ (v.to) }),
  });
  /** @param {string} name */
  const buttons = (name) => {
    const why = unavailable["set-firewall-rule"] ?? (name.includes(".") && "this rule is in a group that the fleet shares");
    const remove = () => edit({ name: "remove-firewall-rule", cluster, title: `Remove firewall rule ${name}`, body: () => ({ name }) });
    return [button("Edit", () => change(name), { why, name: `Edit rule ${name}` }), " ", button("Remove", remove, { why, kind: "danger", name: `Remove rule ${name}` })];
  };
  const names = Object.keys(rules).sort();
  return card("Firewall rules", button([icon("plus"), "Add rule"], () => change(), { why: unavailable["set-firewall-rule"] }),
    names.length === 0 ? h("p.none", null, "There are none. The machines reach each other, and nothing else reaches them but SSH.") : table("Rules", [
      { head: "Rule", cell: (name) => h("strong", null, name) },
      { head: "From", cell: (name) => code(rules[name].from.join(", ")), kind: "wrap" },
      { head: "Allow", cell: (name) => code(rules[name].allow.join(", ")), kind: "wrap" },
      { head: "To", cell: (name) => targets[rules[name].to] },
      { head: "Change", cell: buttons, kind: "end" },
    ], names, (name) => name));
}

/** @param {Api["Summary"]} s @param {Record<string, string>} ranges */
function ssh({ name: cluster, unavailable }, ranges) {
  const why = unavailable["set-ssh-source"];
  const add = () => edit({
    name: "set-ssh-source", cluster, title: "Let a range in by SSH", body: (v) => ({ name: v.name.trim(), range: v.range.trim() }),
    fields: () => [{ name: "name", label: "Name", example: "office" }, { name: "range", label: "Range", example: "192.0.2.0/24" }],
  });
  /** @param {string} name */
  const remove = (name) => edit({ name: "remove-ssh-source", cluster, title: `Stop ${name} reaching SSH`, body: () => ({ name }) });
  const names = Object.keys(ranges).sort();
  return card("SSH access", button([icon("plus"), "Add range"], add, { why }),
    names.length === 0 ? h("p.none", null, "Only the cluster's own network and Identity-Aware Proxy reach SSH.") : table("Ranges that reach SSH", [
      { head: "Name", cell: (name) => h("strong", null, name) },
      { head: "Range", cell: (name) => code(ranges[name]) },
      { head: "Remove", cell: (name) => button("Remove", () => remove(name), { why, kind: "danger", name: `Remove range ${name}` }), kind: "end" },
    ], names, (name) => name));
}

/** @param {Api["ClusterPage"]} c */
export const networkTab = ({ summary: s }) => when(use("network", path("clusters", s.name, "network")), (n) => n.gcp
  ? [h(".columns", null, vpc(s, n.gcp), address(s, n)), firewall(s, n.rules), ssh(s, n.sshFrom)]
  : h(".card", null, s.provider ? empty("The network is not muster's", "This cluster is on existing hosts, whose addresses and firewall are yours to set.") : empty("The cluster's config cannot be read")));
