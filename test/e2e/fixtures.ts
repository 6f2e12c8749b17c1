import { afterAll, beforeEach } from "vitest";
import { SECOND } from "../../shared/lib/time.ts";
import {
  formatSearchResults,
  type InjectedFault,
  type McpTool,
  type ModelReply,
  type Script,
  startTestEnvironment,
  type TestEnvironment,
  type TestEnvironmentOptions,
} from "../support/environment.ts";

/** An instance writes usage totals at most every 250 ms, and a turn's HTTP response waits for that write. */
export const skipUsageWriteInterval = (environment: TestEnvironment): Promise<void> =>
  environment.advanceClock(SECOND / 4);

/** Starts an environment that is reset before each test and closed after the file's last one. */
export async function setUpEnvironment(options?: TestEnvironmentOptions): Promise<TestEnvironment> {
  const environment = await startTestEnvironment(options);
  afterAll(environment.close);
  beforeEach(() => {
    environment.reset();
    return skipUsageWriteInterval(environment);
  });
  return environment;
}

export const createPage = (pageNumber: number) => ({
  title: `Page ${pageNumber}`,
  url: `https://docs.example/${pageNumber}`,
  content: `What page ${pageNumber} says.`,
});

export const searchTool: McpTool = {
  name: "search",
  description: "Search the manual",
  readOnly: true,
  run: ({ pages = [1, 2, 3] }) => formatSearchResults(pages.map(createPage)),
};

export const sendMailTool: McpTool = { name: "send_mail", description: "Send a mail", run: () => "Sent." };

/** A model error that is not retried. */
export const UNAUTHORIZED_FAULT: InjectedFault = {
  status: 401,
  json: { error: { code: "401", message: "Wrong key" } },
};

/** Creates a model script that calls `toolName` once and then replies with `createReply(result)`. */
export const createToolCallScript =
  (
    toolName: string,
    args: object = {},
    createReply = (result: string): ModelReply | string => `Result: ${result}`,
  ): Script =>
  ({ toolResults, findToolName }) =>
    toolResults.length
      ? createReply(toolResults.at(-1))
      : { calls: [{ name: findToolName(toolName), arguments: args }] };

/** Returns the text of all messages in the most recent model call of the agent loop. */
export const getLastPrompt = ({ model }: Pick<TestEnvironment, "model">): string =>
  model.calls
    .at(-1)
    .messages.map(({ text }) => text)
    .join("\n");

/** Matches a string that contains all of `substrings`, in that order. */
export const createSequencePattern = (...substrings: string[]): RegExp =>
  new RegExp(substrings.map(RegExp.escape).join(".*"), "s");
