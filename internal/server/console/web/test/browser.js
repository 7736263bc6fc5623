// What the console's browser tests share. A Go test in internal/e2e sets the scene,
// starts one of them, and does what it asks outside the browser.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const scene = JSON.parse(process.env.SCENE);

const replies = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

/** Has the Go test do something, and returns what it says. */
export async function outside(...words) {
  console.log(`?${JSON.stringify(words.map(String))}`);
  return JSON.parse((await replies.next()).value);
}

const browser = await chromium.launch({
  executablePath: scene.chromium,
  // No name but loopback's leads anywhere.
  args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"],
});

const wide = { width: 1360, height: 860 };
const narrow = { width: 390, height: 800 };
const patience = 120_000;

/** Whatever went wrong on any page without stopping the test. */
const faults = [];
const tabs = [];

/** Opens a browser with no history. */
export async function visitor() {
  const context = await browser.newContext({ baseURL: scene.url, viewport: wide, locale: "en-GB", timezoneId: "UTC", reducedMotion: "reduce" });
  context.setDefaultTimeout(patience);
  const page = await context.newPage();
  const ours = () => page.url().startsWith(scene.url);
  page.on("pageerror", (error) => ours() && faults.push(`${page.url()}: ${error.stack}`));
  page.on("console", (m) => ours() && m.type() === "error" && !m.text().startsWith("Failed to load resource") && faults.push(`${page.url()}: ${m.text()}`));
  page.on("request", (r) => ours() && !r.isNavigationRequest() && !r.url().startsWith(scene.url) && faults.push(`${page.url()} loads ${r.url()}`));
  tabs.push(page);
  return page;
}

export async function until(what, holds) {
  for (const deadline = Date.now() + patience; !(await holds()); await new Promise((done) => setTimeout(done, 400))) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
  }
}

/** Waits until each text is on show. */
export async function shows(within, ...texts) {
  for (const text of texts) await within.getByText(text).filter({ visible: true }).first().waitFor();
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const row = (within, text) => within.getByRole("row").filter({ hasText: text });

/** Waits for a chart that has had a line drawn on it, in any colour but grey. */
export const charted = (page, title) => page.waitForFunction((title) => [...document.querySelectorAll(`muster-chart[aria-label^="${title}."] canvas`)].some((canvas) => {
  const { width, height } = /** @type {HTMLCanvasElement} */ (canvas);
  const { data } = /** @type {HTMLCanvasElement} */ (canvas).getContext("2d").getImageData(0, 0, width, height);
  return data.some((red, i) => i % 4 === 0 && data[i + 3] > 80 && Math.abs(red - data[i + 1]) + Math.abs(red - data[i + 2]) > 100);
}), title, { polling: 500 });

/**
 * Holds what is on show to axe-core, light and dark, and to the width of a phone. With
 * CONSOLE_SHOTS naming a directory, it leaves a picture of each there.
 */
export async function inspect(page, name) {
  await page.locator('main[aria-busy="false"]').waitFor({ state: "attached" });
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const shots = process.env.CONSOLE_SHOTS;
  for (const [size, colorScheme] of [[wide, "light"], [narrow, "dark"], ...(shots ? [[wide, "dark"], [narrow, "light"]] : [])]) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    const label = `${name}.${size === wide ? "wide" : "narrow"}.${colorScheme}`;
    const found = await page.evaluate(async () => {
      await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
      const { violations } = await window["axe"].run({ preload: false, resultTypes: ["violations"] });
      const spill = document.documentElement.scrollWidth > innerWidth ? ["the page is wider than the window"] : [];
      return [...spill, ...violations.map((v) => `${v.id}: ${v.nodes[0].html.slice(0, 200)} ${v.nodes[0].failureSummary}`)];
    });
    faults.push(...found.map((fault) => `${label}: ${fault}`));
    if (shots) await page.screenshot({ path: `${shots}/${label}.png`, fullPage: (await page.locator("dialog, .menu").count()) === 0 });
  }
  await page.setViewportSize(wide);
  await page.emulateMedia({ colorScheme: "light" });
}

/** Fills fields in by their labels. True ticks a box. */
export async function fill(within, values) {
  for (const [label, value] of Object.entries(values)) {
    const field = within.getByLabel(new RegExp(`^${label}( \\(optional\\))?$`));
    if (value === true) await field.check();
    else if (await field.evaluate((e) => e.localName === "select")) await field.selectOption(value);
    else await field.fill(value);
  }
}

/** Chooses from a menu. */
export async function choose(page, menu, item) {
  await button(page, menu).click();
  await page.getByRole("menuitem", { name: item, exact: true }).click();
}

/** Runs the steps in order, and ends the process. */
export async function run(steps) {
  try {
    for (const [name, step] of Object.entries(steps)) {
      const began = Date.now();
      await step();
      console.log(`${name} (${((Date.now() - began) / 1000).toFixed(1)} s)`);
    }
  } catch (error) {
    faults.push(error.stack);
    for (const page of tabs.filter((tab) => !tab.isClosed())) faults.push(`${page.url()} shows:\n${(await page.locator("body").innerText()).slice(0, 3000)}`);
  }
  await browser.close();
  console.log(faults.join("\n"));
  process.exit(faults.length > 0 ? 1 : 0);
}
