import { expect, it } from "vitest";
import { startBot } from "./harness.ts";

const bot = startBot();
const parseText = async (text: string, options?: object): Promise<string> =>
  (await bot.createChat().submitMessage(text, options))[1].text;

it.each([
  ["10<sup>3</sup> l of H<sub>2</sub>O", "103 l of H2O", "10^3 l of H_2O"],
  ["2<sup>n+1</sup>", "2n+1", "2^(n+1)"],
  ["Order <s>100 </s>10", "Order 100 10", "Order ~~100~~ 10"],
  ["<del>a</del> <strike><b>b</b></strike>", "a b", "~~a~~ ~~b~~"],
  ['<span style="text-decoration: line-through">a<br>b</span> c', "a b c", "~~a~~\n~~b~~ c"],
])("reads %s from the text or from its HTML copy", async (html, plainText, expected) => {
  expect(await parseText(html)).toBe(expected);
  const attachments = [{ contentType: "text/html", content: `<p>${html}</p>` }];
  expect(await parseText(plainText, { attachments })).toBe(expected);
});
