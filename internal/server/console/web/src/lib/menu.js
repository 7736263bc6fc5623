import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {{label: string, run: () => void, why?: string, danger?: boolean} | "-"} Item An item with a why cannot be chosen. */

/** @param {string} label @param {() => Item[]} items @param {Record<string, unknown>} [attributes] */
export function menu(label, items, attributes) {
  /** @param {Event} event */
  const onclick = (event) => open(/** @type {HTMLElement} */ (event.currentTarget), items());
  return h("button.button", { type: "button", "aria-haspopup": "menu", onclick, ...attributes }, label, icon("down"));
}

/** @param {HTMLElement} opener @param {Item[]} items */
function open(opener, items) {
  /** @param {Exclude<Item, "-">} item */
  const choose = (item) => {
    if (item.why) return;
    list.hidePopover();
    opener.focus();
    item.run();
  };
  const reasons = [...new Set(items.flatMap((item) => (item !== "-" && item.why ? [item.why] : [])))];
  const list = h(".menu", { popover: "auto" },
    h("div", { role: "menu", "aria-label": opener.getAttribute("aria-label") ?? opener.textContent }, items.map((item) =>
      item === "-" ? h("hr") : h("button", {
        type: "button", role: "menuitem", tabindex: -1, class: item.danger && "danger", "aria-disabled": Boolean(item.why),
        title: item.why && sentence(item.why), onclick: () => choose(item),
      }, item.label))),
    reasons.length > 0 && h("p.hint", null, reasons.map(sentence).join(" ")));
  const entries = [...list.querySelectorAll("button")];
  list.onkeydown = (event) => {
    const at = entries.findIndex((entry) => entry === document.activeElement);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (to !== undefined) {
      event.preventDefault();
      entries.at(to % entries.length)?.focus();
    } else if (event.key === "Tab" || event.key === "Escape") {
      list.hidePopover();
      opener.focus();
    }
  };
  list.addEventListener("toggle", () => !list.matches(":popover-open") && list.remove());
  document.getElementById("overlays")?.append(list);
  list.showPopover();
  const [from, box] = [opener.getBoundingClientRect(), list.getBoundingClientRect()];
  const top = from.bottom + box.height + 12 > innerHeight ? Math.max(8, from.top - box.height - 4) : from.bottom + 4;
  Object.assign(list.style, { top: `${top + scrollY}px`, left: `clamp(8px, ${from.right - box.width}px, 100vw - ${box.width + 8}px)` });
  entries[0]?.focus({ preventScroll: true });
}
