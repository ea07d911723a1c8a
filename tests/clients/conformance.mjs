// Runs the official conformance suite against a server, and prints the name of each scenario that passed.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { globSync, readFileSync } from "node:fs";
import http from "node:http";
import { promisify } from "node:util";

// The others call tools by fixed names, or pass on any server.
const SCENARIOS = `server-initialize server-session-lifecycle server-stateless ping tools-list resources-list prompts-list
  caching http-header-validation dns-rebinding-protection server-sse-multiple-streams sep-2164-resource-not-found
  sep-2640-skills-enumeration sep-2640-skills-manifest sep-2640-skills-directory`.split(/\s+/);

// These need a tool that demands sampling of its client, and skillbox has none.
const UNTESTABLE = ["sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"];

// The suite cannot send a token, so this adds one. Where it calls a tool to make the lists change, this changes them.
const [server, token, skillbox] = process.argv.slice(2);
let changes = 0;
const proxy = http.createServer((request, response) => {
  if (request.headers["mcp-name"]?.startsWith("test_trigger_")) execFileSync(skillbox, ["set", "word_count", `sequence=${++changes}`]);
  const headers = [...request.rawHeaders, "Authorization", `Bearer ${token}`];
  const onward = http.request(server + request.url, { method: request.method, headers }, (answer) => {
    response.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
    answer.pipe(response);
  });
  request.pipe(onward).on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

const suite = `${import.meta.dirname}/node_modules/.bin/conformance`;
const url = `http://127.0.0.1:${proxy.address().port}/mcp`;
for (const scenario of SCENARIOS) {
  const ran = await promisify(execFile)(process.execPath, [suite, "server", "--url", url, "--scenario", scenario, "-o", scenario]).catch((failed) => failed);
  const checks = globSync(`${scenario}/*/checks.json`).flatMap((file) => JSON.parse(readFileSync(file)));
  assert(checks.some((check) => check.status === "SUCCESS"), ran.stdout + ran.stderr);
  const isSettled = (check) => ["SUCCESS", "INFO"].includes(check.status) || UNTESTABLE.includes(check.id);
  assert.deepEqual(checks.filter((check) => !isSettled(check)), [], scenario);
  console.log(scenario);
}
process.exit();
