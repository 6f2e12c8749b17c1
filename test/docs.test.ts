import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { marked } from "marked";
import { describe, expect, it } from "vitest";

const readText = (file) => readFileSync(file, "utf8");
const listMarkdownFiles = (directory) =>
  readdirSync(directory)
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(directory, name));
const pages = [...listMarkdownFiles("."), ...listMarkdownFiles("docs")];
const { scripts } = JSON.parse(readText("package.json"));

function findTokens(text, ...types) {
  const tokens = [];
  marked.parse(text, { walkTokens: (token) => void tokens.push(token) });
  return tokens.filter(({ type }) => types.includes(type));
}

/** Returns the anchors that GitHub generates for the headings in `text`. */
const listAnchors = (text) =>
  findTokens(text, "heading").map((heading) =>
    heading.text
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );

function findBrokenLinks(page, text) {
  return findTokens(text, "link", "image")
    .map(({ href }) => href)
    .filter((href) => {
      if (/^[a-z]+:/.test(href)) return false;
      const [path, anchor] = href.split("#");
      const target = path ? join(dirname(page), decodeURI(path)) : page;
      if (!existsSync(target)) return true;
      return anchor && target.endsWith(".md") && !listAnchors(readText(target)).includes(anchor);
    });
}

const findUnknownScripts = (text) =>
  [...text.matchAll(/\bnpm run (?:-[\w-]+ )*(\w[\w:-]*)/g)].map(([, name]) => name).filter((name) => !scripts[name]);

describe.each(pages)("%s", (page) => {
  it("links to files and headings that exist", () => expect(findBrokenLinks(page, readText(page))).toEqual([]));
  it("names npm scripts that exist", () => expect(findUnknownScripts(readText(page))).toEqual([]));
});

it("reaches every page from the README", () => {
  const linked = findTokens(readText("README.md"), "link").map(({ href }) => join(href.split("#")[0]));
  expect(linked).toEqual(expect.arrayContaining(listMarkdownFiles("docs")));
});

it("detects a missing file, heading and script", () => {
  const text = "[a](gone.md) [b](settings.md#gone) [c](settings.md#settings) `npm run gone`, `npm run build`";
  expect(findBrokenLinks("docs/deploy.md", text)).toEqual(["gone.md", "settings.md#gone"]);
  expect(findUnknownScripts(text)).toEqual(["gone"]);
});
