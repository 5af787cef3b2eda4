// Makes the calls of a plan with an official TypeScript SDK, and prints what came back as JSON.
// The plan is the first argument: {url, key} or {command, args}, with sdk (1 or 2), protocol and calls.

const plan = JSON.parse(process.argv[2]);
const modules =
  plan.sdk === 1
    ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"]
    : ["client", "client/stdio"];
const { Client, StreamableHTTPClientTransport, StdioClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const transport = plan.url
  ? new StreamableHTTPClientTransport(new URL(plan.url), {
      requestInit: { headers: { Authorization: `Bearer ${plan.key}` } },
    })
  : new StdioClientTransport({ command: plan.command, args: plan.args, env: process.env });

let options = {};
let protocol;
if (plan.sdk === 1) {
  // This SDK tells the agreed version only to its transport.
  const tell = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version) => {
    protocol = version;
    tell?.(version);
  };
} else if (plan.protocol === "2026-07-28") {
  options = { versionNegotiation: { mode: { pin: plan.protocol } } };
} else {
  options = { supportedProtocolVersions: [plan.protocol] };
}

const client = new Client({ name: "rowveil-tests", version: "1" }, options);
await client.connect(transport);
const { tools } = await client.listTools();
const results = [];
for (const call of plan.calls) {
  results.push(await client.callTool(call));
}
protocol ??= client.getNegotiatedProtocolVersion();
const instructions = client.getInstructions();
console.log(JSON.stringify({ protocol, instructions, tools: tools.map((tool) => tool.name), results }));
await client.close();
