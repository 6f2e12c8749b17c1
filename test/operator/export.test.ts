import { expect, it } from "vitest";
import { ADA, BEN, createHead, createTurn } from "../storage/samples.ts";
import { GROUP_KEY, startOperatorFixture } from "./operator-fixture.ts";

const { createTableClient, createTestOperator } = await startOperatorFixture();

it.each([
  ["GET", "export"],
  ["POST", "erase"],
])("%s %s reads no other user's turn for a user with one turn in a group", async (method, route) => {
  const { addTurns, requestRoute } = createTestOperator();
  const turns = Array.from({ length: 90 }, (_, index) => createTurn(index + 1, { user: index === 9 ? ADA : BEN }));
  await addTurns(GROUP_KEY, turns, [], { ...createHead(90), firstFilterableSeq: 5 });
  // Reading an unreadable turn would fail the request.
  await createTableClient("conversations").updateEntity({ partitionKey: GROUP_KEY, rowKey: "1:9999999979", v: 2 });
  const { status, json } = await requestRoute(`${route}?person=${ADA.objectId}`, method);
  expect([status, json.erased?.turns ?? json.conversations[0].turns.length]).toEqual([200, 1]);
});

it("exports a conversation that exceeds a page in several, with each turn once", async () => {
  const { addTurns, requestRoute } = createTestOperator();
  await addTurns(
    GROUP_KEY,
    [1, 2, 3].map((seq) => createTurn(seq, { answer: "a".repeat(seq === 1 ? 1 : 15_100_000) })),
  );
  const firstPage = (await requestRoute("export?conversation=19:group")).json;
  const lastPage = (await requestRoute(`export?conversation=19:group&cursor=${firstPage.cursor}`)).json;
  const summarizePage = ({ complete, conversations }) => [complete, conversations[0].turns.map(({ seq }) => seq)];
  expect([firstPage, lastPage].map(summarizePage)).toEqual([
    [false, [2, 3]],
    [undefined, [1]],
  ]);
});

it("exports a file that an edit stored", async () => {
  const { addTurns, requestRoute, fileStore } = createTestOperator();
  const file = { name: "plan.txt", type: "text", mediaType: "text/plain", blobIndex: 17_990_000_000_000 };
  await addTurns(GROUP_KEY, [createTurn(1, { result: { files: [file] } })]);
  await fileStore.put(GROUP_KEY, 1, file.blobIndex, Buffer.from("Plan"));
  const [{ id, base64 }] = (await requestRoute("export?conversation=19:group")).json.conversations[0].files;
  expect([base64, (await requestRoute(`export/file?file=${id}`)).json.base64]).toEqual([btoa("Plan"), btoa("Plan")]);
});
