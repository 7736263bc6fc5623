import { h } from "./dom.js";

/** What stands for no reading, which is never shown as zero. */
export const none = "–";

/** @param {number} n @param {number} [digits] */
export const number = (n, digits = 0) => n.toLocaleString("en-US", { maximumFractionDigits: digits });

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} amount @param {number} [digits] */
export const dollars = (amount, digits = 2) =>
  amount.toLocaleString("en-US", { style: "currency", currency: "USD", minimumFractionDigits: digits, maximumFractionDigits: digits });

/** A cost that leaves something out is only a lower bound. @param {Api["Cost"] | undefined} cost */
export const hourly = (cost) => (cost ? (cost.unknown?.length ? "≥ " : "") + dollars(cost.hourly) : none);

/** @param {number} gib */
export const size = (gib) => (gib >= 1024 ? `${number(gib / 1024, 1)} TiB` : `${number(gib)} GiB`);

/** @param {number | undefined} seconds */
export function duration(seconds) {
  if (seconds === undefined) return none;
  const s = Math.max(0, Math.floor(seconds));
  const [d, hr, m] = [Math.floor(s / 86400), Math.floor(s / 3600) % 24, Math.floor(s / 60) % 60];
  const text = d > 0 ? `${d}d ${hr}h` : hr > 0 ? `${hr}h ${m}m` : m > 0 ? `${m}m ${s % 60}s` : `${s}s`;
  return text.replace(/ 0.$/, "");
}

/** @param {number} seconds */
export const ago = (seconds) => (seconds < 2 ? "just now" : `${duration(seconds)} ago`);

const moment = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** Shows a time in the viewer's zone. @param {string | undefined} iso */
export const time = (iso) => (iso ? h("time", { datetime: iso, title: iso }, moment.format(new Date(iso))) : none);

/** Puts the times in the server's own words into the viewer's zone. @param {string} text */
export const localTimes = (text) => text.replace(/\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, (iso) => (Number.isNaN(Date.parse(iso)) ? iso : moment.format(new Date(iso))));

/** A name, such as a node's or a program's, keeps its spelling. @param {string} text */
export const capital = (text) => (/^(\S*[-./@\d]\S|muster|slurm\w)/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1));

/** @param {string} text */
export const sentence = (text) => capital(localTimes(text)) + (/[.?!]$/.test(text) ? "" : ".");

/** @param {string | undefined} path */
export const imageName = (path) => path?.replace(/^projects\/([^/]+)\/global\/images\//, "$1/") || none;

/** @param {string[]} names */
export const some = (names) => names.slice(0, 4).join(", ") + (names.length > 4 ? ` and ${number(names.length - 4)} more` : "");

/** Splits what a person typed at commas and spaces, but not inside a range's brackets. @param {string} text */
export const items = (text) => text.match(/(?:\[[^\]]*\]|[^\s,])+/g) ?? [];

/** @param {Api["ConfigMachineType"] | undefined} type */
export const gpuName = (type) => (type?.gpus ? `${type.gpus} × ${type.gpuType.toUpperCase()}${type.gpuMemoryGiB ? ` ${type.gpuMemoryGiB} GiB` : ""}` : "None");

/** @param {Api["ConfigCapacity"]} capacity */
export const capacityName = ({ model, reservation }) =>
  ({ "on-demand": "On demand", spot: "Spot", "flex-start": "Flex-start", reservation: `Reserved: ${reservation}` })[model] ?? "Own hardware";
