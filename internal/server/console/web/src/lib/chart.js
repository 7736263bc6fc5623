import { draw, h } from "./dom.js";
import { none, number } from "./format.js";

/** @typedef {{label: string, values: (number | null)[]}} Line */
/** @typedef {{table: Api["Table"], measure: string, lines: Line[], height: number}} Spec */

/** @param {number} bytes */
function rate(bytes) {
  const power = Math.min(Math.max(Math.floor(Math.log10(bytes) / 3), 0), 4);
  return `${number(bytes / 1000 ** power, 1)} ${["B", "kB", "MB", "GB", "TB"][power]}/s`;
}

/** Writes a value in the unit that its measure's name ends in. @param {string} measure @param {number | null | undefined} value */
export function reading(measure, value) {
  if (value === null || value === undefined) return none;
  if (measure.endsWith("Percent")) return `${number(value)}%`;
  if (measure.endsWith("MHz")) return `${number(value)} MHz`;
  if (measure.endsWith("PerSecond")) return rate(value);
  if (measure.endsWith("W")) return value >= 10_000 ? `${number(value / 1000, 1)} kW` : `${number(value)} W`;
  return `${number(value)} °C`;
}

/** @type {Record<string, string>} */
export const titles = {
  gpuUtilizationPercent: "GPU usage", gpuMemoryPercent: "GPU memory", gpuTemperatureC: "Junction temperature", gpuMemoryTemperatureC: "Memory temperature",
  gpuPowerW: "Power", gpuClockMHz: "GPU clock", gpuMemoryClockMHz: "Memory clock", pcieTransmitBytesPerSecond: "PCIe sent", pcieReceiveBytesPerSecond: "PCIe received",
  cpuPercent: "CPU", memoryPercent: "Memory", diskPercent: "Fullest disk", networkTransmitBytesPerSecond: "Network sent", networkReceiveBytesPerSecond: "Network received",
};

/** These stand out on both a light and a dark page. */
const palette = ["#4c72f0", "#e0821c", "#16a085", "#d6499a", "#8e62e0", "#2fa3d6", "#a39416", "#e2574c"];

/** @param {number} i */
export const colour = (i) => palette[i % palette.length];

/** More lines than there are colours are drawn as one family. @param {number} lines */
export const distinct = (lines) => lines <= palette.length;

/** It is absent from a build that did not fetch it. @type {Promise<typeof import("uplot") | undefined>} */
const library = import(new URL("../vendor/uPlot.esm.js", import.meta.url).href).then(
  (module) => new Promise((resolve) => {
    const ready = () => resolve(module.default);
    document.head.append(h("link", { rel: "stylesheet", href: "/assets/vendor/uPlot.min.css", onload: ready, onerror: ready }));
  }),
  () => undefined,
);

const dark = matchMedia("(prefers-color-scheme: dark)");

/** @param {number} seconds @param {number} span */
function tick(seconds, span) {
  /** @type {Intl.DateTimeFormatOptions} */
  const format = span > 2 * 86400 ? { day: "numeric", month: "short" } : { hour: "2-digit", minute: "2-digit", second: span < 240 ? "2-digit" : undefined };
  return new Date(seconds * 1000).toLocaleString("en-GB", format);
}

/** The round number above a chart's highest value, whose half is round too. @param {number} most */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return unit * ([2, 4, 6, 8, 10].find((n) => n * unit >= most * 1.02) ?? 12);
}

class Chart extends HTMLElement {
  /** @type {Spec | undefined} */ #spec;
  /** @type {import("uplot") | undefined} */ #plot;
  #shape = "";
  #resized = new ResizeObserver(() => this.#plot?.setSize({ width: this.clientWidth, height: this.#plot.height }));
  #repaint = () => this.#plot?.redraw(false, true);

  /** @param {Spec | undefined} spec */
  set spec(spec) {
    const same = spec?.table === this.#spec?.table && spec?.measure === this.#spec?.measure && spec?.lines[0]?.values === this.#spec?.lines[0]?.values;
    this.#spec = spec;
    if (this.isConnected && !same) void this.#draw();
  }

  get spec() {
    return this.#spec;
  }

