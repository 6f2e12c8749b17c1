import { afterAll, expect, it } from "vitest";
import { BOT, startTestEnvironment } from "../support/environment.ts";
import { getLastPrompt } from "./fixtures.ts";

const environment = await startTestEnvironment({ settings: { FOLLOW_UPS: "off" } });
afterAll(environment.close);

it("an app upgrade erases nothing", async () => {
  const chat = environment.createChat();
  await chat.sendAndWaitForReply("The code is 4471");
  await chat.postActivity(chat.createActivity("installationUpdate", { action: "remove-upgrade" }));
  await chat.postActivity(chat.createActivity("conversationUpdate", { membersRemoved: [BOT] }));
  await chat.postActivity(chat.createActivity("installationUpdate", { action: "add-upgrade" }));
  await chat.sendAndWaitForReply("What do you know?");
  expect(getLastPrompt(environment)).toContain("4471");
});

it.each(["personal", "groupChat"])(
  "a removal that arrives after a reinstall keeps a %s chat's later turns",
  async (scope) => {
    const chat = environment.createChat({ scope });
    await chat.sendAndWaitForReply("The code is 4471");
    const removal = chat.createActivity("installationUpdate", { action: "remove" });
    await chat.installApp();
    await chat.sendAndWaitForReply("The door is blue");
    for (const id of ["f:first", "f:second"]) expect((await chat.postActivity({ ...removal, id })).status).toBe(200);
    expect(JSON.stringify(await chat.loadTurns()).includes("The code is 4471")).toBe(scope !== "personal");
    await chat.sendAndWaitForReply("What do you know?");
    expect(getLastPrompt(environment)).toContain("blue");
    expect(getLastPrompt(environment)).not.toContain("4471");
  },
);
