// Checks the model mock's wire format with OpenAI's client and its stream parsers.
import OpenAI from "openai";
import { afterAll, beforeEach, expect, it } from "vitest";
import { startMocks } from "../../local/mocks/index.ts";

const { model, origin, reset, close } = await startMocks();
afterAll(close);
beforeEach(reset);

const client = new OpenAI({
  baseURL: `${origin}/openai/v1`,
  apiKey: model.settings.AZURE_OPENAI_API_KEY,
  maxRetries: 0,
});
const searchTool = { type: "function", name: "search", parameters: { type: "object", properties: {} }, strict: false };
const userMessage = { role: "user", content: "Where?" };
const statelessRequest = { model: "main", store: false, include: ["reasoning.encrypted_content"], tools: [searchTool] };
const searchThenAnswer = ({ toolResults }) =>
  toolResults[0] ?? { calls: [{ name: "search", arguments: { query: "it" } }] };

it("requires a call's reasoning item and its output in the next Responses request", async () => {
  model.script = searchThenAnswer;
  const createResponse = (...input) =>
    client.responses.stream({ ...statelessRequest, input: [userMessage, ...input] }).finalResponse();
  const [reasoning, call] = (await createResponse()).output;
  const result = { type: "function_call_output", call_id: call.call_id, output: "In Paris." };

  await expect(createResponse(call, result)).rejects.toThrow(/required 'reasoning' item/);
  await expect(createResponse({ ...reasoning, encrypted_content: null }, call, result)).rejects.toThrow(/404/);
  await expect(createResponse(reasoning, call)).rejects.toThrow(/No tool output/);
  await expect(createResponse(result)).rejects.toThrow(/No tool call/);
  expect((await createResponse(reasoning, call, result)).output[1].content[0].text).toBe("In Paris.");
});

it("runs the same script through Chat Completions", async () => {
  model.script = searchThenAnswer;
  const tool = { ...searchTool, description: "", parse: JSON.parse, function: ({ query }) => `Found ${query}.` };
  const request = {
    model: "main",
    stream: true,
    messages: [userMessage],
    tools: [{ type: "function", function: tool }],
  };
  expect(await client.chat.completions.runTools(request).finalContent()).toBe("Found it.");
});

it.each([
  ["a dotted name", [{ ...searchTool, name: "a.b" }], "invalid_value"],
  ["a root without properties", [{ ...searchTool, parameters: { type: "object" } }], "invalid_function_parameters"],
  ["a loose schema in strict mode", [{ ...searchTool, strict: true }], "invalid_function_parameters"],
  [
    "an array without items",
    [{ ...searchTool, parameters: { type: "object", properties: { list: { type: "array" } } } }],
    "invalid_function_parameters",
  ],
  [
    "129 tools",
    Array.from({ length: 129 }, (_, index) => ({ ...searchTool, name: `t${index}` })),
    "array_above_max_length",
  ],
])("rejects %s", async (_, tools, code) => {
  await expect(client.responses.create({ ...statelessRequest, tools, input: "Hi" })).rejects.toMatchObject({
    status: 400,
    code,
  });
});

it("sends its text before a stream breaks", async () => {
  model.script = () => ({ text: "Half an ans", fault: "break" });
  let text = "";
  const readStream = async () => {
    for await (const event of await client.responses.create({ ...statelessRequest, input: "Hi", stream: true }))
      text += event.delta ?? "";
  };
  await expect(readStream()).rejects.toThrow();
  expect(text).toBe("Half an ans");
});
