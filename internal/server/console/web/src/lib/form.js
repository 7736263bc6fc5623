import { control, h } from "./dom.js";

/** @typedef {Record<string, string>} Values A box that is ticked is "on", and one that is not is "". */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "number" | "area" | "tick"} [type]
 * @property {[string, string][]} [options] With these it is a list.
 * @property {string[]} [suggestions]
 * @property {Child} [hint]
 * @property {string} [example]
 * @property {boolean} [optional]
 * @property {boolean} [fixed]
 * @property {(value: string) => void} [changed]
 */

/** @param {string[]} values @returns {[string, string][]} */
export const plain = (values) => values.map((value) => [value, value]);

/**
 * Draws fields over values, which they change in place.
 * @param {string} scope Keeps the IDs of two forms apart.
 * @param {(Field | false)[]} list @param {Values} values @param {() => void} redraw
 */
export const fields = (scope, list, values, redraw) => list.filter((f) => f !== false).map((f) => field(`${scope}-${f.name}`, f, values, redraw));

/** @param {string} id @param {Field} f @param {Values} values @param {() => void} redraw */
function field(id, f, values, redraw) {
  if (f.options && !f.options.some(([value]) => value === values[f.name])) values[f.name] = f.options[0]?.[0] ?? "";
  values[f.name] ??= "";
  /** @param {Event} event */
  const oninput = (event) => {
    values[f.name] = f.type === "tick" ? (control(event).checked ? "on" : "") : control(event).value;
    f.changed?.(values[f.name]);
    redraw();
  };
  const shared = { id, oninput, "aria-describedby": f.hint ? `${id}-hint` : null };
  const hint = f.hint ? h(".hint", { id: `${id}-hint` }, f.hint) : null;
  if (f.type === "tick") {
    return h(".field.tick", { "data-key": id }, h("input", { ...shared, type: "checkbox", checked: values[f.name] === "on" }), h("div", null, h("label", { for: id }, f.label), hint));
  }
  const typed = { ...shared, value: values[f.name], required: !f.optional, readonly: f.fixed, placeholder: f.example, autocomplete: "off", spellcheck: "false", autocapitalize: "off" };
  return h(".field", { "data-key": id },
    h("label", { for: id }, f.label, f.optional && h("span.muted", null, " (optional)")),
    f.options ? h("select", { ...shared, value: values[f.name], required: !f.optional }, f.options.map(([value, text]) => h("option", { value }, text)))
      : f.type === "area" ? h("textarea", { ...typed, rows: 4 })
        : h("input", { ...typed, type: f.type ?? "text", min: f.type === "number" && 0, list: f.suggestions && `${id}-list` }),
    f.suggestions && h("datalist", { id: `${id}-list` }, f.suggestions.map((value) => h("option", { value }))),
    hint);
}
