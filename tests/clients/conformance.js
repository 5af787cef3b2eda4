// Runs the official conformance suite's scenarios that apply, and prints the outcome of their checks as JSON.
// The first argument is {url, key}. The suite sends no credential, so it calls through a proxy that adds the key.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

// The others need the suite's own fixture tools, or a capability that the gateway does not declare.
const SCENARIOS = {
  "2025-11-25": [
    "server-initialize",
    "server-session-lifecycle",
    "server-sse-multiple-streams",
    "ping",
    "tools-list",
    "dns-rebinding-protection",
  ],
  "2026-07-28": [
    "server-stateless",
    "server-sse-multiple-streams",
    "tools-list",
    "dns-rebinding-protection",
    "caching",
    "http-header-validation",
  ],
};

// Checks within those scenarios that do not apply, for the same reasons.
const NOT_APPLICABLE = new Set([
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
  "sep-2549-prompts-list-caching-hints",
  "sep-2549-resources-list-caching-hints",
  "sep-2549-resources-templates-list-caching-hints",
]);

const { url, key } = JSON.parse(process.argv[2]);
const proxy = createServer((incoming, outgoing) => {
  const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${key}`];
  const forwarded = request(new URL(incoming.url, url), { method: incoming.method, headers }, (reply) =>
    reply.pipe(outgoing.writeHead(reply.statusCode, reply.rawHeaders)),
  );
  incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

const suite = join(import.meta.dirname, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
const report = { passed: 0, failed: [] };
for (const [version, scenarios] of Object.entries(SCENARIOS)) {
  for (const scenario of scenarios) {
    const folder = await mkdtemp(join(tmpdir(), "conformance-"));
    const options = ["--url", `http://127.0.0.1:${proxy.address().port}/mcp`, "--output-dir", folder];
    const args = [suite, "server", "--scenario", scenario, "--spec-version", version, ...options];
    await new Promise((ended) => execFile(process.execPath, args, ended));
    const [run] = await readdir(folder);
    for (const { id, status, errorMessage } of JSON.parse(await readFile(join(folder, run, "checks.json")))) {
      if (status === "SUCCESS") {
        report.passed += 1;
      } else if (["FAILURE", "WARNING"].includes(status) && !NOT_APPLICABLE.has(id)) {
        report.failed.push(`${version} ${scenario} ${id}: ${errorMessage}`);
      }
    }
    await rm(folder, { recursive: true });
  }
}
console.log(JSON.stringify(report));
proxy.close();
