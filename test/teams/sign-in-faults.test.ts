import { describe, expect, it, vi } from "vitest";
import { wording } from "../../shared/wording.ts";
import { startFakeClockBot, useFakeClock } from "./fake-clock.ts";
import { createSignInQuestion, mocks } from "./harness.ts";

vi.mock("../../shared/lib/http.ts", async (importOriginal) => ({ ...(await importOriginal()), sendRequest: vi.fn() }));
useFakeClock();

describe("the sign-in card is never posted twice", () => {
  const isCard = ({ json }) => json?.attachments;

  it.each([
    ["a lost response", { dropConnection: true, afterHandling: true }, wording.signIn.cardInDoubt, 1],
    ["a 504", { status: 504 }, wording.signIn.cardInDoubt, 0],
    ["a 429", { status: 429 }, wording.signIn.needed("Mail"), 1],
    ["a 503", { status: 503 }, wording.signIn.needed("Mail"), 1],
  ])("after %s", async (_, fault, notice, cardCount) => {
    const chat = startFakeClockBot().createChat();
    chat.injectFault({ ...fault, when: isCard });
    await chat.openReply().finish(createSignInQuestion());
    expect([chat.getTexts()[0], chat.messages.filter(({ signInCard }) => signInCard).length]).toEqual([
      notice,
      cardCount,
    ]);
  });

  it.each(["personal", "groupChat"])("after a crash directly after the post, in a %s", async (scope) => {
    const chat = startFakeClockBot().createChat(scope);
    const reply = chat.openReply();
    const { save } = reply.owner;
    reply.owner.save = (state) => (chat.getRequests().some(isCard) ? Promise.reject(new Error("crash")) : save(state));
    await expect(reply.finish(createSignInQuestion())).rejects.toThrow("crash");
    reply.owner.save = save;
    await reply.reopen().finish(createSignInQuestion());
    expect(chat.messages).toMatchObject([{ text: wording.signIn.cardInDoubt }, { signInCard: {} }]);
  });
});

describe("the token service client", () => {
  const { userTokens } = mocks;
  const TOKEN_RESPONSE = { status: 200, json: { token: "user-token" } };
  const bot = startFakeClockBot();
  const getToken = (connection = "agent365") => bot.teams.signIns.getToken(bot.createChat().createCaller(), connection);

  it("retries one failure, and never reports an outage as signed out", async () => {
    userTokens.injectFault({ dropConnection: true });
    userTokens.injectFault(TOKEN_RESPONSE);
    expect(await getToken()).toBe("user-token");
    userTokens.injectFault({ status: 503, times: 2 });
    await expect(getToken()).rejects.toMatchObject({ code: "unavailable" });
  });

  it("waits for a Retry-After of up to 2 s, and fails without a retry on a longer one", async () => {
    userTokens.injectFault({ status: 429, headers: { "retry-after": "2" } });
    userTokens.injectFault(TOKEN_RESPONSE);
    expect(await getToken()).toBe("user-token");
    expect(userTokens.requests[1].receivedAt - userTokens.requests[0].receivedAt).toBeGreaterThan(1990);
    userTokens.injectFault({ status: 429, headers: { "retry-after": "3" } });
    await expect(getToken()).rejects.toMatchObject({ code: "unavailable" });
    expect(userTokens.requests).toHaveLength(3);
  });

  it("waits for a slow response while the service responds to other requests", async () => {
    const isSlow = ({ query }) => query.get("connectionName") === "agent365";
    userTokens.injectFault({ ...TOKEN_RESPONSE, delayMs: 5000, times: Infinity, when: isSlow });
    userTokens.injectFault({ status: 404, times: Infinity });
    setInterval(() => getToken("other"), 200);
    expect(await getToken()).toBe("user-token");
  });

  it("times out when the service responds to no request", async () => {
    userTokens.injectFault({ delayMs: Infinity, times: Infinity });
    await expect(getToken()).rejects.toMatchObject({ code: "unavailable", cause: { code: "timeout" } });
  });
});
