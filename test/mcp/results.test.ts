import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { convertResult } from "../../shared/mcp/results.ts";
import { createTextResult } from "./harness.ts";

const url = "https://example.com/a";
const createJsonResult = (value) => createTextResult(JSON.stringify(value, null, 2));
const createBlockResult = (...content) => ({ content });
const getTexts = (result, args) => convertResult(result, args).parts.map((part) => part.text ?? part.mediaType);
const getSources = (result, args) => convertResult(result, args).parts.flatMap(({ source }) => source ?? []);

describe("sources", () => {
  const hit = { title: "Timers", content: "Body", contentUrl: url };
  it.each([
    ["Learn search", { ...createJsonResult({ results: [hit] }), structuredContent: { results: [hit] } }],
    ["a bare array", createJsonResult([{ title: "Timers", content: "Body", url }])],
    ["structured content alone", { structuredContent: { data: { results: [hit] } } }],
    [
      "Learn code samples",
      createJsonResult({
        results: [{ description: "description: Timers\npackage: x\nlanguage: ts", codeSnippet: "go()", link: url }],
      }),
      "Timers",
    ],
    [
      "a resource link",
      createBlockResult({ type: "resource_link", uri: url, name: "t.md", title: "Timers", description: "Body" }),
    ],
    ["OpenAI search", createJsonResult({ results: [{ id: "1", title: "Timers", url }] }), ""],
    ["OpenAI fetch", createJsonResult({ id: "1", title: "Timers", text: "Body", url, metadata: {} })],
    ["Brave", createJsonResult({ url, title: "Timers", description: "Body" })],
    ["Tavily", createTextResult(`Detailed Results:\n\nTitle: Timers\nURL: ${url}\nContent: Body`)],
    ["Exa", createTextResult(`Title: Timers\r\nURL: ${url}\r\nAuthor: N/A\r\nHighlights:\r\nBody\r\n\r\n---\r\n`)],
    ["Graph mail", createJsonResult({ value: [{ id: "m1", subject: "Timers", bodyPreview: "Body", webLink: url }] })],
    [
      "Graph search",
      createJsonResult({
        value: [{ hitsContainers: [{ hits: [{ summary: "Body", resource: { name: "Timers", webUrl: url } }] }] }],
      }),
    ],
  ])("are found in %s", (_, result, snippet = "Body") => {
    expect(getSources(result)).toEqual([{ url, title: "Timers", snippet }]);
  });

  it("are the page that a read fetched, unless it failed", () => {
    const page = createTextResult("---\n# Timers\n\nBody");
    expect(getSources(page, { url })).toEqual([{ url, title: "Timers", snippet: "Body" }]);
    expect(convertResult({ ...page, isError: true }, { url })).toEqual({ status: "error", parts: page.content });
  });

  it("have a snippet without Markdown syntax, which the model still sees", () => {
    const content = "## Run\n**First** see [the `az` guide](https://example.com/az):\n```sh\naz login\n```";
    expect(convertResult(createJsonResult({ url, title: "T", content })).parts).toMatchObject([
      { text: content, source: { snippet: "Run\nFirst see the az guide:\n\naz login" } },
    ]);
  });

  it("use their URL as the title when they have none", () => {
    const untitled = [
      createBlockResult({ type: "resource", resource: { uri: url, text: "Body" } }),
      createTextResult(`Title: N/A\nURL: ${url}\nText: Body`),
    ];
    for (const result of untitled)
      expect(getSources(result)).toEqual([{ url, title: "example.com/a", snippet: "Body" }]);
  });

  it("are web links of the record itself", () => {
    const links = ["javascript:alert(1)", "file:///a", "https://user:secret@example.com/", "/relative"];
    const records = [...links.map((link) => ({ title: "T", url: link })), { title: "T", author: { name: "Ada", url } }];
    expect(convertResult(createJsonResult(records)).parts).toEqual([{ type: "text", text: JSON.stringify(records) }]);
  });

  it("keep every other field for the model, including long ids", () => {
    const result = createTextResult(
      `{"total": 7, "value": [{"id": 12345678901234567890, "subject": "S", "bodyPreview": "B", "webLink": "${url}"}]}`,
    );
    expect(getTexts(result)).toEqual(['{"id":"12345678901234567890"}\nB', '{"total":7}']);
  });
});

