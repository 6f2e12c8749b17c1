import { expect, it } from "vitest";
import { createAnswer, startBot } from "./harness.ts";

const bot = startBot();

it.each([true, false])("a reply names its prompt only if that was targeted (%s)", async (targeted) => {
  const chat = bot.createChat("groupChat");
  const caller = chat.createCaller({ targeted });
  await chat.openReply({}, caller).finish(createAnswer("Done."));
  const [{ activity, hasAiLabel }] = chat.messages;
  expect(hasAiLabel).toBe(true);
  expect(activity.entities.filter(({ type }) => type === "targetedMessageInfo")).toEqual(
    targeted ? [{ type: "targetedMessageInfo", messageId: caller.address.activityId }] : [],
  );
});
