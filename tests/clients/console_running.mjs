// A home in use: the catalogue, config, inbox, playground, runs, schedules and tokens.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { command, drawn, field, finish, follow, link, look, origin, page, press, sees, skillbox } from "./browser.mjs";

const site = process.argv[2];
const status = (name) => JSON.parse(skillbox("status", name, "--json"));
const until = async (holds) => {
  for (let tries = 0; !(await holds()); tries++) await page.waitForTimeout(tries < 600 ? 100 : assert.fail(String(holds)));
};
const names = async (...wanted) => until(async () => String(await page.locator(".subject a").allInnerTexts()) === String(wanted));
const card = (text) => page.locator("article", { hasText: text });

const properties = {
  currency: { enum: ["EUR", "USD"], default: "EUR", description: "What prices are shown in." },
  limit: { type: "integer", minimum: 1, description: "The most that one refund may be." },
  dry_run: { type: "boolean", description: "Say what would happen, and do nothing." },
  api_key: { type: "string", writeOnly: true, description: "For the shop's API." },
  notify: { type: "array", items: { type: "string" }, description: "Whom to tell." },
};
const refund = (body) => `import json

SKILL_DEFINITION = {
    "name": "refund",
    "description": "Refunds an order, up to a limit.",
    "input_schema": {"type": "object", "properties": {"order": {"type": "string"}}},
    "config_schema": {"type": "object", "properties": json.loads("""${JSON.stringify(properties, null, 4)}""")},
    "requires_user_approval": True,
}


async def execute(inp, context):
    ${body}
`;
writeFileSync("refund.py", refund('return f"Refunded {inp[\'order\']}"'));
skillbox("add", "refund.py");
skillbox("scope", "refund", "support");
skillbox("disable", "page_watcher");

await page.goto(link);
await sees("9 of 9 skills");
await look("catalogue");
await page.keyboard.press("/");
await page.keyboard.type("word count");
await names("word_count");
await field("Search").fill("");
await field("Kind").selectOption("python");
await field("Scope").selectOption("default");
await page.reload();
await names("meeting_times", "site_status");
await field("Order of site_status").fill("1");
await field("Order of site_status").press("Enter");
await until(() => status("site_status").sequence === 1);
await follow("Skills");
await field("State").selectOption("disabled");
await names("page_watcher");
await field("page_watcher is enabled").press("Space");
await until(() => status("page_watcher").enabled);

await follow("Skills");
await follow("refund");
await follow("Config");
await field("limit").fill("50");
await field("dry_run").selectOption("true");
await field("api_key").fill("a made-up secret");
await field("notify").fill("[1]");
await press("Save");
await sees("notify", page.getByRole("alert"));
await field("notify").fill('["finance"]');
await press("Save");
await page.getByPlaceholder("never shown").waitFor();
await look("config");
await field("currency").selectOption("USD");
await field("dry_run").selectOption("");
await press("Save");
await until(() => status("refund").config.currency === "USD");
assert.deepEqual(status("refund").config, { currency: "USD", limit: 50, api_key: "********", notify: ["finance"] });
assert(!(await page.content()).includes("made-up"));

await follow("Playground");
await page.keyboard.type("/");
await page.getByRole("option").nth(7).waitFor();
assert.equal(await page.getByRole("listbox").getByText("/refund").count(), 0);
await page.keyboard.type("wo");
await page.getByRole("listbox").getByRole("option").nth(1).waitFor({ state: "detached" });
await page.keyboard.press("Enter");
await page.keyboard.type("one two three\n");
assert.equal(await page.locator(".tool .output").innerText(), "3");
await (await command("/incident-review ")).locator(".markdown h1, .markdown h2").first().waitFor();
const check = `/site_status ${JSON.stringify({ urls: [`${site}shop`, `${site}blog`] })}`;
await sees("Refused", await command(check));
await field("As agent").fill("support");
const asked = await command("/refund A-1001");
await press("Approve once", asked);
await sees("Refunded A-1001");
await field("Command").fill("/");
await sees("/refund", page.getByRole("listbox"));
await page.keyboard.press("ArrowDown");
await look("playground");

