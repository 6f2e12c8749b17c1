// The duration of typical turns, each in a new conversation.
import type { BotMessage, ChatScope, Script, TestEnvironmentOptions } from "../support/environment.ts";
import { createHandbookSearchTool, generateText } from "../support/sample-data.ts";
import {
  createSearchScript,
  hasCitations,
  type Measurements,
  measureMedians,
  measureReply,
  SEARCH_QUESTION,
  withEnvironment,
} from "./measure.ts";

const ANSWER = generateText(400);
const LONG_MESSAGE = generateText(50_000);

const isPlainAnswer = ({ text }: BotMessage): boolean => text === ANSWER;
const answerDirectly: Script = () => ANSWER;
const searchOnce = createSearchScript(ANSWER);
const searchTenTimes: Script = (call) => {
  if (call.toolResults.length) return searchOnce(call);
  const name = call.findToolName("search_handbook") ?? "";
  return { calls: Array.from({ length: 10 }, (_, index) => ({ name, arguments: { query: `page ${index}` } })) };
};

const options: TestEnvironmentOptions = {
  configureMocks: (mocks) => mocks.mountMcpServer("handbook", { tools: [createHandbookSearchTool()] }),
};

export const runBenchmark = (): Promise<Measurements> =>
  withEnvironment(options, (environment) => {
    async function measureTurn(
      scope: ChatScope,
      script: Script,
      isExpected: (reply: BotMessage) => boolean,
      text = SEARCH_QUESTION,
    ): Promise<number> {
      environment.model.script = script;
      const chat = environment.createChat({ scope });
      return (await measureReply(chat, () => chat.sendMessage(text), isExpected)).durationMs;
    }
    return measureMedians(async () => ({
      "plain turn, ms": await measureTurn("personal", answerDirectly, isPlainAnswer),
      "plain turn on a 50,000-character message, ms": await measureTurn(
        "personal",
        answerDirectly,
        isPlainAnswer,
        LONG_MESSAGE,
      ),
      "turn with one tool call, ms": await measureTurn("personal", searchOnce, hasCitations),
      "turn with ten tool calls, ms": await measureTurn("personal", searchTenTimes, hasCitations),
      "group turn with one tool call, ms": await measureTurn("groupChat", searchOnce, hasCitations),
    }));
  });
