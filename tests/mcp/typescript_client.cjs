// Makes the calls given as JSON with the official TypeScript client, and prints what it was told.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main({ command: [command, ...args], calls }) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const seen = { tools: (await client.listTools()).tools, results: [], rest: [client.getServerCapabilities()] };
  for (const [name, given] of calls) seen.results.push(await client.callTool({ name, arguments: given }));
  if (seen.rest[0].prompts) seen.rest.push(await client.listPrompts());
  if (seen.rest[0].resources) seen.rest.push(await client.listResources());
  await client.close();
  console.log(JSON.stringify(seen));
}

main(JSON.parse(process.argv[2]));
