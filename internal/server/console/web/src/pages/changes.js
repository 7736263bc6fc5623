import { path, use } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital, sentence, time } from "../lib/format.js";
import { plan } from "../lib/plan.js";
import { offset } from "../lib/route.js";
import { badge, card, muted, notice, pager, staleness, table, updated, when } from "../lib/ui.js";
import { commitId, pullList } from "./fleet.js";

const limit = 25;

/** @param {Api["Event"][]} events @param {Record<string, string>} [subjects] */
export const eventTable = (events, subjects) => table("Events", [
  { head: "When", cell: (e) => time(e.time) },
  { head: "Event", cell: (e) => badge(e.event) },
  {
    head: "What", kind: "wrap",
    cell: (e) => [
      e.lines.slice(0, 6).map((line) => h("div", null, capital(line))), e.lines.length > 6 && muted(`and ${e.lines.length - 6} more`),
      e.lines.length === 0 && e.commit ? h("div", null, subjects?.[e.commit], e.author ? h(".sub", null, e.author) : null) : null,
      e.findings?.map((f) => h(".sub", null, `${f.rule}: ${f.message}`)),
    ],
  },
  { head: "By", cell: (e) => e.actor },
  Boolean(subjects) && { head: "Commit", cell: (e) => commitId(e.commit ? { id: e.commit, subject: subjects?.[e.commit] } : undefined), kind: "extra" },
], events, (e) => e.time + e.event);

/** @param {Api["ClusterPage"]} c */
export function changesTab({ summary: s }) {
  const read = use("changes", path("clusters", s.name, "changes"));
  return when(read, (c) => {
    const refused = c.plan.findings.some((f) => f.severity === "deny");
    return [
      card("Current plan", [muted(["Toward ", commitId(c.commit)]), s.loopState ? badge(s.loopState) : null], h(".padded.stack", null,
        s.loopReason && !["progressing", "refused"].includes(s.loopState ?? "") ? notice("warn", sentence(s.loopReason)) : null,
        c.behind ? notice("warn", sentence(c.behind)) : null,
        plan(c.plan, !refused && !c.behind && notice("good", "Nothing to do", "The cluster is as the branch describes it.")))),
      c.pulls.length > 0 && card("Open pull requests", null, pullList(c.pulls)),
      card("History", updated(read, c.history),
        c.history.error ? staleness(read, c.history, "The history") : null,
        c.events.length > 0 ? eventTable(c.events.slice(offset(), offset() + limit), c.subjects) : !c.history.error && h("p.none", null, c.history.pending ? "Loading…" : "Nothing has happened yet."),
        pager(offset(), limit, c.events.length, "recent events")),
    ];
  });
}
