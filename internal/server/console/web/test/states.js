// TestConsoleStates: the pages with a token and no forge, when the fleet is empty, large or failing.

import assert from "node:assert/strict";
import { button, charted, choose, fill, inspect, outside, row, run, scene, shows, visitor } from "./browser.js";

const page = await visitor();
const dialog = () => page.getByRole("dialog");
const every = Boolean(process.env.CONSOLE_SHOTS);

/** Visits tabs of a cluster, each of which must show its text. */
async function tabs(cluster, state, texts) {
  for (const [tab, text] of Object.entries(texts)) {
    await page.goto(`/clusters/${cluster}/${tab}`);
    await shows(page, text);
    if (every || tab === "overview") await inspect(page, `${state}-${tab.replace("/", "-")}`);
  }
}

async function request(verb, text) {
  await shows(dialog(), text);
  await button(dialog(), verb).click();
  await shows(dialog(), /The request is filed|It is done/);
  await button(dialog(), "Done").click();
}

await run({
  async "the token lets someone in"() {
    await page.goto("/");
    await fill(page, { Token: "a guess" });
    await button(page, "Sign in").click();
    await shows(page, "That is not this console's token");
    await inspect(page, "token");
    await page.goto(scene.address);
    await shows(page, "No clusters yet");
    assert.equal(page.url(), `${scene.url}/`);
    await inspect(page, "empty-fleet");
  },

  async "with no forge, an edit is a branch"() {
    await page.goto("/new");
    await fill(page, { Name: "spare", Project: "acme-ml", Zone: "us-central1-a", "Machine type": "g2-standard-8", Size: "0" });
    await button(page, "Preview").click();
    await button(dialog(), "Push branch").click();
    await outside("git", ...(await dialog().locator(".command code").innerText()).split(" ").slice(1));
    await page.goto("/");
    await shows(row(page, "spare"), "Running");
    await tabs("spare", "empty", {
      overview: "No workers", details: "gives this cluster no users", nodes: "spare-head", pools: "0 / 0", jobs: "No jobs yet",
      monitoring: "No metrics", volumes: "No Lustre is mounted", network: "There are none", changes: "Nothing to do",
    });
    await page.goto("/clusters/spare/jobs/1");
    await shows(page, "no record of a job 1");
    await page.goto("/nowhere");
    await shows(page, "There is no such page");
  },

  async "a large cluster stays readable"() {
    await outside("grow");
    await page.goto("/clusters/atlas");
    await shows(page, "Faulty", "Drained");
    assert.equal(await page.locator(".map .cell").count(), scene.train + 40);
    await inspect(page, "large-overview");
    await page.locator(".map .cell.faulty").first().click();
    await shows(page, "Xid 79");
    await inspect(page, "faulty-node");
    await choose(page, "Actions for atlas-train-042", "Dismiss faults");
    await request("Dismiss faults", "nothing has mended");
    await shows(page, /Dismiss.* atlas-train-042/i);
    await page.goto("/clusters/atlas/nodes?pool=train");
    await button(page, "Next").click();
    await shows(page, `51–100 of ${scene.train} nodes`);
    await page.getByLabel("Select atlas-train-051").check();
    await button(page, "Select all that match").click();
    await shows(page, `${scene.train} nodes selected`, "°C");
    await inspect(page, "large-nodes");
    await page.goto("/clusters/atlas/nodes/atlas-eval-040");
    for (const verb of ["Restart", "Replace"]) {
      await choose(page, "Actions for atlas-eval-040", verb);
      await request(verb, "It hits no running job");
      await shows(row(page, "Served"), new RegExp(`${verb} atlas-eval-040`));
    }
    await page.goto("/clusters/atlas/jobs");
    await page.getByRole("link", { name: "pretrain-70b" }).click();
    await shows(page, `1–2 of ${scene.half} nodes`);
    await charted(page, "Power");
    if (every) await tabs("atlas", "large", { jobs: "pretrain-70b", monitoring: "lines are overlaid", pools: "°C", details: "Reserved" });
    await page.goto("/");
    await shows(row(page, "broken"), "Absent");
    await inspect(page, "large-fleet");
    await tabs("broken", "refused", { overview: "Refused by", changes: "Refused by", logs: "does not exist yet" });
  },

  async "a build with no charting library shows figures"() {
    await page.route("**/vendor/**", (route) => route.fulfill({ status: 404 }));
    await page.goto("/clusters/atlas/nodes/atlas-train-001");
    await shows(page, /Between \d+ W and \d+ W/, "Charts come with make build");
    if (every) await inspect(page, "no-library");
    await page.unrouteAll();
  },

  async "what cannot be read says so, and what is old says how old"() {
    await outside("silence");
    await tabs("atlas", "silent", { overview: "Nodes and jobs are unknown", nodes: "slurmctld does not answer", jobs: "pretrain-70b" });
    await shows(row(page, "pretrain-70b"), "Unknown");
    await outside("outage");
    await tabs("atlas", "failing", { overview: /The cluster as of \d.* ago/, monitoring: /No metrics|Metrics as of/, logs: /Error 403: Forbidden/, changes: "The cluster as of" });
    await page.goto("/");
    await shows(row(page, "atlas"), /As of \d.* ago/);
    await inspect(page, "failing-fleet");
    await outside("stop");
    await shows(page, /The fleet as of \d.* ago/, "muster serve does not answer");
  },
});
