// An empty home: signing in, the empty states, the editors and the history.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { drawn, field, finish, follow, link, look, origin, page, press, sees, skillbox } from "./browser.mjs";

await page.goto(origin);
await sees("Sign in to skillbox");
await look("sign-in");
await field("Or give an admin's token").fill(skillbox("token", "create", "--agent", "a", "--role", "admin") + "0");
await press("Sign in");
await sees("unknown, revoked or expired");
await page.goto(link);
await sees("No skills yet");
assert(!page.url().includes("code="));
await look("empty");
for (const [name, words] of [["Inbox", "Nothing is waiting"], ["Schedules", "Nothing is scheduled"], ["Tokens", "No agent has a token"], ["Playground", "Try a skill"], ["Skills", "No skills yet"]]) {
  await follow(name);
  await sees(words);
}

await follow("New instructions");
for (const text of ["Apply Discount", 'Gives a loyal customer 10% off: "no more"', "A customer asks for a better price"]) {
  await page.keyboard.type(text);
  await page.keyboard.press("Tab");
}
await field("Source").fill("# Steps\n\n1. Check that they have **three** orders.\n2. Read `references/rates.md`.\n\n| Orders | Discount |\n|---|---|\n| 3 | 10% |\n");
await page.getByLabel("Preview").locator("strong", { hasText: "three" }).waitFor();
const files = [{ name: "rates.md", mimeType: "text/markdown", buffer: Buffer.from("Rätes") }, { name: "old.bin", mimeType: "application/octet-stream", buffer: Buffer.from([0, 255]) }];
await field("Upload files").setInputFiles(files);
await sees("references/old.bin");
await look("new-instructions");
page.once("dialog", (question) => question.dismiss());
await follow("Inbox");
await press("Create");
await page.getByRole("heading", { name: "Apply Discount" }).waitFor();
const opened = () => JSON.parse(skillbox("run", "apply-discount"));
assert.deepEqual(opened().resources.map((file) => file.name), ["references/old.bin", "references/rates.md"]);
assert.equal(JSON.parse(skillbox("list", "--json"))[0].description, 'Gives a loyal customer 10% off: "no more"');

await follow("Source");
const item = (name) => page.getByRole("listitem").filter({ hasText: name }).filter({ has: page.getByRole("button") });
const [saved] = await Promise.all([page.waitForEvent("download"), press("Download", item("rates.md"))]);
assert.equal(readFileSync(await saved.path(), "utf8"), "Rätes");
await press("Remove", item("old.bin"));
await field("Source").fill((await field("Source").inputValue()).replace("three", "five").replace("| 3 | 10% |", "| 5 | 10% |\n| 9 | 15% |"));
await field("Source").press("Control+s");
await sees("Saved as version 2");
await drawn();
await sees("five", page.getByLabel("Preview"));
await look("edit-instructions");
assert(opened().body.includes("five") && opened().resources.length === 1);

await follow("History");
const row = page.locator(".diff tr", { hasText: "**five**" });
assert.match(await row.locator("del").innerText(), /three/);
await sees("references/old.bin (deleted)");
await sees(/admin console \(token/);
await look("history");
await press("Restore");
await press("Restore", page.getByRole("dialog"));
await sees("restored");
assert(opened().body.includes("three") && opened().resources.length === 2);

await follow("Skills");
await follow("New Python skill");
await field("Source").press("Control+End");
await page.keyboard.type("def broken(:");
await press("Create");
await sees("line 16");
assert.equal(await page.locator(".marked").innerText(), "def broken(:");
await look("new-python");
await field("Source").press("Shift+Home");
await page.keyboard.type("def unused():\npass");
assert((await field("Source").inputValue()).endsWith("def unused():\n    pass"));
await page.keyboard.press("Escape");
await page.keyboard.press("Tab");
await page.keyboard.press("Enter");
await page.getByRole("heading", { name: "Greet" }).waitFor();
assert.equal(skillbox("run", "greet", "-i", '{"name": "you"}'), "Hello, you!");

// Neither another admin's edit nor a lapsed sign-in costs what was typed.
await follow("Source");
const source = await field("Source").inputValue();
await field("Source").fill(source.replace("Hello", "Mine"));
const admin = skillbox("token", "create", "--agent", "a", "--role", "admin");
const headers = { authorization: `Bearer ${admin}` };
const body = JSON.stringify({ source: source.replace("Hello", "Theirs"), base: JSON.parse(skillbox("status", "greet", "--json")).digest });
assert((await fetch(`${origin}/api/v1/skills/greet/source`, { method: "PUT", headers, body })).ok);
skillbox("token", "revoke", await page.evaluate(() => localStorage.getItem("skillbox-token")));
await press("Save");
await field("Or give an admin's token").fill(admin);
await press("Sign in");
await page.locator("main").getByRole("alert").waitFor();
assert((await field("Source").inputValue()).includes("Mine"));
assert.equal(skillbox("run", "greet", "-i", '{"name": "you"}'), "Theirs, you!");

await press("Remove");
await press("Remove", page.getByRole("dialog"));
await sees("1 of 1 skills");
await press("Undo");
await sees("2 of 2 skills");

const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
const light = await background();
await press("Switch theme");
await page.reload();
await sees("2 of 2 skills");
assert.notEqual(await background(), light);
await press("Sign out");
await sees("Sign in to skillbox");
await finish();
