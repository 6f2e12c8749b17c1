// Enforces the import rules of docs/architecture.md on shared/.
import { globSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { describe, expect, it } from "vitest";

/** A module imports only from its own layer and from lower levels. */
const LEVELS = [
  ["lib"],
  ["domain", "markdown"],
  ["settings", "wording", "policy"],
  ["agent", "conversation"],
  ["tools"],
  ["turns/delivery"],
  ["turns/execution"],
  ["turns/worker"],
  ["turns/intake"],
  ["turns/engine"],
  ["teams", "mcp", "model", "storage", "identity", "threat", "files", "telemetry"],
  ["operator", "doctor"],
  ["app"],
  ["triggers"],
  ["index"],
];
const getLevel = (layer) => LEVELS.findIndex((layers) => layers.includes(layer));
const ADAPTER_LEVEL = getLevel("teams");

const SERVICE_PACKAGE = /^(@azure\/|@microsoft\/|@modelcontextprotocol\/|openai|jose)/;
/** lib/ wraps each of these in one function. */
const WRAPPED_PACKAGE = /^(p-retry|p-limit|p-timeout|lru-cache|undici)\b/;

const getLayer = (path) => /^shared\/((?:turns\/)?[^/.]+)/.exec(path)?.[1];

function parseImports(file, source) {
  const pattern = /^(?:import|export|\})[^"\n]*\bfrom "([^"]+)"|^import "([^"]+)"|\bimport\(\s*"([^"]+)"/gm;
  return [...source.matchAll(pattern)]
    .map((match) => match[1] ?? match[2] ?? match[3])
    .map((specifier) => ({ specifier, path: specifier.startsWith(".") && posix.join(posix.dirname(file), specifier) }));
}

function isAllowed(file, { specifier, path }) {
  const layer = getLayer(file);
  if (!path) {
    if (WRAPPED_PACKAGE.test(specifier)) return layer === "lib";
    if (SERVICE_PACKAGE.test(specifier)) return getLevel(layer) >= ADAPTER_LEVEL || file === "shared/lib/azure-http.ts";
    return specifier !== "zod" || layer !== "domain";
  }
  if (path === "package.json") return layer === "lib";
  const targetLevel = getLevel(getLayer(path));
  return getLayer(path) === layer || (targetLevel >= 0 && targetLevel < getLevel(layer));
}

/** Files in no layer, such as `assistant.ts` and an adopter's own directories, may import anything. */
function findViolations(file, source) {
  if (getLevel(getLayer(file)) < 0) return [];
  return parseImports(file, source)
    .filter((target) => !isAllowed(file, target))
    .map(({ specifier }) => `${file} imports ${specifier}`);
}

/** `sources` maps paths to source text. Returns the files of one import cycle, type imports included. */
function findCycle(sources) {
  const acyclicFiles = new Set();
  function visit(file, ancestors) {
    if (ancestors.includes(file)) return [...ancestors.slice(ancestors.indexOf(file)), file];
    if (acyclicFiles.has(file) || !sources.has(file)) return undefined;
    for (const { path } of parseImports(file, sources.get(file))) {
      const cycle = path && visit(path, [...ancestors, file]);
      if (cycle) return cycle;
    }
    acyclicFiles.add(file);
    return undefined;
  }
  return sources
    .keys()
    .map((file) => visit(file, []))
    .find(Boolean);
}

const sources = new Map(
  globSync("shared/**/*.ts")
    .map((file) => file.replaceAll("\\", "/"))
    .filter((file) => getLevel(getLayer(file)) >= 0)
    .map((file) => [file, readFileSync(file, "utf8")]),
);

describe("import directions", () => {
  it("hold in every layer", () => {
    expect(new Set(sources.keys().map(getLayer))).toEqual(new Set(LEVELS.flat()));
    expect([...sources].flatMap(([file, source]) => findViolations(file, source))).toEqual([]);
  });

  it.each([
    ["shared/teams/a.ts", 'import { b } from "../mcp/index.ts";'],
    ["shared/turns/worker/a.ts", 'import type {\n  B,\n} from "../../storage/index.ts";'],
    ["shared/turns/execution/a.ts", 'import { b } from "../worker/worker.ts";'],
    ["shared/agent/a.ts", 'export * from "../conversation/store.ts";'],
    ["shared/agent/a.ts", 'import OpenAI from "openai";'],
    ["shared/domain/a.ts", 'import * as z from "zod";'],
    ["shared/mcp/a.ts", 'import pRetry from "p-retry";'],
    ["shared/mcp/deep/a.ts", 'const app = await import("../../app.ts");'],
    ["shared/app.ts", 'import "../local/azurite.ts";'],
    ["shared/doctor/a.ts", 'import { assistant } from "../assistant.ts";'],
  ])("are violated in %s by %j", (file, source) => {
    expect(findViolations(file, source)).toHaveLength(1);
  });

  it("do not restrict an adopter's own directory", () => {
    expect(findViolations("shared/hr-tools/leave.ts", 'import { defineTool } from "../index.ts";')).toEqual([]);
  });
});

describe("import cycles", () => {
  it("do not exist", () => expect(findCycle(sources)).toBeUndefined());

  it("are detected through a type import", () => {
    const cyclic = new Map([
      ["a.ts", 'import { b } from "./b.ts";'],
      ["b.ts", 'import type { A } from "./a.ts";'],
    ]);
    expect(findCycle(cyclic)).toEqual(["a.ts", "b.ts", "a.ts"]);
  });
});
