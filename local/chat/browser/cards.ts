import { AdaptiveCard, ExecuteAction, HostConfig, OpenUrlAction, SubmitActionBase } from "adaptivecards";
import { createElement, isHttpUrl } from "./dom.ts";

const createColor = (name: string): object => ({ default: `var(--${name})`, subtle: "var(--muted)" });
const foregroundColors = {
  default: createColor("text"),
  accent: createColor("accent"),
  good: createColor("success"),
  warning: createColor("warning"),
  attention: createColor("error"),
};
const emphasisStyle = { backgroundColor: "var(--subtle-background)", foregroundColors };

const hostConfig = new HostConfig({
  fontTypes: {
    default: { fontFamily: "inherit", fontSizes: { small: 12, default: 14, medium: 16, large: 18, extraLarge: 22 } },
    monospace: { fontFamily: "var(--monospace-font)", fontSizes: { small: 12, default: 13 } },
  },
  spacing: { small: 4, default: 8, medium: 14, large: 20, extraLarge: 28, padding: 12 },
  separator: { lineColor: "var(--border)" },
  containerStyles: {
    default: { backgroundColor: "transparent", foregroundColors },
    ...Object.fromEntries(
      ["emphasis", "accent", "good", "attention", "warning"].map((style) => [style, emphasisStyle]),
    ),
  },
  actions: { maxActions: 6, spacing: "medium", buttonSpacing: 0, actionAlignment: "left", allowTitleToWrap: true },
});

// The bot's cards contain no Markdown. Without a handler, the library logs a warning for every text block.
AdaptiveCard.onProcessMarkdown = () => {};

export type SubmitHandler = (action: {
  title: string;
  verb?: string;
  data: Record<string, unknown>;
}) => Promise<unknown>;

export function renderCard(json: unknown, onSubmit: SubmitHandler): HTMLElement {
  const container = createElement("div", "card");
  const card = new AdaptiveCard();
  card.hostConfig = hostConfig;
  card.onExecuteAction = async (action) => {
    if (action instanceof OpenUrlAction && isHttpUrl(action.url)) window.open(action.url, "_blank", "noreferrer");
    if (!(action instanceof SubmitActionBase) || container.ariaBusy) return;
    container.ariaBusy = "true";
    const verb = action instanceof ExecuteAction ? action.verb : undefined;
    await onSubmit({ title: action.title ?? "", verb, data: { ...action.data } });
    container.ariaBusy = null;
  };
  card.parse(json);
  container.append(card.render() ?? "This card could not be shown.");
  return container;
}