  connectedCallback() {
    this.#resized.observe(this);
    dark.addEventListener("change", this.#repaint);
    void this.#draw();
  }

  disconnectedCallback() {
    this.#resized.disconnect();
    dark.removeEventListener("change", this.#repaint);
    this.#plot?.destroy();
    [this.#plot, this.#shape] = [undefined, ""];
  }

  async #draw() {
    const Plot = await library;
    if (!this.#spec || !this.isConnected) return;
    const { table, measure, lines } = this.#spec;
    if (!Plot) return draw(this, h(".hint", null, summary(measure, lines), h("br"), "Charts come with make build."));
    const [start, step] = [Date.parse(table.start ?? "") / 1000, table.stepSeconds ?? 1];
    const times = Array.from({ length: Math.max(...lines.map((line) => line.values.length)) }, (_, i) => start + i * step);
    /** @type {import("uplot").AlignedData} */
    const data = [times, ...lines.map((line) => times.map((_, i) => line.values[i] ?? null))];
    const shape = JSON.stringify([measure, lines.map((line) => line.label)]);
    if (this.#plot && shape === this.#shape) return this.#plot.setData(data);
    this.#plot?.destroy();
    [this.#plot, this.#shape] = [new Plot(this.#options(this.#spec), data, this), shape];
  }

  /** @param {Spec} spec @returns {import("uplot").Options} */
  #options({ measure, lines, height }) {
    const tip = h(".tip", { hidden: true });
    const axis = { stroke: () => getComputedStyle(this).color, font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
    let nearest = 1;
    return {
      width: this.clientWidth, height, padding: [8, 24, 0, 0], legend: { show: false }, focus: { alpha: 0.35 },
      cursor: { y: false, drag: { x: false }, focus: { prox: 1000 }, points: { one: true } },
      scales: {
        x: { time: true, range: (_, least, most) => [Math.min(least, most - 10), most] },
        y: { range: (_, __, most) => [0, measure.endsWith("Percent") ? 100 : ceiling(most ?? 0)] },
      },
      axes: [
        { ...axis, size: 26, space: 84, grid: { show: false }, values: (plot, ticks) => ticks.map((t) => tick(t, (plot.scales.x.max ?? 0) - (plot.scales.x.min ?? 0))) },
        { ...axis, size: /Second|MHz/.test(measure) ? 72 : 54, splits: (_, __, ___, top) => [0, top / 2, top], grid: { stroke: "#80808030", width: 1 }, values: (_, ticks) => ticks.map((t) => reading(measure, t)) },
      ],
      series: [{}, ...lines.map(({ label }, i) => ({
        label, width: distinct(lines.length) ? 1.75 : 1, stroke: distinct(lines.length) ? colour(i) : `${colour(0)}66`, fill: lines.length === 1 ? `${colour(0)}1f` : undefined,
        points: { size: 4, show: (/** @type {import("uplot")} */ plot) => [...plot.data[i + 1]].filter((value) => value !== null).length < 3 },
      }))],
      hooks: {
        init: [(plot) => plot.over.append(tip)],
        setSeries: [(_, index) => void (nearest = index ?? nearest)],
        setCursor: [({ cursor: { idx, left = 0 }, data, over }) => {
          tip.hidden = idx === null || idx === undefined;
          if (idx === null || idx === undefined) return;
          draw(tip, [h("strong", null, reading(measure, data[nearest][idx])), ` ${lines[nearest - 1].label}`, h(".sub", null, new Date(data[0][idx] * 1000).toLocaleString("en-GB"))]);
          tip.classList.toggle("left", left > over.clientWidth / 2);
        }],
      },
    };
  }
}

customElements.define("muster-chart", Chart);

/** What a chart shows, in words. @param {string} measure @param {Line[]} lines */
function summary(measure, lines) {
  let [least, most] = [Infinity, -Infinity];
  for (const value of lines.flatMap((line) => line.values)) {
    if (value !== null) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  return `Between ${reading(measure, least)} and ${reading(measure, most)} in this window.`;
}

/**
 * One measure of some rows: its latest value, and a line for each row.
 * @param {Api["Table"]} table @param {string} measure @param {Api["Row"][]} rows
 * @param {{label?: (row: Api["Row"]) => string, height?: number}} [options]
 */
export function chartCard(table, measure, rows, { label = (row) => row.node ?? "", height = 150 } = {}) {
  const lines = rows.map((row) => ({ label: label(row), values: row.gauges[measure]?.values ?? [] }));
  const latest = rows.map((row) => row.gauges[measure]?.latest).filter((value) => value !== null && value !== undefined);
  const [least, most] = [reading(measure, Math.min(...latest)), reading(measure, Math.max(...latest))];
  const read = lines.some((line) => line.values.some((value) => value !== null));
  return h(".card.gauge", { "data-key": measure },
    h("header", null, h(".label", null, titles[measure]), h(".value", null, latest.length === 0 ? none : least === most ? most : `${least} – ${most}`)),
    read ? h("muster-chart", { role: "img", "aria-label": `${titles[measure]}. ${summary(measure, lines)}`, vars: { height: `${height}px` }, spec: { table, measure, lines, height } })
      : h(".blank", { vars: { height: `${height}px` } }, "No readings in this window"));
}
