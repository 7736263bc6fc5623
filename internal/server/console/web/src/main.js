import { setForge } from "./actions/dialog.js";
import { keepToken, reload, setPace, settled, tracking, use, watch } from "./lib/api.js";
import { draw, h } from "./lib/dom.js";
import { go, onRedraw } from "./lib/route.js";
import { badge, button, empty, heading, link, when } from "./lib/ui.js";
import { clusterPage, tabs } from "./pages/cluster.js";
import { createPage } from "./pages/create.js";
import { fleetPage } from "./pages/fleet.js";
import { nodePage } from "./pages/node.js";
import { noRolePage, signInPage, signOut } from "./pages/signin.js";
import { workloadPage } from "./pages/workload.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));

/** @param {Api["Session"]} session @returns {Page} */
function route(session) {
  /** @type {string[]} */
  let parts = ["?"];
  try {
    parts = location.pathname.split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    // An address that is not well formed names no page.
  }
  const [top, cluster, tab = "overview", item] = parts;
  if (parts.length === 0) return fleetPage(session);
  if (top === "new" && parts.length === 1) return createPage(session);
  if (top === "clusters" && cluster && parts.length <= 4) {
    if (item && tab === "nodes") return nodePage(cluster, item);
    if (item && tab === "jobs") return workloadPage(cluster, item);
    if (!item && tab === "clone") return createPage(session, cluster);
    if (!item && Object.hasOwn(tabs, tab)) return clusterPage(cluster, tab);
  }
  return { title: "Not found", body: [heading([], "Not found", null, null), h(".card", null, empty("There is no such page", link("Go to the fleet", "/")))] };
}

/** @param {Api["Session"] | undefined} session */
const bar = (session) => h("header.bar", null,
  h("a.skip", { href: "#main", onclick: (/** @type {Event} */ e) => (e.preventDefault(), focusHeading()) }, "Skip to the page"),
  h("a.brand", { href: "/" }, h("img", { src: "/assets/icon.svg", alt: "", width: 22, height: 22 }), "muster"),
  session?.fleet ? h("span.fleet", null, session.fleet) : null,
  session?.sandbox && h("span", { title: "The cloud is muster's sandbox. Its GPUs are simulated, and nothing is billed." }, badge("pending", "Sandbox")),
  session && h(".who", null, h("span.person", null, session.email ?? session.name), session.role && badge("", session.role), button("Sign out", () => signOut(session), { kind: "quiet" })));

const focusHeading = () => app.querySelector("h1")?.focus({ preventScroll: true });

let arrived = false;

function render() {
  tracking(() => {
    const read = use("session", "/session", undefined, { every: 15_000 });
    const session = read.data;
    if (session) {
      setPace(session.refreshSeconds);
      setForge(session.forge);
    }
    const page = read.error?.status === 401 ? signInPage(read.error.realm)
      : !session ? { title: "Console", body: [h("h1.unseen", null, "muster"), when(read, () => null)] }
        : session.role ? route(session) : noRolePage(session);
    document.title = `${page.title} · muster`;
    // The tabs of one cluster share their frame, and so keep the focus.
    const frame = location.pathname.split("/").length > 4 ? location.pathname : location.pathname.split("/", 3).join("/");
    draw(app, [bar(session), h("main", { id: "main", "data-key": frame }, page.body)]);
  });
  app.querySelector("main")?.setAttribute("aria-busy", String(!settled()));
  if (arrived && document.activeElement === document.body) focusHeading();
  arrived &&= !settled();
}

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  keepToken(token);
  history.replaceState(null, "", location.pathname + location.search);
  void reload();
}

addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("a") : null;
  const plainClick = !event.defaultPrevented && !event.ctrlKey && !event.metaKey && !event.shiftKey && !event.altKey;
  if (!plainClick || target?.origin !== location.origin || target.target || /^\/(auth|api)\//.test(target.pathname)) return;
  event.preventDefault();
  go(target.pathname + target.search);
});
addEventListener("popstate", () => {
  for (const overlay of document.querySelectorAll("#overlays > *")) overlay.remove();
  arrived = true;
  render();
});
addEventListener("hashchange", takeToken);
takeToken();
onRedraw(render);
watch(render);
render();
