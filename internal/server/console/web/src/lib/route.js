// What a page shows is in its address, so that any view can be linked to.

let redrawing = () => {};

/** @param {() => void} draw */
export const onRedraw = (draw) => void (redrawing = draw);

export const redraw = () => redrawing();

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
  scrollTo(0, 0);
}

/** @param {string} name */
export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** Returns a parameter if it is one of the choices, and otherwise the fallback. @template {string} T @param {string} name @param {readonly T[]} choices @param {T} fallback */
export const choice = (name, choices, fallback) => choices.find((c) => c === param(name)) ?? fallback;

export const offset = () => Math.max(0, Math.floor(Number(param("offset"))) || 0);

/** Changes some parameters. A list goes back to its start unless they say otherwise. @param {Record<string, string | number>} changes */
export function set(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries({ offset: "", ...changes })) {
    if (value) query.set(name, String(value));
    else query.delete(name);
  }
  history.replaceState(null, "", location.pathname + (query.size > 0 ? `?${query}` : ""));
  redraw();
}

/** @type {{path: string, values: Map<string, unknown>}} */
let local = { path: "", values: new Map() };

/** Keeps a value for as long as the page stays the same. @template T @param {string} name @param {() => T} make @returns {T} */
export function state(name, make) {
  if (local.path !== location.pathname) local = { path: location.pathname, values: new Map() };
  if (!local.values.has(name)) local.values.set(name, make());
  return /** @type {T} */ (local.values.get(name));
}
