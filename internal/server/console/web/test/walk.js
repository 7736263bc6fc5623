// TestConsole: every page and every action, on a cluster with real Slurm and Prometheus.

import assert from "node:assert/strict";
import { button, charted, choose, fill, inspect, outside, row, run, scene, shows, until, visitor } from "./browser.js";

const hostile = `<img src=x onerror="window.ran=1">`;

async function signIn(login, next = "/") {
  const page = await visitor();
  await page.goto(next);
  if (login === "admin1") await inspect(page, "sign-in");
  // The provider's own styles and scripts are of no interest.
  await page.route(`${scene.forge}/assets/**`, (route) => route.abort());
  await page.getByRole("link", { name: "Sign in" }).click();
  await page.locator("#user_name").fill(login);
  await page.locator("#password").fill(scene.passwords[login]);
  await page.locator("#password").press("Enter");
  await page.locator("#authorize-app").click();
  await page.waitForURL(scene.url + next);
  await page.unrouteAll();
  return page;
}

/** @type {import("playwright-core").Page} */
let page;
const dialog = () => page.getByRole("dialog");
const tab = (name) => page.getByRole("navigation", { name: "Cluster" }).getByRole("link", { name: new RegExp(`^${name}( \\d+)?$`) }).click();
const action = (item) => choose(page, "Actions for lab", item);
const slurm = (command, user = "ada") => outside("ssh", user, command);
const nodeState = (node) => slurm(`sinfo -h -n ${node} -o '%T %E'`);
const read = async (route) => (await page.request.get(`/api/v1${route}`)).json();

/** Fills an edit in, checks its preview, and opens its pull request. */
async function propose(values, expected, { shot = "", typed = "" } = {}) {
  if (values) {
    await fill(dialog(), values);
    await button(dialog(), "Preview").click();
  }
  await shows(dialog(), "The edit", ...expected);
  const open = dialog().getByRole("button", { name: /^Open pull request/ });
  if (typed) {
    await fill(dialog(), { [`Type ${typed} to confirm`]: "other" });
    assert.ok(await open.isDisabled());
    await fill(dialog(), { [`Type ${typed} to confirm`]: typed });
  }
  if (shot) await inspect(page, shot);
  await open.click();
  const number = (await dialog().getByRole("link", { name: /^Review pull request/ }).innerText()).match(/\d+/)[0];
  await button(dialog(), "Done").click();
  return number;
}

const merged = async (...args) => outside("merge", await propose(args[0], args[1], args[2]));
const closed = async (...args) => outside("close", await propose(args[0], args[1], args[2]));

/** Checks what a request would hit, and files it. */
async function file(verb, values, ...expected) {
  await fill(dialog(), values);
  await shows(dialog(), ...expected);
  await button(dialog(), verb).click();
  await shows(dialog(), /The request is filed|It is done/);
  await button(dialog(), "Done").click();
}

const select = (node) => page.getByLabel(`Select ${node}`).check();
const bulk = (name) => button(page.getByRole("group", { name: "Selected nodes" }), name).click();

/** Checks that a restart boots a worker again, and the login node only if it should. */
async function restarts(login, restart) {
  const boots = async () => (await slurm("id=/proc/sys/kernel/random/boot_id; cat $id; srun -I100 -w lab-gpu-002 cat $id")).split("\n");
  const served = async () => (await read("/clusters/lab/changes")).events.filter((e) => e.event === "served" && /^restart/.test(e.lines[0])).length;
  const [before, earlier] = [await boots(), await served()];
  await restart();
  await until("the restart is over", async () => (await served()) > earlier && (await read("/clusters/lab")).summary.phase === "Running");
  assert.deepEqual((await boots()).map((id, i) => id !== before[i]), [login, true]);
}

const jobs = {};

