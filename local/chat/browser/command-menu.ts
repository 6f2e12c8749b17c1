import { createButton, createElement, getElement } from "./dom.ts";

export interface CommandMenu {
  /** Lists the `commands` that start with the input's text, and hides the menu if there are none. */
  update(commands: Record<string, string>): void;
  /** Returns true if the menu consumed `key`. */
  handleKey(key: string): boolean;
}

export function createCommandMenu(input: HTMLTextAreaElement, runCommand: (command: string) => unknown): CommandMenu {
  const menu = getElement("command-menu");
  let options: HTMLElement[] = [];
  let selectedIndex = 0;

  function showOptions(nextOptions: HTMLElement[], index = 0): void {
    options = nextOptions;
    selectedIndex = (index + options.length) % options.length;
    for (const option of options) option.ariaSelected = String(option === options[selectedIndex]);
    menu.replaceChildren(...options);
    menu.hidden = !options.length;
    input.setAttribute("aria-activedescendant", options[selectedIndex]?.id ?? "");
  }

  const keyHandlers: Record<string, () => void> = {
    ArrowDown: () => showOptions(options, selectedIndex + 1),
    ArrowUp: () => showOptions(options, selectedIndex - 1),
    Enter: () => options[selectedIndex]?.click(),
    Escape: () => showOptions([]),
  };

  return {
    update(commands) {
      const prefix = input.value.toLowerCase();
      const matches = Object.entries(commands).filter(([name]) => prefix && `/${name}`.startsWith(prefix));
      showOptions(
        matches.map(([name, description]) =>
          Object.assign(
            createButton("", () => runCommand(`/${name}`), createElement("strong", "", `/${name}`), description),
            { id: `command-${name}`, role: "option", tabIndex: -1 },
          ),
        ),
      );
    },
    handleKey(key) {
      const handler = options.length ? keyHandlers[key] : undefined;
      handler?.();
      return Boolean(handler);
    },
  };
}
