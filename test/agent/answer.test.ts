import { describe, expect, it } from "vitest";
import { Answer } from "../../shared/agent/answer.ts";
import { CitationRegistry } from "../../shared/agent/citation-registry.ts";

describe("an answer", () => {
  function createAnswer(maxLength = 1000) {
    const deltas = [];
    return { deltas, answer: new Answer(new CitationRegistry([]), maxLength, (delta) => deltas.push(delta)) };
  }

  it("closes a code block that is still open before it adds a note", () => {
    const { answer, deltas } = createAnswer();
    answer.write("```js\nlet a");
    answer.addNote("Interrupted.");
    expect(answer.text).toBe("```js\nlet a\n```\n\nInterrupted.");
    expect(deltas.join("")).toBe(answer.text);
  });

  it("stops at its limit, but never inside a character", () => {
    const { answer } = createAnswer(4);
    answer.write("abc😀d");
    answer.write("more");
    expect([answer.text, answer.isFull]).toEqual(["abc", true]);
  });
});

describe("sources", () => {
  const createSource = (url) => ({ url, title: "Title", snippet: "Text" });

  it("keep their numbers, and links to one section of a page share one", () => {
    const registry = new CitationRegistry([{ number: 7, ...createSource("https://example.com/a") }]);
    const urls = [
      "https://EXAMPLE.com/a/#top",
      "https://example.com/b",
      "https://example.com/a?v=2",
      "https://example.com/a#/app",
      "https://example.com/a#rail",
      "https://example.com/a#hotel",
      "https://example.com/a/#rail",
    ];
    expect(urls.map((url) => registry.add(createSource(url)).number)).toEqual([7, 8, 9, 10, 11, 12, 11]);
  });

  it.each(["javascript:alert(1)", "file:///etc/hosts", "not a link", "https://user:secret@example.com"])(
    "exclude %s",
    (url) => {
      expect(new CitationRegistry([]).add(createSource(url))).toBeUndefined();
    },
  );
});
