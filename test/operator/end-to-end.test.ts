import { afterAll, beforeEach, expect, it } from "vitest";
import { sendRequest } from "../../shared/lib/http.ts";
import { createBarrier, createTestUser, startTestEnvironment, waitUntil } from "../support/environment.ts";

const environment = await startTestEnvironment();
afterAll(environment.close);
beforeEach(environment.reset);

const exportUser = async ({ id }) => (await environment.requestRoute(`/api/operator/export?person=${id}`)).json();

it("shows a rating given in Teams beside its exchange, only with the function key", async () => {
  environment.model.script = () => "Thirty days.";
  const chat = environment.createChat();
  const answer = await chat.sendAndWaitForReply("How much leave?");
  await chat.sendFeedback(answer.id, "dislike", { feedbackText: "It is 28" });
  const { ratings } = (await environment.requestRoute("/api/operator/ratings.json")).json();
  expect(ratings).toMatchObject([{ comment: "It is 28", question: "How much leave?", answer: "Thirty days." }]);
  expect((await environment.requestRoute("/api/operator")).bytes.toString()).toContain(ratings[0].traceId);
  expect((await sendRequest(`${environment.bot.origin}/api/operator/`)).status).toBe(401);
});

it("erases a user during their turn, and later turns of the group do not see their messages", async () => {
  const [ines, omar] = [createTestUser("Ines"), createTestUser("Omar")];
  const group = environment.createChat({ scope: "groupChat", user: ines });
  await group.sendAndWaitForReply("My badge is 4711");
  const barrier = createBarrier();
  environment.model.script = () => barrier.wait().then(() => "Noted.");
  const runningTurn = group.sendMessage("My locker is 0815");
  await barrier.reached;
  expect((await exportUser(ines)).conversations[0].turns).toHaveLength(2);
  await environment.requestRoute(`/api/operator/erase?person=${ines.aadObjectId}`, "POST");
  barrier.release();
  await runningTurn;
  environment.model.script = ({ messages }) =>
    /4711|0815/.test(JSON.stringify(messages)) ? "Remembered." : "Forgotten.";
  await group.asUser(omar).sendMessage("What did she say?");
  await waitUntil("the next answer", () => group.texts.includes("Forgotten."));
  expect((await group.loadTurns()).map(({ user }) => user.name)).toEqual(["Omar"]);
  expect((await exportUser(ines)).conversations).toEqual([]);
});
