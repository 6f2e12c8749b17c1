import DOMPurify from "dompurify";
import { Marked } from "marked";
import type { ChatMessage, Citation } from "../protocol.ts";
import { createElement, createLink } from "./dom.ts";

const ALLOWED_TAGS = "a b blockquote br code del em h1 h2 h3 h4 h5 h6 hr i li ol p pre s strong u ul"
  .concat(" table tbody td th thead tr")
  .split(" ");

/** As in the `extendedmarkdown` of Teams: GFM, in which a single line feed is a space. */
const parser = new Marked({ renderer: { checkbox: ({ checked }) => (checked ? "☑ " : "☐ ") } });

/** Replaces each `[n]` outside code and links with a link to the citation at position n. */
function linkCitations(root: HTMLElement, citations: readonly Citation[]): void {
  for (const element of root.querySelectorAll(":not(code, pre, a, a *)")) {
    for (const node of [...element.childNodes]) {
      if (!(node instanceof Text)) continue;
      const segments = node.data.split(/(\[\d+\])/).map((segment) => {
        const source = citations.find(({ position }) => segment === `[${position}]`);
        if (!source) return segment;
        const label = `Source ${source.position}: ${source.name}`;
        return Object.assign(createLink("citation", source.url, String(source.position)), {
          title: label,
          ariaLabel: label,
        });
      });
      node.replaceWith(...segments);
    }
  }
}

export function renderMarkdown({ text, citations }: ChatMessage): HTMLElement {
  const sanitized = DOMPurify.sanitize(parser.parse(text, { async: false }), {
    ALLOWED_TAGS,
    ALLOWED_ATTR: ["href", "start", "align"],
    RETURN_DOM_FRAGMENT: true,
  });
  const root = createElement("div", "markdown", sanitized ?? undefined);
  for (const anchor of root.querySelectorAll("a")) {
    anchor.replaceWith(createLink("", anchor.getAttribute("href") ?? undefined, ...anchor.childNodes));
  }
  if (citations?.length) linkCitations(root, citations);
  return root;
}
