// Skills whose every field holds HTML and script, and another site's page.

import assert from "node:assert/strict";
import { command, context, drawn, field, finish, follow, link, look, origin, page, press, sees, skillbox } from "./browser.mjs";

const SCRIPT = "<script>window.hacked=1</script>";

/** The markup is on the page as text, and has done nothing. */
async function check(name) {
  await page.waitForFunction((text) => document.body.innerText.includes(text), SCRIPT);
  assert.equal(await page.evaluate(() => window.hacked), undefined, name);
  assert.equal(await page.locator("body :is(#planted, script, iframe, [onerror], [onload], [href^=javascript]), main img").count(), 0, name);
  await look(`hostile-${name}`);
}

await page.goto(link);
await check("catalogue");
for (const [skill, tabs] of [["evil", ["", "source", "history", "config"]], ["evil-guide", ["", "source", "history"]]]) {
  for (const tab of tabs) {
    await page.goto(`${origin}/#/skills/${skill}/${tab}`);
    await drawn();
    if (tab === "history") await sees("\\u202e");
    if (skill === "evil-guide" && tab === "source") await sees("<iframe", page.getByLabel("Preview"));
    await check(`${skill}-${tab || "overview"}`);
  }
}

await follow("Playground");
await field("Command").fill("/");
await check("popover");
await sees(SCRIPT, await command("/evil-guide "));
await sees("ValueError", await command("/evil fail"));
const answer = await command("/evil ");
await answer.getByText("Log", { exact: true }).click();
await Promise.all([page.waitForEvent("download"), press("Download", answer)]);
await check("playground");
for (const name of ["Inbox", "Tokens", "Schedules", "Runs"]) {
  await follow(name);
  await check(name.toLowerCase());
}
await follow(/\d\d:\d\d/, page.locator("tbody"));
await sees("hosts.run", page.locator(".timeline"));
await page.goto(`${origin}/#/skills/${encodeURIComponent(SCRIPT)}`);
await sees("cannot be shown");
await check("address");

// The policy would hold even if a page had a fault.
const second = await context.newPage();
await second.goto(origin);
await assert.rejects(second.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
await assert.rejects(second.evaluate((url) => fetch(url, { mode: "no-cors" }), process.argv[2]), /Failed to fetch/);

// The admin is signed in while this page tries to use that.
await second.goto(`${process.argv[2]}other-site`);
const route = `${origin}/api/v1/skills/evil/disable`;
const [forged] = await Promise.all([second.waitForResponse(route), second.evaluate((url) => {
  document.body.appendChild(Object.assign(document.createElement("form"), { method: "post", action: url })).submit();
}, route)]);
assert.equal(forged.status(), 403);
assert(JSON.parse(skillbox("status", "evil", "--json")).enabled);
await finish();
