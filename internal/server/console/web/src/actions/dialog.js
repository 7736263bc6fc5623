// Every action is shown before it is taken: an edit with its diff and its plan, and a
// request with the jobs that it would hit.

import { act, asProblem, reload } from "../lib/api.js";
import { draw, h } from "../lib/dom.js";
import { fields } from "../lib/form.js";
import { count, sentence } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { diff, jobs, plan, quote } from "../lib/plan.js";
import { button, command, findings, notice, outLink } from "../lib/ui.js";

/** @typedef {import("../lib/form.js").Values} Values */
/** @typedef {import("../lib/form.js").Field} Field */
/** @typedef {{body: Child, buttons?: Child, submit?: () => Promise<void> | void, grave?: boolean}} View Only its button submits a grave one. */

let hasForge = true;

/** @param {boolean} forge */
export const setForge = (forge) => void (hasForge = forge);

/** Opens a dialog, and draws it again whenever its work moves on. @param {string} title @param {() => View} view */
export function dialog(title, view) {
  const element = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-labelledby": "dialog-title" }));
  /** @type {import("../lib/api.js").Problem | undefined} */
  let problem;
  let busy = "";
  const close = () => element.close();
  function redraw() {
    const { body, buttons, submit, grave } = view();
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => void (grave && event.key === "Enter" && event.target instanceof HTMLInputElement && event.preventDefault());
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      if (!busy) void submit?.();
    };
    draw(element, h("form", { onsubmit, onkeydown, "aria-busy": Boolean(busy) },
      h("header", null, h("h2", { id: "dialog-title" }, title), button(icon("close"), close, { kind: "quiet", name: "Close" })),
      h(".content", { tabindex: 0, role: "group", "aria-labelledby": "dialog-title" }, h(".stack", null, body)),
      h(".trouble", { role: "alert" }, problem && notice("bad", sentence(problem.message), ...problem.details)),
      h("footer", null, h("span.progress", { role: "status" }, busy), buttons ?? button("Done", close))));
  }
  // Focus goes to a field or to the text, and never to the button that goes ahead.
  const focus = () => /** @type {HTMLElement | null} */ (element.querySelector(".field :is(input, select, textarea)") ?? element.querySelector(".content"))?.focus({ preventScroll: true });
  /** @param {string} doing @param {() => Promise<void>} job @param {boolean} [moveOn] Whether it leads to another view. */
  async function work(doing, job, moveOn = true) {
    [busy, problem] = [doing, undefined];
    redraw();
    await job().catch((error) => void (problem = asProblem(error)));
    busy = "";
    redraw();
    if (moveOn && !problem) {
      element.querySelector(".content")?.scrollTo(0, 0);
      focus();
    }
  }
  element.onclose = () => element.remove();
  document.getElementById("overlays")?.append(element);
  queueMicrotask(() => {
    redraw();
    element.showModal();
    focus();
  });
  return { redraw, work, close, cancel: () => button("Cancel", close), busy: () => Boolean(busy) };
}

/** @param {string} label @param {{danger?: boolean, ready?: boolean}} options */
export const goAhead = (label, { danger, ready = true }) => h("button.button", { type: "submit", class: danger ? "destroy" : "primary", disabled: !ready }, label);

/**
 * @template {Operation} O
 * @typedef {object} Action
 * @property {O} name
 * @property {string} cluster
 * @property {string} title
 * @property {(values: Values) => Child} [intro]
 * @property {(values: Values) => (Field | false)[]} [fields]
 * @property {Values} [values]
 * @property {(values: Values) => Sent<O>} body
 * @property {boolean} [danger]
 * @property {() => void} [done]
 */

/** The editor's advice names the commands' flags, which here are fields. @param {string} advice */
const forForms = (advice) => advice.replace(" with --name, or move it away", "").replace(/(use|pass) --partitions/, "tick Copy the partitions")
  .replace("pass --new-volumes", "tick Start with empty volumes").replace("add --resolve", "tick Pin a family to its newest image");

/** @param {Api["Proposal"]} p */
function review(p) {
  const { files, notes, title } = p.edit;
  if (p.refused) return [notice("bad", "This edit is refused, and nothing was changed"), findings(p.edit.findings.map((f) => ({ ...f, message: forForms(f.message) })))];
  return [
    files.length === 0 ? notice("good", "The branch says so already", "There is nothing to propose.") : h("p.lead", null, title),
    notes.map((note) => h("p.note", null, forForms(note))),
    p.plans.map((one) => [
      h("h3", null, `Plan for ${one.cluster}, once it is merged`),
      plan(one, h("p.muted", null, one.findings.some((f) => f.severity === "deny") ? "Nothing is applied while it is refused." : "No machine, volume or network changes.")),
      one.commitments.filter((q) => q.state !== "bought").map(quote),
    ]),
    files.length > 0 && h("h3", null, "The edit"), files.map(diff),
  ];
}

/** @param {Api["Proposal"]} p */
function proposed({ edit: { pullRequest: pr, title }, warning }) {
  if (!pr) return notice("good", "The branch says so already", "There is nothing to propose.");
  return [
    pr.url ? [
      notice("good", `Pull request #${pr.number} ${pr.existing ? "was already open" : "is open"}`, title, "Nothing changes until it is merged."),
      h("p", null, outLink(`Review pull request #${pr.number}`, pr.url, "button primary")),
    ] : [notice("good", "The edit is on a branch", `The repo has no forge, so there is no pull request. Nothing changes until you merge it. In the config repo, on ${pr.base}:`), command(`git merge ${pr.branch}`)],
    warning ? notice("warn", sentence(warning)) : null,
  ];
}

