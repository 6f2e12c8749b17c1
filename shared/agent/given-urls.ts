// The URLs that the model was given, as opposed to those that it composed and could have filled with private data.
import type { AgentState } from "../domain/agent-state.ts";
import type { Message } from "../domain/messages.ts";
import { decodeUrlCharacters, findUrls } from "../markdown/urls.ts";
import type { UrlAllowList } from "./answer.ts";
import type { CitationRegistry } from "./citation-registry.ts";
import type { Prompt } from "./context.ts";
import { SUMMARY_TAG } from "./history.ts";

const SCHEME = /^(?:https?:\/\/|mailto:)/i;
const EMAIL_ADDRESS = /^[\w.+-]+@[\w.-]+$/;
const JSON_ESCAPE = /\\(?:u([\da-f]{4})|([/\\])|[nrt])/gi;

/** Tool results and arguments are often JSON, which escapes characters in and around a URL. */
const decodeJsonEscapes = (text: string): string =>
  text.replace(JSON_ESCAPE, (_, code, character) =>
    code ? String.fromCharCode(Number.parseInt(code, 16)) : (character ?? " "),
  );

/** Removes the differences that a server can introduce when it echoes text. */
const normalizeEcho = (text: string): string =>
  decodeUrlCharacters(text)
    .replace(/%([\da-f]{2})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)))
    .toLowerCase();

const findArgumentUrls = (json: string): string[] =>
  findUrls(decodeUrlCharacters(decodeJsonEscapes(json))).map(({ url }) => url);

const containsUrl = (urls: ReadonlySet<string>, url: string): boolean =>
  urls.has(url) || urls.has(url.replace(SCHEME, "")) || (!SCHEME.test(url) && urls.has(`https://${url}`));

const isInArguments = (url: string, normalizedArguments: string): boolean =>
  normalizedArguments.includes(normalizeEcho(url.replace(SCHEME, "").replace(/\/$/, "")));

/** The summary has the user's role, but the model wrote it. */
const getUserTexts = (message: Message): string[] =>
  message.role === "user"
    ? message.parts.flatMap((part) => (part.type === "text" && !part.text.startsWith(SUMMARY_TAG) ? part.text : []))
    : [];

/** A view of the model's input for one step. Texts are searched only once the answer contains a URL. */
export class GivenUrls implements UrlAllowList {
  readonly #prompt: Prompt;
  readonly #state: Pick<AgentState, "messages" | "sources">;
  readonly #citations: CitationRegistry;
  #urls: Set<string> | undefined;
  #allArguments: string | undefined;

  constructor(prompt: Prompt, state: Pick<AgentState, "messages" | "sources">, citations: CitationRegistry) {
    this.#prompt = prompt;
    this.#state = state;
    this.#citations = citations;
  }

  /** Whether the instructions, the user, a file, a tool result or a source gave `url`, with or without its scheme. */
  has(url: string): boolean {
    this.#urls ??= this.#collectUrls();
    return containsUrl(this.#urls, url);
  }

  /** Whether `url` first appeared in the model's own tool arguments. */
  isEchoed(url: string): boolean {
    return isInArguments(url, this.#getAllArguments()) && !this.has(url);
  }

  /** Whether the JSON `text` contains a URL that was not given. An email address without a scheme is no URL. */
  containsComposedUrl(text: string): boolean {
    return findArgumentUrls(text).some((url) => !EMAIL_ADDRESS.test(url) && !this.has(url));
  }

  #getAllArguments(): string {
    this.#allArguments ??= this.#state.messages.map((message) => normalizeArguments(message)).join("");
    return this.#allArguments;
  }

  #collectUrls(): Set<string> {
    const { instructions, history, userMessage } = this.#prompt;
    const { messages, sources } = this.#state;
    const urls = new Set<string>();
    let earlierArguments = "";
    function addUrls(text: string): void {
      for (const { url } of findUrls(decodeJsonEscapes(text))) {
        if (isInArguments(url, earlierArguments)) continue;
        for (const form of [url, decodeUrlCharacters(url)]) urls.add(form).add(form.replace(/^mailto:/, ""));
      }
    }
    for (const text of [instructions, ...[...history.flat(), userMessage].flatMap(getUserTexts)]) addUrls(text);
    for (const message of messages) {
      earlierArguments += normalizeArguments(message, urls);
      if (message.role !== "tool") continue;
      addUrls(message.text);
      // A result shows only the start of a long source URL.
      for (const { number, title, url } of sources) {
        if (message.text.includes(`[${number}] ${title} <`) && !isInArguments(url, earlierArguments)) urls.add(url);
      }
    }
    const newNumbers = new Set(sources.map(({ number }) => number));
    for (const { number, url } of this.#citations.list()) if (!newNumbers.has(number)) urls.add(url);
    return urls;
  }
}

/** Omits `givenUrls`, which the model only copied. Otherwise each of their prefixes would count as an echo. */
function normalizeArguments(message: Message, givenUrls: ReadonlySet<string> = new Set()): string {
  if (message.role !== "assistant") return "";
  return message.calls
    .map((call) => {
      let text = decodeJsonEscapes(call.arguments);
      for (const { url, index } of findUrls(text).reverse()) {
        if (containsUrl(givenUrls, url)) text = `${text.slice(0, index)} ${text.slice(index + url.length)}`;
      }
      return `${normalizeEcho(text)}\n`;
    })
    .join("");
}
