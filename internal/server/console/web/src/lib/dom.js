// Pages are built from elements and text nodes, and never from markup, so that no
// one's text can become part of a page.

/** @typedef {Record<string, unknown>} Attributes */

/** The handlers and properties of each element, which attributes cannot hold. @type {WeakMap<Node, Attributes>} */
const assigned = new WeakMap();

/** @param {string} name */
const isProperty = (name) => name.startsWith("on") || ["value", "checked", "indeterminate", "spec"].includes(name);

/**
 * Makes an element, such as h("a.button", {href}, "Go"). What is false or absent
 * keeps its place, so that its neighbours keep their focus when it appears.
 * @param {string} selector
 * @param {Attributes | null} [attributes]
 * @param {...Child} children
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  const { class: more, vars, ...rest } = attributes ?? {};
  if (classes.length > 0 || more) element.className = [...classes, more ?? ""].join(" ").trim();
  // The content security policy allows styles only through the object model.
  for (const [name, value] of Object.entries(vars ?? {})) element.style.setProperty(`--${name}`, String(value));
  element.append(...nodes(children));
  /** @type {Attributes} */
  const properties = {};
  for (const [name, value] of Object.entries(rest)) {
    if (isProperty(name)) properties[name] = value;
    else if (name.startsWith("aria-") && typeof value === "boolean") element.setAttribute(name, String(value));
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  assigned.set(Object.assign(element, properties), properties);
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined) return [document.createComment("")];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * Makes an element's content the same as children, keeping the nodes that it can,
 * and with them focus, scrolling and selected text.
 * @param {Element} parent
 * @param {Child} children
 */
export function draw(parent, children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  /** @type {Map<string | null, Node>} */
  const keyed = new Map();
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) === null) continue;
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let at = parent.firstChild;
  for (const next of wanted) {
    const old = keyOf(next) === null ? at && keyOf(at) === null && at : keyed.get(keyOf(next));
    keyed.delete(keyOf(next));
    if (!old) {
      parent.insertBefore(next, at);
      continue;
    }
    if (old === at) at = at.nextSibling;
    else parent.insertBefore(old, at);
    if (old.nodeName === next.nodeName) update(old, next);
    else parent.replaceChild(next, old);
  }
  while (at) {
    const extra = at;
    at = at.nextSibling;
    extra.remove();
  }
}

/** @param {Node} old @param {Node} next */
function update(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    // A person opens and closes details.
    if (!next.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value || name === "open") continue;
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  // A custom element draws its own content.
  if (!old.localName.includes("-")) draw(old, [...next.childNodes]);
  const properties = assigned.get(next) ?? {};
  for (const name of Object.keys(assigned.get(old) ?? {})) {
    if (!(name in properties) && name.startsWith("on")) Reflect.set(old, name, null);
  }
  for (const [name, value] of Object.entries(properties)) {
    if (Reflect.get(old, name) !== value) Reflect.set(old, name, value);
  }
  assigned.set(old, properties);
}

/** The control that an event came from. @param {Event} event */
export const control = (event) => /** @type {HTMLInputElement} */ (event.currentTarget);
