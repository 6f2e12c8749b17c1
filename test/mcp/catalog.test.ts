import { readFileSync } from "node:fs";
import Ajv from "ajv";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import * as z from "zod";
import { defineTool } from "../../shared/agent/local-tool.ts";
import { buildToolName, buildToolPrefix } from "../../shared/mcp/names.ts";
import { repairSchema } from "../../shared/mcp/schema.ts";
import { createToolPolicy } from "../../shared/policy/tool-policy.ts";
import { captureLog, getToolIds, startTestServers } from "./fixtures.ts";
import { createReadTool, createTestService, createToolRequest, createWriteTool, invokeTool } from "./harness.ts";
import { computeHitRate, measureSelection } from "./selection/accuracy.ts";

const PROPERTY_OPTIONS = { seed: 7, numRuns: 300 };
const createLocalTool = (name) =>
  defineTool({ name, description: `Local ${name}`, input: z.object({}), run: () => "done" });
const measureSpecBytes = (tools) =>
  JSON.stringify(tools.map(({ name, description, parameters }) => ({ name, description, parameters }))).length;

async function connect(servers, environment = {}, localTools = []) {
  const mocks = await startTestServers(servers);
  const service = createTestService({ ...mocks.getConfiguredSettings(), ...environment });
  return (userName) => service.addToolServersToAgent(createToolRequest(userName, { localTools }));
}

