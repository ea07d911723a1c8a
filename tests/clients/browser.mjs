// Chromium on the console. Any script error, policy violation or request to another origin fails the test.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chromium } from "playwright-core";

const { CHROMIUM, SKILLBOX, LINK, SKILLBOX_SCREENSHOTS } = process.env;
export const link = LINK;
export const origin = new URL(LINK).origin;

const browser = await chromium.launch({ executablePath: CHROMIUM });
export const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: "en-GB", timezoneId: "Europe/Berlin" });
context.setDefaultTimeout(Number(process.env.T ?? 60_000));
export const page = await context.newPage();
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("console", (line) => line.type() === "error" && !line.text().startsWith("Failed to load resource") && faults.push(line.text()));
page.on("request", (request) => new URL(request.url()).origin === origin || request.url().startsWith("data:") || faults.push(request.url()));
process.on("uncaughtException", async (error) => {
  console.error(error, faults, await page.locator("body").innerText());
  process.exit(1);
});

/** Runs the program on the server's home. */
export function skillbox(...words) {
  const { stdout, stderr } = spawnSync(SKILLBOX, words, { encoding: "utf8" });
  return stdout.trim() || stderr;
}

export const sees = (text, where = page) => where.getByText(text).filter({ visible: true }).first().waitFor();
export const press = (name, where = page) => where.getByRole("button", { name, exact: true }).click();
export const field = (label) => page.getByLabel(label, { exact: true });

/** Follows a link, and waits until its page has been drawn. */
export async function follow(name, where = page) {
  await where.getByRole("link", { name }).first().click();
  await drawn();
}

export async function drawn() {
  await page.evaluate(() => new Promise((resolve) => setTimeout(resolve)));
  await page.locator("main[aria-busy=false]").waitFor();
}

export async function command(text) {
  const count = await page.locator(".conversation > div:not(.empty)").count();
  await field("Command").fill(text);
  await press("Run");
  const answer = page.locator(".conversation > div:not(.empty)").nth(count);
  await answer.locator(".card, .notice").first().waitFor();
  return answer;
}

/** Checks that the page fits its window and that every control has a name, and saves it if that was asked for. */
export async function look(name) {
  const problems = await page.evaluate(() => [
    ...(document.documentElement.scrollWidth > innerWidth ? ["it is too wide"] : []),
    ...[...document.querySelectorAll("input, select, textarea, button")]
      .filter((control) => !control.labels.length && !control.ariaLabel && !(control.matches("button") && control.textContent))
      .map((control) => control.outerHTML),
  ]);
  for (const colorScheme of SKILLBOX_SCREENSHOTS ? ["dark", "light"] : []) {
    await page.evaluate(() => document.querySelector(".toasts").replaceChildren());
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${SKILLBOX_SCREENSHOTS}/${name}-${colorScheme}.png` });
  }
  assert.deepEqual(problems, [], name);
}

export async function finish() {
  assert.deepEqual(faults, []);
  await browser.close();
}
