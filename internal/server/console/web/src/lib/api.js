// Reads are declared while a page is drawn. Each is fetched, kept fresh while the
// page still wants it, and kept, with its age, when the server stops answering.

const tokenKey = "muster-token";

export class Problem extends Error {
  /** @param {number} status @param {string} message @param {string[]} [details] @param {string} [realm] */
  constructor(status, message, details = [], realm = "") {
    super(message);
    /** It is zero if there was no answer. */
    this.status = status;
    this.details = details;
    /** The way to sign in. */
    this.realm = realm;
  }
}

/** @param {unknown} error */
export const asProblem = (error) => (error instanceof Problem ? error : new Problem(0, String(error)));

/** @param {string | null} token */
export const keepToken = (token) => (token ? localStorage.setItem(tokenKey, token) : localStorage.removeItem(tokenKey));
export const hasToken = () => localStorage.getItem(tokenKey) !== null;

/** @param {string} path @param {unknown} [body] What to post. @returns {Promise<any>} */
async function call(path, body) {
  const token = localStorage.getItem(tokenKey)?.replace(/[^ -~]/g, "?");
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  if (body !== undefined) headers.set("Content-Type", "application/json");
  const request = body === undefined ? { signal: AbortSignal.timeout(90_000) } : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`/api/v1${path}`, { ...request, headers }).catch(() => {
    throw new Problem(0, "muster serve does not answer");
  });
  const reply = await response.json().catch(() => undefined);
  if (response.ok && reply) return reply;
  const realm = response.headers.get("WWW-Authenticate")?.match(/realm="(\w+)"/)?.[1];
  if (realm === "oidc" && token) {
    keepToken(null); // It is from before OIDC was set up, and would hide the session.
    return call(path, body);
  }
  /** @type {Api["ErrorModel"]} */
  const { detail, errors } = reply ?? {};
  const details = (errors ?? []).map((e) => [e.location?.replace(/^body\.?|:0$/g, ""), e.message].filter(Boolean).join(": "));
  throw new Problem(response.status, detail ?? `the server answered ${response.status}`, details, realm);
}

/** @param {object} query */
function search(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && String(value) !== "");
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** Joins the parts of a path, each as text. @param {...string} parts */
export const path = (...parts) => parts.map((part) => `/${encodeURIComponent(part)}`).join("");

/**
 * @template {Operation} O
 * @param {O} name
 * @param {string} cluster It is empty for create.
 * @param {Sent<O>} body
 * @param {{preview?: boolean, digest?: string, confirm?: string}} options
 * @returns {Promise<Reply<O>>}
 */
export function act(name, cluster, body, { preview, ...query }) {
  return call(`${cluster && path("clusters", cluster)}/actions/${name}${preview ? "/preview" : ""}${search(query)}`, body);
}

/** @template {Operation} O @param {O} _operation @param {string} route @param {Query<O>} [query] @returns {Promise<Reply<O>>} */
export const get = (_operation, route, query) => call(route + search(query ?? {}));

/**
 * @template T
 * @typedef {object} Resource
 * @property {T} [data] The last that came.
 * @property {Problem} [error] Why the latest try failed.
 * @property {boolean} other Set while data is still that of the last query.
 * @property {number} arrived When data came, by this computer's clock.
 */

/** @typedef {Resource<any> & {url: string, every: number, due: number, turn: number, busy: boolean}} Slot */

/** @type {Map<string, Slot>} */
const slots = new Map();
/** @type {Set<string>} */
let wanted = new Set();
let changed = () => {};
let pace = 5000;

/**
 * Declares a read. The operation's name gives the types.
 * @template {Operation} O
 * @param {O} _operation
 * @param {string} route
 * @param {Query<O>} [query]
 * @param {{every?: number, slot?: string}} [options] Two reads of one route need a slot each.
 * @returns {Resource<Reply<O>>}
 */
export function use(_operation, route, query, { every = pace, slot: name = "" } = {}) {
  const [key, url] = [`${route} ${name}`, route + search(query ?? {})];
  const slot = slots.get(key) ?? { url: "", every, due: 0, turn: 0, busy: false, other: false, arrived: 0 };
  slots.set(key, slot);
  wanted.add(key);
  if (slot.every !== every) Object.assign(slot, { every, due: Date.now() + Math.min(every, 1000) });
  if (slot.url !== url) {
    Object.assign(slot, { url, other: slot.data !== undefined, error: undefined });
    void load(slot);
  }
  return slot;
}

/** @param {Slot} slot */
async function load(slot) {
  const turn = ++slot.turn;
  slot.busy = true;
  const outcome = await call(slot.url).then(
    (data) => ({ data, error: undefined, other: false, arrived: Date.now() }),
    (error) => ({ error: asProblem(error), ...(slot.other || [401, 403, 404].includes(error.status) ? { data: undefined, other: false } : {}) }),
  );
  if (turn !== slot.turn) return;
  Object.assign(slot, outcome, { busy: false });
  const pending = slot.error?.status === 503 || Object.values(slot.data ?? {}).some((part) => part?.pending === true || part?.renewing === true);
  slot.due = Date.now() + (pending ? 700 : slot.error ? Math.min(slot.every, pace) : slot.every);
  changed();
}

/** Runs what draws a page, and forgets the reads that it no longer declares. @param {() => void} drawing */
export function tracking(drawing) {
  wanted = new Set();
  drawing();
  for (const key of slots.keys()) if (!wanted.has(key)) slots.delete(key);
}

/** Fetches everything on the page again. */
export const reload = () => Promise.all([...slots.values()].map(load));

/** Has the server look at the cloud first. */
export const refresh = () => call("/refresh", {}).catch(() => {}).then(reload);

/** @param {number} seconds How often the server looks. */
export function setPace(seconds) {
  pace = Math.min(Math.max(seconds * 500, 1000), 5000);
}

/** @param {() => void} redraw */
export function watch(redraw) {
  changed = redraw;
  setInterval(() => {
    for (const slot of slots.values()) if (!document.hidden && !slot.busy && slot.due <= Date.now()) void load(slot);
  }, 250);
}

/** Whether the page lacks nothing that it has asked for. */
export const settled = () => [...slots.values()].every((slot) => slot.error || (slot.data && !slot.other));
