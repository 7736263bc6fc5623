import { path, use } from "../lib/api.js";
import { control, h } from "../lib/dom.js";
import { plain } from "../lib/form.js";
import { sentence } from "../lib/format.js";
import { choice, param, set, state } from "../lib/route.js";
import { empty, muted, select, staleness, updated, when } from "../lib/ui.js";

const lengths = ["50", "200", "1000", "5000"];

/** @param {Api["LogPage"]} page */
function lines(page) {
  // The view follows the end of the log until someone scrolls up.
  const view = state("log", () => ({ following: true }));
  /** @param {Event} event */
  const onscroll = (event) => void (view.following = control(event).scrollHeight - control(event).scrollTop - control(event).clientHeight < 24);
  queueMicrotask(() => view.following && document.querySelector("pre.log")?.scrollTo({ top: 1e9 }));
  return h("pre.log", { tabindex: 0, role: "region", "aria-label": `The ${page.log} log of ${page.node}`, onscroll },
    page.lines.map((line) => h("span", { class: /\b(error|fatal)\b/i.test(line) && "alarming" }, `${line}\n`)));
}

/** @param {Api["ClusterPage"]} c */
export function logsTab({ summary: s, kubernetes }) {
  const [node, length, auto] = [param("node"), choice("lines", lengths, "200"), param("auto") !== "off"];
  const typed = state("typed", () => ({ text: node }));
  const names = use("nodes", path("clusters", s.name, "nodes"), { q: typed.text === node ? "" : typed.text, limit: 100 }, { every: 60_000 }).data;
  const read = use("log", path("clusters", s.name, "log"), { node, log: param("log"), lines: Number(length) }, { every: auto ? 3000 : Infinity });
  /** @param {Event} event */
  const onchange = (event) => set({ node: (typed.text = control(event).value.trim()), log: "" });
  const others = names?.nodes.filter((n) => n.role !== "head" && !n.queued).map((n) => n.name) ?? [];
  const head = kubernetes ? "Head" : "Controller";
  return h("section.card", { "aria-label": "Logs" },
    h(".toolbar", null,
      s.workers <= 98 ? h("select", { "aria-label": "Machine", value: others.includes(node) ? node : "", onchange }, h("option", { value: "" }, head), others.map((name) => h("option", { value: name }, name)))
        : h("span", null, h("input.search", { "aria-label": "Machine", placeholder: `${head}, or a node`, list: "machines", value: typed.text, onchange, oninput: (/** @type {Event} */ e) => (typed.text = control(e).value, set({})) }),
          h("datalist", { id: "machines" }, others.map((value) => h("option", { value })))),
      read.data && select("Log", "log", param("log") || read.data.log, plain(read.data.logs)),
      select("Lines", "lines", length, lengths.map((n) => [n, `Last ${n} lines`])),
      h("label.inline", null, h("input", { type: "checkbox", checked: auto, onchange: () => set({ auto: auto ? "off" : "" }) }), "Auto-refresh"),
      h(".tools", null, !read.other && updated(read, read.data?.freshness))),
    when(read.other ? { ...read, data: undefined } : read, (page) => page.freshness.asOf ? [
      staleness(read, page.freshness, "The log"),
      page.lines.length > 0 ? lines(page) : empty("This log is empty"),
      page.cut && h("footer", null, muted("The lines are long, so only the last of them are shown.")),
    ] : empty("The log cannot be read", sentence(page.freshness.error ?? "the head has not answered yet"))));
}