const author = skillbox("token", "create", "--agent", "support", "--role", "author", "--label", "help desk");
process.env.SKILLBOX_TOKEN = author;
writeFileSync("refund.py", refund('context.remember("last", inp["order"])\n    return f"Refunded {inp[\'order\']} in full"'));
assert.match(skillbox("--server", origin, "add", "refund.py"), /waits for review/);
skillbox("run", "refund", "--agent", "support", "-i", '{"order": "A-1002"}');
await follow("Inbox");
await sees("in full", card("New version").locator("ins"));
await sees("A-1002", card("Consent"));
await sees("3", page.locator(".count"));
await look("inbox");
await press("Deny", card("Consent"));
await card("Consent").waitFor({ state: "detached" });
await press("Approve", card("intranet:"));
await card("intranet:").waitFor({ state: "detached" });
await look("inbox-candidate");
await press("Approve", card("New version"));
await sees("Nothing is waiting");
assert.equal(status("refund").version, "2");

await follow("Playground");
await sees("ok", await command(check));
for (let round = 0; round < 12; round++) {
  const body = JSON.stringify({ input: round % 5 ? { text: "a ".repeat(round * 5000) } : {} });
  await fetch(`${origin}/api/v1/skills/word_count/invoke`, { method: "POST", headers: { authorization: `Bearer ${author}` }, body });
}
await follow("Runs");
await sees("Calls: 19");
await sees("Errors: 5");
assert.equal(await page.locator(".chart svg rect.bad:not([height='0'])").count(), 1);
await look("runs");
await field("Agent").fill("support");
await field("Result").selectOption("true");
await until(async () => (await page.locator("tbody tr").count()) === 5);
await follow("Skills");
await follow("site_status");
await sees("granted");
await look("overview");
await press("Revoke");
await sees("None. It can compute");
await field("Scope").fill("ops, support");
await press("Save");
await until(() => String(status("site_status").agents) === "ops,support");
await follow(/^2$/);
await field("Event").selectOption("run");
await until(async () => (await page.locator("tbody tr").count()) === 2);
await follow(/\d\d:\d\d/, page.locator("tbody"));
assert.equal(await page.locator(".timeline li", { hasText: "http" }).count(), 2);
await look("run");

await follow("Schedules");
await press("New schedule");
await field("Description").fill("Morning word count");
await field("Skill or tool").fill("word_count");
await press("Save");
await sees("does not fit", page.getByRole("dialog"));
await field("Input").fill('{"text": "a b", "id": 1234567890123456789}');
await look("schedule-form");
await press("Save");
await sees("Europe/Berlin", page.locator("tbody"));
await press("Edit");
await field("Input").fill((await field("Input").inputValue()).replace("a b", "c"));
await field("When").selectOption("once");
await field("Time").fill("2099-01-31T09:00");
await press("Save");
await sees("Once", page.locator("tbody"));
assert.equal(JSON.parse(skillbox("schedule", "--json"))[0].next_run, "2099-01-31T09:00:00+01:00");
assert.match(skillbox("schedule", "--json"), /"id": 1234567890123456789/);
await press("Pause");
await sees("paused");
skillbox("schedule", "add", "Remind the team of the stand-up", "--cron", "45 9 * * 1-5", "--agent", "support");
await page.reload();
await drawn();
await look("schedules");
await press("Remove", page.locator("tr", { hasText: "Morning" }));
await press("Remove", page.getByRole("dialog"));
await until(() => JSON.parse(skillbox("schedule", "--json")).length === 1);

await follow("Tokens");
await press("New token");
await field("Agent").fill("ci");
await press("Create");
const headers = { authorization: `Bearer ${await field("Token").inputValue()}` };
await press("Done");
await look("tokens");
assert.equal((await fetch(`${origin}/api/v1/skills`, { headers })).status, 200);
await press("Revoke", page.locator("tr", { hasText: "invoke" }));
await press("Revoke", page.getByRole("dialog"));
await until(async () => (await fetch(`${origin}/api/v1/skills`, { headers })).status === 401);

await page.setViewportSize({ width: 420, height: 800 });
for (const name of ["Skills", "Runs", "Playground"]) {
  await follow(name);
  await look(`narrow-${name.toLowerCase()}`);
}
await finish();