describe("names", () => {
  it("are valid and distinct for any servers and tools", async () => {
    const part = fc.oneof(
      fc.string({ unit: fc.constantFrom("a", "_", ".", "-", "é"), minLength: 1, maxLength: 3 }),
      fc.string({ unit: "binary", minLength: 1 }).map((end) => "long".repeat(20) + end),
    );
    const property = fc.property(
      fc.uniqueArray(fc.tuple(part, part), { selector: JSON.stringify, size: "medium" }),
      (pairs) => {
        const names = pairs.map(([server, originalName]) => buildToolName(buildToolPrefix(server), originalName));
        expect(names.filter((name) => !/^[\w-]{1,64}$/.test(name))).toEqual([]);
        expect(new Set(names).size).toBe(pairs.length);
      },
    );
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  it("map back to the server's name for the tool", async () => {
    const originalName = `pages.${"history_".repeat(10)}list`;
    const [tool] = (await (await connect({ wiki: { tools: [createReadTool(originalName)] } }))()).listTools();
    expect((await invokeTool(tool)).parts[0].text).toBe(`ran ${originalName}`);
  });
});

describe("schemas", () => {
  const createObjectSchema = (properties, overrides = {}) => ({ type: "object", properties, ...overrides });
  const string = { type: "string" };
  it.each([
    [undefined, createObjectSchema({})],
    [
      { properties: { tags: { type: "array" } }, required: true },
      createObjectSchema({ tags: { type: "array", items: {} } }),
    ],
    [
      createObjectSchema({ index: { type: "Int", nullable: true, exclusiveMinimum: true }, s: "string" }),
      createObjectSchema({ index: { type: ["integer", "null"] }, s: string }),
    ],
    [
      createObjectSchema({ a: { $ref: "https://example.com/a" }, b: { $ref: "#/nowhere" } }),
      createObjectSchema({ a: {}, b: {} }),
    ],
    [
      createObjectSchema({ pair: { type: "array", items: [string, { type: "number" }] } }),
      createObjectSchema({ pair: { type: "array", items: { anyOf: [string, { type: "number" }] } } }),
    ],
    [
      {
        oneOf: [
          createObjectSchema({ id: string, by: { const: 1 } }, { required: ["id", "by"] }),
          createObjectSchema({ by: { const: 2 } }, { required: ["by"] }),
        ],
      },
      createObjectSchema({ id: string, by: { anyOf: [{ const: 1 }, { const: 2 }] } }, { required: ["by"] }),
    ],
    [
      {
        $ref: "#/definitions/Node",
        definitions: { Node: createObjectSchema({ next: { $ref: "#/definitions/Node" } }), Unused: {} },
      },
      createObjectSchema(
        { next: { $ref: "#/$defs/d0" } },
        { $defs: { d0: createObjectSchema({ next: { $ref: "#/$defs/d0" } }) } },
      ),
    ],
    [
      createObjectSchema({ type: string, items: string, title: { ...string, title: "Title" } }),
      createObjectSchema({ type: string, items: string, title: string }),
    ],
    [
      createObjectSchema({ a: { enum: [[1]], default: JSON.parse(`${"[".repeat(900)}${"]".repeat(900)}`) } }),
      createObjectSchema({ a: { enum: [[1]] } }),
    ],
  ])("are repaired (%#)", (schema, expected) => expect(repairSchema(schema)).toEqual(expected));

  it("are valid after repair, for any input", async () => {
    const keywords =
      "type properties items prefixItems required anyOf allOf oneOf $ref additionalProperties minimum nullable a";
    const { node } = fc.letrec((tie) => ({
      node: fc.dictionary(fc.constantFrom(...keywords.split(" ")), tie("value"), { maxKeys: 4 }),
      value: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom("array", "object", "a", "#", "#/properties/a", true, null, 1),
        tie("node"),
        fc.array(tie("value"), { maxLength: 2 }),
      ),
    }));
    const ajv = new Ajv();
    const property = fc.property(node, (schema) => {
      const expected = repairSchema({ ...schema, type: "object" });
      expect(ajv.validateSchema(expected) || ajv.errors).toBe(true);
      expect(expected).toMatchObject({ type: "object", properties: {} });
      expect(["anyOf", "allOf", "oneOf", "$ref"].filter((key) => key in expected)).toEqual([]);
      JSON.stringify(expected, (_, value) => {
        if (value?.type === "array") expect(value.items).toBeDefined();
        return value;
      });
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });
});

it("drops and logs only the malformed or rejected tools", async () => {
  const readLog = captureLog();
  const oversizedSchema = { properties: { code: { enum: Array.from({ length: 9000 }, (_, index) => `c${index}`) } } };
  const malformedTools = [
    null,
    { name: 7 },
    createReadTool("text", { inputSchema: { type: "string" } }),
    createReadTool("huge", { inputSchema: oversizedSchema }),
  ];
  const findTools = await connect({
    s: { tools: [...malformedTools, createReadTool("good"), createWriteTool("good"), createReadTool("refused")] },
  });
  const catalog = await findTools();
  catalog.removeTool("s__refused");
  for (const userCatalog of [catalog, await findTools("ben")]) {
    expect([userCatalog.size, userCatalog.selectTools("refused", ["s__refused"])]).toMatchObject([
      1,
      [{ id: "s/good", access: "read" }],
    ]);
  }
  expect(readLog().match(/mcp\.tool\.dropped/g)).toHaveLength(6);
});

describe("TOOL_POLICY", () => {
  it.each([
    [{}, "write", "write"],
    [{ "MAIL/get*": "read" }, "write", "read"],
    [{ "mail/Get": "read", "mail/*.": "read", "*l/*l/*": "read" }, "write", "write"],
    [{ "*": "ask" }, "read", "ask"],
    [{ "*": "ask", "mail/Get*": "read" }, "write", "read"],
    [{ "mail/*": "read", "*Message": "ask" }, "read", "ask"],
    [{ "mail/GetMessage": "read", "m*": "deny" }, "read", undefined],
  ])("%j makes a %s tool %s", (rules, declared, access) => {
    expect(createToolPolicy(rules)("mail/GetMessage", declared)).toBe(access);
  });

  it("as documented for Agent 365 lets its reads run, and none of its writes", () => {
    const [, documented] = /```json\s+(\{\s+"mcp_MailTools.*?)```/s.exec(readFileSync("docs/tools.md", "utf8"));
    const policy = createToolPolicy(JSON.parse(documented));
    const getAccessLevels = (...ids) => ids.map((id) => policy(`mcp_${id}`, "write"));
    expect(getAccessLevels("MailTools/SearchMessages", "ODSPRemoteServer/findFileOrFolder")).toEqual(["read", "read"]);
    expect(getAccessLevels("SharePointListsTools/sharepoint_createListItem", "CalendarTools/DeleteEventById")).toEqual([
      "write",
      undefined,
    ]);
  });

  it("covers local tools, and leaves no way to reach a denied one", async () => {
    const TOOL_POLICY = JSON.stringify({ "*/wipe": "deny", "*/look": "read" });
    const findTools = await connect(
      { s: { tools: [createReadTool("wipe"), createWriteTool("look")] } },
      { TOOL_POLICY },
      [createLocalTool("wipe"), createLocalTool("look")],
    );
    const catalog = await findTools();
    expect(catalog.listTools().map(({ id, access }) => `${id} ${access}`)).toEqual(["local/look read", "s/look read"]);
    expect([catalog.getTool("wipe"), catalog.getTool("s__wipe"), catalog.searchTools("wipe", 5)]).toEqual([
      undefined,
      undefined,
      [],
    ]);
  });
});

describe("a catalog of 2,000 tools", () => {
  const ledgerTools = Array.from({ length: 1998 }, (_, index) =>
    createReadTool(`ledger_${index}`, {
      description: `Read entries of group${index % 100}. ${"More words. ".repeat(40)}`,
    }),
  );
  const parkingTool = createReadTool("parkingAvailability", { description: "Check free spaces at an office" });
  const roomsTool = createReadTool("rooms", { description: "会議室を検索します" });
  const connectToLargeCatalog = () =>
    connect({ erp: { tools: [...ledgerTools, parkingTool, roomsTool], pageSize: 500 } }, {}, [
      createLocalTool("clock"),
    ]);

  it("selects only local tools and close matches", async () => {
    const catalog = await (await connectToLargeCatalog())();
    expect(catalog.size).toBe(2001);
    expect(getToolIds(catalog.selectTools("Hello, how are you?", []))).toEqual(["local/clock"]);
    expect(getToolIds(catalog.selectTools("Read me the free parking spaces", []))).toEqual([
      "local/clock",
      "erp/parkingAvailability",
    ]);
    expect(getToolIds(catalog.selectTools(`${"Pasted text. ".repeat(2000)} Where can I park?`, []))).toContain(
      "erp/parkingAvailability",
    );
    expect(getToolIds(catalog.searchTools("空いている会議室", 3))).toEqual(["erp/rooms"]);
    expect(getToolIds(catalog.searchTools("ledger 1234", 3))[0]).toBe("erp/ledger_1234");
    expect(catalog.describeServers()).toMatch(/^erp: ledger, [^\n]*parking/);
  });

  it("keeps its selection stable and bounded through a conversation", async () => {
    const catalog = await (await connectToLargeCatalog())();
    let previous = [];
    let reorderCount = 0;
    for (let index = 0; index < 24; index++) {
      const selected = catalog.selectTools(`ledger ${index}`, previous);
      const names = selected.map(({ name }) => name);
      expect(names).toEqual(expect.arrayContaining(["clock", `erp__ledger_${index}`]));
      expect(catalog.selectTools(`ledger ${index}`, names).map(({ name }) => name)).toEqual(names);
      if (previous.some((name, index) => names[index] !== name)) reorderCount++;
      previous = names;
    }
    expect(reorderCount).toBe(0);
    for (let index = 0; index < 12; index++) {
      const selected = catalog.selectTools(`group${index}`, previous);
      expect(selected.filter(({ description }) => description.includes(`group${index}.`)).length).toBeGreaterThan(9);
      expect(measureSpecBytes(selected)).toBeLessThan(33_000);
      previous = selected.map(({ name }) => name);
    }
  });

  it("is shared by users with equal lists", async () => {
    const findTools = await connectToLargeCatalog();
    const [ada, ben] = await Promise.all([findTools("ada"), findTools("ben")]);
    expect(ada.getTool("erp__rooms").parameters).toBe(ben.getTool("erp__rooms").parameters);
  });
});

it("computes document frequency over all of a user's servers, and searches no other server", async () => {
  const createDescribedTool = (name, description) => createReadTool(name, { description });
  const mocks = await startTestServers({
    common: { tools: Array.from({ length: 9 }, (_, index) => createDescribedTool(`t${index}`, "Amber things")) },
    own: {
      tools: [
        createDescribedTool("a", "Amber things"),
        createDescribedTool("b", "Beryl things"),
        createDescribedTool("c", "Beryl things"),
      ],
    },
  });
  mocks.gateway.intercept = ({ claims, sendJson }) =>
    claims.sub === "ben" && sendJson(200, mocks.listEntries().slice(1));
  const service = createTestService(mocks.gatewaySettings);
  const searchToolIds = async (userName, limit) =>
    getToolIds((await service.addToolServersToAgent(createToolRequest(userName))).searchTools("amber beryl", limit));
  expect(await searchToolIds("ada", 2)).toEqual(["own/b", "own/c"]);
  expect(await searchToolIds("ben", 9)).toEqual(["own/a", "own/b", "own/c"]);
});

it("matches a thesaurus phrase that contains stop words", async () => {
  const catalog = await (await connect({ s: { tools: [createReadTool("cancel"), createReadTool("tasks")] } }))();
  expect(getToolIds(catalog.searchTools("What are my To Dos?", 5))).toEqual(["s/tasks"]);
  expect(getToolIds(catalog.searchTools("She called off", 5))).toEqual(["s/cancel"]);
});

it("selects the expected tool for most of the tuning requests", async () => {
  const outcomes = await measureSelection();
  expect(computeHitRate(outcomes, "tuning", "direct")).toBe(1);
  expect(computeHitRate(outcomes, "tuning", "paraphrased")).toBeGreaterThan(0.8);
});