it.each([
  [
    "repeats it as JSON",
    { ...createTextResult('{"city": "Malm\\u00f6"}'), structuredContent: { city: "Malmö" } },
    ['{"city":"Malm\\u00f6"}'],
  ],
  [
    "repeats it as prose",
    { ...createTextResult("Oslo: 3 degrees"), structuredContent: { city: "Oslo", degrees: 3 } },
    ["Oslo: 3 degrees", '{"city":"Oslo","degrees":3}'],
  ],
  [
    "has a block for each item",
    {
      content: [...createTextResult("a").content, ...createTextResult("b").content],
      structuredContent: { result: ["a", "b"] },
    },
    ["a", "b"],
  ],
  [
    "only summarizes it",
    { ...createTextResult("Found one."), structuredContent: { city: "Oslo" } },
    ["Found one.", '{"city":"Oslo"}'],
  ],
])("includes structured content once when the text %s", (_, result, expected) =>
  expect(getTexts(result)).toEqual(expected),
);

it("keeps the images that a model accepts, and marks omitted content", () => {
  const createImageBlock = (overrides) => ({ type: "image", mimeType: "image/png", data: "AAAA", ...overrides });
  const result = createBlockResult(
    createImageBlock({ mimeType: "image/svg+xml" }),
    createImageBlock({ data: "A".repeat(4_000_004) }),
    { type: "audio", mimeType: "audio/wav", data: "AAAA" },
    { type: "hologram" },
    { type: "resource", resource: { uri: "demo://a", mimeType: "text/plain", blob: btoa("Body") } },
    ...Array(5).fill(createImageBlock()),
  );
  expect(getTexts(result)).toEqual([
    "[image left out: image/svg+xml]",
    "[image left out: too large]",
    "[content left out: audio/wav]",
    "[content left out: hologram]",
    "demo://a\nBody",
    ...Array(4).fill("image/png"),
    "[image left out: too many]",
  ]);
});

it("shows every value of any JSON result exactly once", async () => {
  const keys = fc.constantFrom("title", "name", "content", "text", "description", "results", "value", "resource", "id");
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 4 },
      fc.constant("VALUE"),
      fc.array(tie("tree"), { maxLength: 3 }),
      fc
        .tuple(fc.dictionary(keys, tie("tree"), { maxKeys: 4 }), fc.boolean())
        .map(([record, linked]) => (linked ? { ...record, url } : record)),
    ),
  }));
  const property = fc.property(tree, fc.boolean(), fc.boolean(), (shape, asText, asStructure) => {
    let count = 0;
    const document = JSON.stringify([shape]).replaceAll("VALUE", () => `<${count++}>`);
    const result = {
      ...((asText || !asStructure) && createTextResult(document)),
      ...(asStructure && { structuredContent: JSON.parse(document) }),
    };
    const partTexts = convertResult(result).parts.map((part) => `${part.source?.title} ${part.text}`);
    expect((partTexts.join().match(/<\d+>/g) ?? []).sort()).toEqual((document.match(/<\d+>/g) ?? []).sort());
  });
  await fc.assert(property, { seed: 7, numRuns: 500 });
});

it("changes nothing but the whitespace of JSON that has no source", async () => {
  const property = fc.property(
    fc.array(fc.oneof(fc.jsonValue(), fc.string({ unit: fc.constantFrom('"', "\\", " ", "12345678") }))),
    (value) => {
      expect(getTexts(createJsonResult(value))).toEqual([JSON.stringify(value)]);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 300 });
  const escapes = `[1234567890123456789,"${"\\n".repeat(3_000_000)}"]`;
  expect(getTexts(createTextResult(escapes))[0]).toHaveLength(escapes.length);
});
