import { expect, it } from "vitest";
import { parseMessageHtml } from "../../shared/teams/html.ts";

it.each([
  ["10<sup>3</sup>5", "10^(3)5"],
  ["10<sup>3</sup><b>5</b>", "10^(3)5"],
  ["10<sup>3</sup>.5", "10^(3).5"],
  ["x<sup>2</sup>y a<sub>i</sub>b", "x^(2)y a_(i)b"],
  ["5 m<sup>2</sup>. H<sub>2</sub>O", "5 m^2. H_2O"],
  ["typed 10^35", "typed 10^35"],
])("converts %s to %s", (html, expected) => {
  expect(parseMessageHtml(html, "").text).toBe(expected);
});