/** Fills in an edit, shows its plan, and opens a pull request. @template {Operation} O @param {Action<O> & {typed?: boolean}} action */
export function edit(action) {
  const values = { ...action.values };
  const typed = { name: "" };
  /** @type {Api["Proposal"] | undefined} */ let shown;
  /** @type {Api["Proposal"] | undefined} */ let result;
  /** @type {Sent<O>} */ let body;
  /** @param {Parameters<typeof act>[3]} options */
  const send = async (options) => /** @type {Api["Proposal"]} */ (await act(action.name, action.cluster, body, options));
  const preview = () => d.work("Working out the plan…", async () => {
    body = action.body(values);
    shown = await send({ preview: true });
  });
  const submit = () => d.work("Proposing…", async () => {
    result = await send({ digest: shown?.digest, confirm: typed.name }).catch((error) => {
      if (error.status === 409) shown = undefined;
      throw error;
    });
    action.done?.();
    void reload();
  });
  const back = () => d.work("", async () => void (shown = undefined));
  const d = dialog(action.title, () => {
    if (result) return { body: proposed(result) };
    if (!shown) {
      const form = fields("edit", action.fields?.(values) ?? [], values, d.redraw);
      return { body: [h(".stack", null, action.intro?.(values)), form], buttons: [d.cancel(), goAhead("Preview", { ready: !d.busy() })], submit: preview };
    }
    const sound = !shown.refused && shown.edit.files.length > 0;
    const ready = sound && (!action.typed || typed.name === action.cluster);
    const denied = shown.plans.some((p) => p.findings.some((f) => f.severity === "deny"));
    return {
      body: [
        sound && action.typed && h(".stack", null, notice("bad", "Once it is merged, this cannot be undone"), fields("edit", [{ name: "name", label: `Type ${action.cluster} to confirm`, hint: typed.name && typed.name !== action.cluster && "That is not its name." }], typed, d.redraw)),
        review(shown),
      ],
      buttons: [
        action.fields ? button("Back", back) : d.cancel(),
        sound && goAhead((hasForge ? "Open pull request" : "Push branch") + (denied ? " anyway" : ""), { danger: action.danger, ready: ready && !d.busy() }),
      ],
      submit: () => (ready ? submit() : undefined),
    };
  });
  if (!action.fields) void preview();
}

/** @param {Api["Receipt"]} receipt @param {(job: Api["Job"]) => string} fate */
const stakes = ({ jobs: hit, jobsUnknown, warnings }, fate) => [
  warnings.map((warning) => notice("warn", sentence(warning))),
  jobsUnknown ? notice("warn", "The jobs that this would hit are unknown", sentence(jobsUnknown))
    : hit.length === 0 ? h("p.muted", null, "It hits no running job.") : [h("h3", null, hit.every((job) => fate(job) === "Runs on") ? "It ends no job" : `It hits ${count(hit.length, "job")}`), jobs(hit, hit.length, fate)],
];

/** Shows what a request would hit, and files it. @template {Operation} O @param {Action<O> & {verb: string, fate?: string}} action */
export function request(action) {
  const values = { ...action.values };
  /** @type {Api["Receipt"] | undefined} */ let shown;
  /** @type {Api["Receipt"] | undefined} */ let filed;
  let turn = 0;
  /** @param {boolean} preview */
  const send = async (preview) => {
    const seen = shown && !shown.jobsUnknown ? { shown: shown.jobs.map((job) => job.id) } : {};
    return /** @type {Api["Receipt"]} */ (await act(action.name, action.cluster, Object.assign(seen, action.body(values)), { preview }));
  };
  const preview = (moveOn = true) => d.work("Looking at the jobs…", async () => {
    const mine = ++turn;
    shown = undefined;
    const receipt = await send(true);
    if (mine === turn) shown = receipt;
  }, moveOn);
  const submit = () => d.work("Filing…", async () => {
    filed = await send(false).catch(async (error) => {
      // A job has started since, so what is at stake is shown afresh.
      if (error.status === 409) shown = await send(true).catch(() => undefined);
      throw error;
    });
    action.done?.();
    void reload();
  });
  const d = dialog(action.title, () => {
    if (filed?.error) return { body: notice("bad", "The request failed", sentence(filed.error)) };
    if (filed) return { body: notice("good", filed.done ? "It is done" : "The request is filed", !filed.done && "The loop carries it on, and the Changes tab shows how far it has got.") };
    // What is at stake follows from the boxes.
    const own = (action.fields?.(values) ?? []).map((f) => f && { ...f, changed: () => void preview(false) });
    return {
      body: [
        h("p", null, action.intro?.(values)),
        fields("request", [{ name: "reason", label: "Reason", optional: true, hint: "It goes in the history, with your name." }, ...own], values, d.redraw),
        h(".stack", null, shown && stakes(shown, (j) => (j.awaited ? "Is waited for" : action.fate ?? "Is ended"))),
      ],
      buttons: [d.cancel(), goAhead(action.verb, { danger: action.danger || values.force === "on", ready: Boolean(shown) && !d.busy() })],
      submit: () => shown && submit(), grave: action.danger || values.force === "on",
    };
  });
  void preview();
}