await run({
  async "an admin signs in, and sees the fleet"() {
    jobs.done = await slurm("sbatch --parsable -J tokenize -W --wrap true");
    jobs.failed = (await slurm("sbatch --parsable -J sweep -W --wrap 'exit 3'; true")).trim();
    jobs.train = await slurm("sbatch --parsable -J pretrain -N2 --gpus-per-node=1 --no-requeue -t 600 --wrap 'srun sleep 3000'");
    jobs.bobs = await slurm(`sbatch --parsable -J '${hostile}' --gpus=1 --no-requeue --wrap 'sleep 3000'`, "bob");
    jobs.held = await slurm("sbatch --parsable -J evaluate --hold --wrap true");
    page = await signIn("admin1");
    await shows(row(page, "lab"), "Running", "3 / 4", "$");
    await shows(page, "admin1@example.com", `Start ${hostile}`);
    await inspect(page, "fleet");
  },

  async "each tab shows the cluster"() {
    await page.getByRole("link", { name: "lab", exact: true }).click();
    await shows(page, "Node health", "gpu-002", "Mixed", "1 pending");
    await shows(row(page, "main"), "2 / 2");
    await inspect(page, "overview");
    await button(page, "Refresh").click();
    await button(page, "Connect").click();
    await shows(dialog(), "muster ssh lab --user", "SHA256:");
    await inspect(page, "connect");
    await button(dialog(), "Done").click();
    await tab("Details");
    await shows(page, "test <test@example.com>", "2 × L4", "24 vCPUs", "96 GiB", "On demand", "laptop", "test/lab");
    await inspect(page, "details");
    await tab("Nodes");
    await shows(row(page, "lab-gpu-001"), "Healthy", "°C", /\d W/, "Worker");
    await inspect(page, "nodes");
    await tab("Node pools");
    await shows(row(page, "gpu"), "2 / 2", "°C");
    await inspect(page, "pools");
    await tab("Jobs");
    for (const counter of ["Running 2", "Pending 1", "Completed 1", "Failed 1", "Unknown 0"]) await button(page, counter).waitFor();
    await shows(row(page, "bob"), hostile);
    await inspect(page, "jobs");
    await page.getByLabel("Search jobs").pressSequentially("sweep");
    await row(page, "pretrain").waitFor({ state: "detached" });
    await shows(row(page, "sweep"), "Exit code 3");
    await tab("Monitoring");
    for (const window of ["1d", "6h", "1h", "15m", "5m"]) await button(page, window).click();
    for (const title of ["GPU usage", "CPU"]) await charted(page, title);
    await shows(page, "lab-gpu-002");
    await inspect(page, "monitoring");
    await tab("Logs");
    await shows(page, `JobId=${jobs.train}`);
    await inspect(page, "logs");
    jobs.array = await slurm("sbatch --parsable --hold --array 1-5 -J later --wrap true");
    await shows(page, `JobId=${jobs.array}`);
    await page.getByLabel("Machine").selectOption("lab-gpu-001");
    await page.getByLabel("Lines").selectOption("50");
    await shows(page, "slurmd version");
    await page.getByLabel("Log", { exact: true }).selectOption("lifecycle");
    await shows(page, hostile);
  },

  async "a workload leads to its node"() {
    await page.goto(`/clusters/lab/jobs/${jobs.train}`);
    await shows(page, "pretrain", "viewer1@example.com", "test/lab", "2 GPUs", "Queue time", "Running time", "on lab-gpu-002", /^GPU-/, /^Updated (just|\d)/);
    for (const window of ["7 days", "24 hours", "1 hour"]) await button(page, window).click();
    for (const title of ["GPU memory", "Junction temperature", "Power"]) await charted(page, title);
    assert.equal(await page.locator("muster-chart").count(), 6);
    await inspect(page, "workload");
    await page.getByRole("link", { name: "View all metrics of lab-gpu-001" }).click();
    for (const title of ["GPU clock", "GPU usage", "Memory clock", "PCIe sent", "CPU", "Memory", "Network received"]) await charted(page, title);
    await shows(page, "It has no fault", "bootDisk.sizeGiB", "pretrain");
    await inspect(page, "node");
    await page.goto(`/clusters/lab/jobs/${jobs.held}`);
    await shows(page, "No metrics", "The job has not started yet");
    await inspect(page, "workload-pending");
  },

  async "each role is refused what it may not do"() {
    const admin = page;
    const post = async (route, data, headers) => (await page.request.post(`/api/v1${route}`, { data, headers })).status();
    const refused = async (...items) => {
      await button(page, "Actions for lab").click();
      assert.deepEqual(await page.getByRole("menuitem", { disabled: true }).allInnerTexts(), items);
      await page.keyboard.press("Escape");
      assert.ok(await button(page, "Create cluster").isDisabled());
      for (const route of ["/new", "/clusters/lab/clone"]) {
        await page.goto(route);
        await shows(page, "This needs the role admin");
      }
      for (const name of ["clone", "commit", "buy-commitment", "terminate", "delete"]) assert.equal(await post(`/clusters/lab/actions/${name}?confirm=lab`, {}), 403, name);
      assert.equal(await post("/actions/create", { name: "other" }), 403);
    };
    page = await signIn("stranger1", "/clusters/lab/jobs");
    await shows(page, "You have no role here");
    await inspect(page, "no-role");
    assert.equal((await page.request.get("/api/v1/clusters/lab")).status(), 403);
    await button(page, "Sign out").click();
    await page.getByRole("link", { name: "Sign in" }).waitFor();
    assert.equal((await page.request.get("/api/v1/fleet")).status(), 401);
    await page.close();

    page = await signIn("viewer1");
    await refused("Update SSH keys", "Update image", "Scale", "Convert to committed", "Restart workers", "Restart cluster", "Clone", "Terminate");
    for (const name of ["scale", "scale/preview", "drain", "restart-workers", "update-keys"]) assert.equal(await post(`/clusters/lab/actions/${name}`, {}), 403, name);
    for (const ids of [[jobs.bobs], [jobs.held, jobs.bobs]]) assert.equal(await post("/clusters/lab/actions/delete-jobs", { jobs: ids }), 403);
    await page.goto(`/clusters/lab/jobs/${jobs.bobs}`);
    assert.ok(await button(page, "Delete").isDisabled());
    await page.goto("/clusters/lab/jobs");
    await button(page, `Delete job ${jobs.array}_[1-5]`).click();
    await file("Delete job", {}, "The whole array");
    await page.goto(`/clusters/lab/jobs/${jobs.held}`);
    await button(page, "Delete").click();
    await file("Delete job", { Reason: hostile }, "evaluate");
    await shows(page.getByRole("heading", { level: 1 }), "Cancelled");
    assert.equal(await slurm(`squeue -h -j ${jobs.bobs} -o %T`), "RUNNING");
    await page.close();

    page = await signIn("operator1");
    await refused("Convert to committed", "Clone", "Terminate");
    assert.equal(await post("/clusters/lab/actions/restart-workers", {}, { Origin: scene.forge }), 403);
    await admin.goto("about:blank");
    jobs.admin = admin;
  },

  async "an operator scales by keyboard, and the merge adds the node"() {
    await page.goto("/");
    await button(page, "Actions for lab").waitFor();
    const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
    const tabTo = async (name) => {
      for (let presses = 0; (await focused()) !== name; presses++) {
        assert.ok(presses < 30, `${name} cannot be reached`);
        await page.keyboard.press("Tab");
      }
    };
    await tabTo("Actions for lab");
    for (const key of ["Enter", "ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    await dialog().waitFor();
    for (const key of ["Tab", "3", "Enter"]) await page.keyboard.press(key);
    await shows(dialog(), "Scale lab/gpu to 3", "lab-gpu-003", "Cost per hour");
    assert.equal((await read("/fleet")).pulls.length, 0, "a preview opened a pull request");
    await inspect(page, "scale");
    await tabTo("Open pull request");
    await page.keyboard.press("Enter");
    await shows(dialog(), "Pull request #1 is open");
    await page.keyboard.press("Escape");
    assert.equal(await focused(), "Actions for lab");
    await shows(page, "1 pull request", "Passes");
    const again = await (await page.request.post("/api/v1/clusters/lab/actions/scale", { data: { pool: "gpu", size: 3 } })).json();
    assert.deepEqual([again.edit.pullRequest.number, again.edit.pullRequest.existing], [1, true]);
    assert.equal((await page.request.post("/api/v1/clusters/lab/actions/scale?digest=0", { data: { pool: "gpu", size: 4 } })).status(), 409);
    assert.equal((await read("/clusters/lab")).summary.workers, 2);
    assert.match(await outside("merge", 1), /^operator1@example.com Scale lab\/gpu to 3/);
    await shows(row(page, "us-central1-a"), "3 / 3");
    assert.equal(await slurm("srun -I60 -w lab-gpu-003 hostname"), "lab-gpu-003");
  },

  async "an operator acts on nodes"() {
    await outside("muster", "check", "lab", "gpu-003");
    await outside("muster", "sandbox", "fault", "xid", "lab-gpu-002", "31", "--project", "acme-ml");
    await page.goto("/clusters/lab/nodes");
    await shows(row(page, "lab-gpu-003"), /^Passed/);
    await button(page, "XID errors 1").click();
    await row(page, "lab-gpu-001").waitFor({ state: "detached" });
    await shows(row(page, "lab-gpu-002"), "Xid 31");
    await button(page, "Failed 0").click();
    await shows(page, "No nodes match");
    await button(page, "All 5").click();
    await select("lab-gpu-001");
    await button(page, "Healthy 3").click();
    await page.locator('main[aria-busy="false"]').waitFor();
    await shows(page, "Select workers to act on them");
    await select("lab-gpu-003");
    await bulk("Cordon");
    await file("Cordon", { Reason: "bad cable" }, "It hits no running job");
    await shows(row(page, "lab-gpu-003"), "Drained", "bad cable");
    assert.match(await nodeState("lab-gpu-003"), /^drained .*bad cable/);
    await select("lab-gpu-001");
    await select("lab-gpu-002");
    await bulk("Drain");
    await shows(dialog(), "pretrain");
    await inspect(page, "drain");
    await file("Drain", {}, "Is waited for");
    await shows(row(page, "lab-gpu-001"), "Draining");
    await page.getByLabel("Select the workers on this page").check();
    await bulk("Uncordon");
    await file("Uncordon", {}, "Runs on");
    await shows(row(page, "lab-gpu-003"), "Idle");
    await select("lab-gpu-003");
    await bulk("Label");
    await merged({ "Labels to set": "rack=a7" }, ['rack: "a7"']);
    await until("Slurm has the label", async () => (await slurm("sinfo -h -n lab-gpu-003 -o %f")).includes("rack_a7"));
    await select("lab-gpu-003");
    await bulk("Delete");
    await merged(null, ["Delete 1 machine of pool gpu (lab-gpu-003)", "Gives back"]);
    await button(page, "Healthy 2").waitFor();
  },

  async "an operator edits pools, keys, images, volumes and the network"() {
    await tab("Node pools");
    await button(page, "Create pool").click();
    await closed({ "Pool name": "cpu", "Machine type": "n2-standard-8", Size: "2" }, ["pool-cpu.cue", "lab-cpu-[001-002]"]);
    await button(page, "Add existing instances").click();
    await closed({ Instances: "missing" }, ["has no instance missing"]);
    await action("Update image");
    await closed({ Image: "acme-ml/next" }, ["Replace 2 machines", "It touches 2 running jobs"], { shot: "image" });
    await action("Update SSH keys");
    await fill(dialog(), { "Public key": "-----BEGIN OPENSSH PRIVATE KEY-----" });
    await button(dialog(), "Preview").click();
    await shows(dialog(), "it was not sent");
    await merged({ User: "bob", Label: "desk", "Public key": scene.spareKey }, ["Add a key for bob"]);
    await tab("Volumes");
    await button(page, "Attach a shared file system").click();
    await merged({ Name: "data", Tier: "BASIC_HDD", "Size in GiB": "1024", "Mount path": "/data" }, ["Create volume lab-data"]);
    await shows(row(page, "/data"), "Attached", "1 TiB");
    assert.equal(await slurm("mountpoint /data"), "/data is a mountpoint");
    assert.equal(await slurm("whoami", "bob's desk"), "bob");
    await inspect(page, "volumes");
    await button(page, "Detach data").click();
    await merged(null, ["is kept with its files"]);
    await tab("Network and security");
    await button(page, "Add rule").click();
    await fill(dialog(), { Name: "board", From: "192.0.2.0/24", Allow: "6006" });
    await button(dialog(), "Preview").click();
    await shows(dialog(), "This edit is refused", "names no protocol");
    await inspect(page, "refused");
    await button(dialog(), "Back").click();
    await merged({ Allow: "tcp:6006" }, ["Create firewall"]);
    await button(page, "Edit the reserved IP").click();
    await merged({ "External address": "reserve" }, ["Create address"]);
    await button(page, "Add range").click();
    await closed({ Name: "vpn", Range: "10.20.0.0/16" }, ['vpn: "10.20.0.0/16"']);
    await shows(page, "tcp:6006", /^\d+\.\d+\.\d+\.\d+$/);
    await inspect(page, "network");
    await button(page, "Edit rule board").click();
    await closed({ Allow: "tcp:6006, icmp" }, ["Update firewall"]);
    await button(page, "Remove rule board").click();
    await closed(null, ["Delete firewall"]);
    await button(page, "Remove range office").click();
    await closed(null, ["Stop office reaching lab"]);
    await button(page, "Edit the VPC").click();
    await closed({ Range: "10.9.0.0/16" }, ["Refused by", "Open pull request anyway"]);
    await tab("Volumes");
    await shows(row(page, "lab-data"), "Detaching");
    assert.equal(await slurm(`squeue -h -j ${jobs.train} -o %T`), "RUNNING");
  },

  async "an admin creates, clones and commits"() {
    await page.close();
    page = jobs.admin;
    await page.goto("/");
    await button(page, "Create cluster").click();
    await fill(page, { Name: "fresh", "Machine type": "g2-standard-8", "Filestore for /home": "BASIC_HDD" });
    await inspect(page, "create");
    await button(page, "Preview").click();
    await closed(null, ["clusters/fresh/cluster.cue", "Create volume fresh-home", "fresh-gpu-001"]);
    await page.goto("/");
    await action("Clone");
    assert.deepEqual(await Promise.all(["Name", "Machine type", "Size"].map((label) => page.getByLabel(label, { exact: true }).inputValue())), ["lab-2", "g2-standard-24", "2"]);
    await inspect(page, "clone");
    await fill(page, { Size: "1" });
    await button(page, "Preview").click();
    await closed(null, ["Clone lab as lab-2", "Create 1 machine of pool gpu (lab-2-gpu-001)", "joins the network lab-net"]);
    assert.equal((await read("/fleet")).clusters.length, 1);
    await page.goto("/clusters/lab/details");
    await action("Convert to committed");
    await merged({ Term: "1y" }, ["Total, used or not", "$17,520"]);
    await button(page, "Buy").click();
    await fill(dialog(), { "Type the total to buy it": "17" });
    await button(dialog(), "Buy").click();
    await shows(dialog(), "That is not the total");
    await fill(dialog(), { "Type the total to buy it": "$17,520" });
    await button(dialog(), "Buy").click();
    await shows(dialog(), "The commitment is bought");
    await button(dialog(), "Done").click();
  },

  async "an admin restarts, terminates and deletes"() {
    await restarts(false, async () => {
      await button(page, "Restart all workers").click();
      // The count may still include the job that has just read a worker's boot ID.
      await shows(dialog(), /It hits [23] jobs/, "pretrain", hostile, "Is ended");
      // Enter in the reason files nothing.
      await dialog().getByLabel("Reason").press("Enter");
      // A job that starts while the question stands is not ended unseen.
      const late = await slurm("sbatch --parsable -J latecomer --no-requeue --wrap 'sleep 3000'");
      await until("the late job runs", async () => (await read("/clusters/lab/jobs?status=running")).jobs.some((job) => job.id === late));
      await button(dialog(), "Restart all workers").click();
      await file("Restart all workers", {}, "a job that was not shown", "latecomer");
    });
    await restarts(true, async () => {
      await button(page, "Restart cluster").click();
      await file("Restart cluster", {}, "The controller is away");
    });
    await tab("Volumes");
    await shows(row(page, "lab-data"), "Kept");
    await tab("Changes");
    await shows(page, "Nothing to do", "Restart", "admin1@example.com");
    await inspect(page, "changes");
    const { events } = await read("/clusters/lab/changes?wait=true");
    for (const [actor, text] of [["viewer1", hostile], ["operator1", "bad cable"], ["operator1", "Scale lab/gpu to 3"], ["admin1", "buy commitment"], ["admin1", "restart"]]) {
      assert.ok(events.some((e) => e.actor === `${actor}@example.com` && e.lines.join().includes(text)), `the history lacks ${text} by ${actor}`);
    }
    const last = await slurm("sbatch --parsable -J straggler --wrap 'sleep 3000'");
    await until("the last job runs", async () => (await read("/clusters/lab/jobs?status=running")).jobs.some((job) => job.id === last));
    await button(page, "Actions for lab").click();
    assert.equal(await page.getByRole("menuitem", { name: "Delete" }).count(), 0);
    await inspect(page, "menu");
    await page.getByRole("menuitem", { name: "Terminate" }).click();
    await shows(dialog(), "cannot be undone", "straggler", "to be waited for");
    await inspect(page, "terminate");
    await merged({}, ['state: "terminated"'], { typed: "lab", shot: "terminate-plan" });
    await shows(page, "Terminating", new RegExp(`job ${last}`));
    await inspect(page, "changes-waiting");
    await tab("Jobs");
    await button(page, `Delete job ${last}`).click();
    await file("Delete job", {}, "straggler");
    await shows(page.getByRole("heading", { level: 1 }), "Terminated");
    await action("Delete");
    await merged({}, ["is removed"], { typed: "lab" });
    await shows(page, "The fleet has no cluster lab");
    assert.equal(await page.evaluate(() => window["ran"]), undefined);
  },
});
