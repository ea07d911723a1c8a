// Reads every skill through the official client's verifying SkillsClient, and prints what it saw as JSON.

import { Client } from "@modelcontextprotocol/client";
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, mode] = process.argv.slice(2);
const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
const client = new Client({ name: "test", version: "1" }, options);
const seen = { questions: 0, verified: 0 };
client.setRequestHandler("elicitation/create", () => {
  seen.questions += 1;
  return { action: "accept", content: { allow: "yes" } };
});
await client.connect(new StdioClientTransport({ command, args: ["mcp"], env: process.env }));

const reader = new SkillsClient(client);
const { skills } = await reader.list();
const bodies = new Set();
for (const listed of skills) {
  const { skill } = await reader.get(listed.uri);
  for (const { uri } of skill.resources) {
    const file = await reader.read(skill, uri);
    seen.verified += file.verified;
    if (uri === skill.uri) bodies.add(file.body);
    seen.copy ??= file.frontmatter?.copy;
  }
}
const folder = await reader.readDirectory("skill://under-score").catch(() => undefined);
seen.folder = folder?.resources.map((entry) => entry.name);
seen.is_modern = client.getNegotiatedProtocolVersion() >= "2026-07-28";
console.log(JSON.stringify({ ...seen, skills: skills.length, bodies: [...bodies] }));
await client.close();
