import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { readLocalSettings } from "../../local/cli/local-settings.ts";
import { createTemporaryDirectory } from "../runner/process.ts";

function parseSettingsFile(contents, environment = {}, directory = createTemporaryDirectory()) {
  const file = join(directory, "local.settings.json");
  if (contents !== undefined) writeFileSync(file, contents);
  return readLocalSettings(file, environment);
}

const VALID_FILE = '{\n  "Values": {\n    "URL": "https://a.example//b",\n    "NAME": "Zoë"\n  }\n}\n';

it.each([
  ["as plain JSON", VALID_FILE],
  ["with a byte order mark and CRLF", `\uFEFF${VALID_FILE.replaceAll("\n", "\r\n")}`],
  ["with comments", VALID_FILE.replace("{\n", "{ // mine\n /* old */")],
  ["with a trailing comma", VALID_FILE.replace('"Zoë"', '"Zoë",')],
  ["with the sample's empty line left below a filled one", VALID_FILE.replace('"Zoë"', '"Zoë", "URL": ""')],
])("reads a file saved %s", (_how, contents) => {
  expect(parseSettingsFile(contents)).toEqual({ URL: "https://a.example//b", NAME: "Zoë" });
});

it("converts values that are not strings to text", () => {
  const values = '"A": 12345678901234567890, "B": false, "C": null, "D": [{ "name": "docs", /* ours */ }]';
  expect(parseSettingsFile(`{"Values": {${values}}}`)).toEqual({
    A: "12345678901234567890",
    B: "false",
    D: '[{"name":"docs"}]',
  });
});

it("gives precedence to the environment, unless its value is empty", () => {
  expect(parseSettingsFile(VALID_FILE, { URL: "", NAME: "Ada" })).toEqual({ URL: "https://a.example//b", NAME: "Ada" });
});

it("accepts a missing or empty file", () => {
  expect([parseSettingsFile(undefined, { A: "1" }), parseSettingsFile("\n", { A: "1" })]).toEqual([
    { A: "1" },
    { A: "1" },
  ]);
});

it.each([
  [VALID_FILE.replace('b",', 'b"'), "comma expected in line 4"],
  [VALID_FILE.replace('"Zoë"', "“Zoë”"), "invalid symbol in line 4. Use straight double quotes"],
  [VALID_FILE.replace("Zoë", "C:\\Zoë"), "invalid escape character in line 4"],
  [Buffer.from(`\uFEFF${VALID_FILE}`, "utf16le"), "is not UTF-8"],
  [Buffer.from(VALID_FILE, "latin1"), "is not UTF-8"],
  ['{"NAME": "Zoë"}', 'inside "Values"'],
  ["[]", 'inside "Values"'],
  ['{"IsEncrypted": true, "Values": {"NAME": "Zoë"}}', "is encrypted"],
  [VALID_FILE.replace('"URL"', '"NAME"'), "sets NAME a second time in line 4"],
])("names the cause and no value for invalid file %#", (contents, cause) => {
  expect(() => parseSettingsFile(contents)).toThrow(cause);
  expect(() => parseSettingsFile(contents)).not.toThrow("Zoë");
});

it("reads back any values that JSON can hold", async () => {
  const directory = createTemporaryDirectory();
  const values = fc.dictionary(
    fc.stringMatching(/^[A-Z_]{1,9}$/),
    fc.string({ unit: "binary" }).filter((text) => !!text.trim()),
  );
  await fc.assert(
    fc.property(
      values,
      (Values) => void expect(parseSettingsFile(JSON.stringify({ Values }), {}, directory)).toEqual(Values),
    ),
    { seed: 1 },
  );
});
