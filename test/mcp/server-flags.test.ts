import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { settingSchemas } from "../../shared/settings.ts";

const readJson = (path: string) => JSON.parse(readFileSync(path, "utf8"));

it("connects no server by default", () => {
  expect(settingSchemas.MCP_SERVERS.parse(undefined)).toEqual([]);
});

it("names Microsoft Learn as public in the sample settings and the parameter file", () => {
  const sample = readJson("local.settings.sample.json").Values.MCP_SERVERS;
  const parameter = readJson("infra/main.parameters.json").parameters.appSettings.value.MCP_SERVERS;
  expect(JSON.parse(sample)).toEqual(parameter);
  expect(settingSchemas.MCP_SERVERS.parse(sample)).toMatchObject([{ name: "learn", public: true }]);
});

it.each(["public", "internal"])("rejects a %s flag that is not a boolean", (flag) => {
  const servers = JSON.stringify([{ name: "wiki", url: "https://wiki.example", [flag]: "false" }]);
  expect(settingSchemas.MCP_SERVERS.safeParse(servers).error?.issues).toMatchObject([{ path: [0, flag] }]);
});
