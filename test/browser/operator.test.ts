import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { afterAll, expect, it } from "vitest";
import { getUserKey } from "../../shared/domain/keys.ts";
import { createOperator } from "../../shared/operator/index.ts";
import { createRating, createSampleTurn } from "../operator/sample-usage.ts";
import { ADA, createConversationKey, createHead, createTurn, TENANT_ID } from "../storage/samples.ts";
import { startStorageFixture } from "../storage/storage-fixture.ts";
import { launchChromium, saveScreenshot } from "./chromium.ts";

const FUNCTION_KEY = "a+b/c==&";
const MARKUP = '<img src="/loaded" onerror="document.title=1"></p><b>bold</b> &amp; "quoted"';

const storage = (await startStorageFixture()).createInstance();
const operator = createOperator({ BOT_TENANT_ID: TENANT_ID }, storage);
// Checks the key as the Functions host does, so a link that omits it gets HTTP 401.
const host = createServer(async (request, response) => {
  const { pathname, searchParams: query } = new URL(request.url, "http://host");
  if (query.get("code") !== FUNCTION_KEY) return response.writeHead(401).end();
  const path = pathname.replace(/^\/api\/operator\/?/, "");
  const { status, headers, body } = await operator.handleRequest({ method: request.method, path, query });
  response.writeHead(status, headers).end(body);
});
await once(host.listen(0, "127.0.0.1"), "listening");
const browser = await launchChromium();

afterAll(async () => {
  await browser.close();
  host.close();
});

async function openOperatorPage() {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  const [requests, consoleMessages] = [[], []];
  page.on("request", (request) => requests.push(request));
  page.on("console", (message) => consoleMessages.push(message.text()));
  await page.goto(`http://127.0.0.1:${host.address().port}/api/operator?code=${encodeURIComponent(FUNCTION_KEY)}`);
  return { page, requests, consoleMessages };
}

async function storeRatedTurns(turns, comment) {
  const key = createConversationKey();
  await storage.userStore.addConversation(getUserKey(ADA), key);
  await storage.store.commit(key, undefined, { head: createHead(turns.length), put: turns });
  for (const turn of turns) {
    await storage.usageStore.saveRating(createRating(key, turn, turn.seq % 5 ? "like" : "dislike", comment));
  }
}

it("charts a month of usage, paginates its ratings and downloads them", async () => {
  await Promise.all(
    Array.from({ length: 3000 }, (_, index) => storage.usageStore.recordTurn(createSampleTurn(index, 3000, index))),
  );
  const texts = { text: "How many days of leave do I have left?", answer: "You have 12 of your 30 days left [1]." };
  const ratedTurns = Array.from({ length: 30 }, (_, index) => createSampleTurn(index, 30, index + 1, texts));
  await storeRatedTurns(ratedTurns, "Quick, and it gave the source.");
  const { page, consoleMessages } = await openOperatorPage();
  await saveScreenshot(page, "operator", { fullPage: true, clip: { x: 0, y: 0, width: 1280, height: 1350 } });
  expect(await page.locator(".tiles").innerText()).toMatch(/Turns\s+3,000[\s\S]*Rated helpful\s+80%/);
  expect(await page.locator("figure h2").allInnerTexts()).toEqual(["Turns", "Latency", "Tokens", "Ratings"]);
  expect(await page.getByRole("img", { name: "Turns by day" }).locator(".brand rect").count()).toBeGreaterThan(27);
  expect(await page.locator("#tools tr").nth(1).innerText()).toContain("learn/docs_search");
  const newest = await page.locator("article").first().innerText();
  for (const part of [
    texts.text,
    texts.answer,
    "Leave policy",
    ratedTurns[29].result.toolCalls[0].toolId,
    ratedTurns[29].traceId,
  ]) {
    expect(newest).toContain(part);
  }
  expect(consoleMessages).toEqual([]);

  await page.getByRole("link", { name: "Older" }).click();
  await expect.poll(() => page.locator("article").count()).toBe(10);
  await page.getByRole("link", { name: "Not helpful" }).click();
  await expect.poll(() => page.locator("article").count()).toBe(6);
  const download = page.waitForEvent("download");
  await page.locator("#ratings").getByRole("link", { name: "CSV" }).click();
  expect((await readFile(await (await download).path(), "utf8")).match(/"(dis)?like"/g)).toEqual(
    Array(6).fill('"dislike"'),
  );

  await page.setViewportSize({ width: 380, height: 800 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
  await page.getByLabel("From").fill("2999-01-01");
  await page.getByRole("button", { name: "Show" }).click();
  await page.getByText("from must not be later than to").waitFor();
});

it("renders text from users and tools as plain text, and loads no other resource", async () => {
  const citations = [{ number: 1, url: "javascript:alert(1)", title: MARKUP, snippet: "" }];
  const outcome = { kind: "answer", text: MARKUP, citations, followUps: [] };
  const turn = createTurn(1, {
    text: MARKUP,
    at: Date.now() - 20_000,
    result: { outcome, toolCalls: [{ toolId: MARKUP, status: "error", ms: 1 }] },
  });
  await Promise.all([storage.usageStore.recordTurn(turn), storeRatedTurns([turn], MARKUP)]);
  const { page, requests } = await openOperatorPage();
  expect((await page.locator("main").innerText()).split(MARKUP)).toHaveLength(7);
  expect(await page.locator("img, article a").count()).toBe(0);
  expect(requests).toHaveLength(1);
});

it("replays threat reports, and erases a user only after confirmation", async () => {
  await storeRatedTurns([createTurn(1, { at: Date.now() - 20_000 })], "Remove me");
  await storage.reportBacklog.storeUndelivered({ key: createConversationKey(), seq: 1 });
  const { page, requests } = await openOperatorPage();
  await page.getByRole("button", { name: "Replay" }).click();
  await page.getByRole("link", { name: "Back to the overview" }).click();
  await page.getByLabel("Person").fill(ADA.objectId);
  expect(await page.locator(".alert").count()).toBe(0);
  await page.getByRole("button", { name: "Erase…" }).first().click();
  expect(await page.locator(".dialog").innerText()).toMatch(/turns\s+1\s+ratings\s+1/);
  await page.getByRole("button", { name: "Erase for good" }).click();
  await page.getByRole("link", { name: "Back to the overview" }).click();
  await page.getByText("No ratings in this period.").waitFor();
  expect(requests.filter((request) => request.headers().referer)).toEqual([]);
});
