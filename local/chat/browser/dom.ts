export type Child = Node | string | false | undefined;
type Tags = HTMLElementTagNameMap;

/** Creates an element. String `children` become text nodes and are never parsed as HTML; falsy ones are skipped. */
export function createElement<Tag extends keyof Tags>(tag: Tag, className: string, ...children: Child[]): Tags[Tag] {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

export const getElement = <Type extends HTMLElement>(id: string): Type => document.getElementById(id) as Type;

export function createIcon(name: string): SVGElement {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag)) as [
    SVGElement,
    SVGElement,
  ];
  use.setAttribute("href", `#icon-${name}`);
  svg.ariaHidden = "true";
  svg.append(use);
  return svg;
}

export function createButton(className: string, onclick: () => unknown, ...children: Child[]): HTMLButtonElement {
  return Object.assign(createElement("button", className, ...children), { type: "button", onclick });
}

export function createIconButton(name: string, label: string, onclick: () => unknown): HTMLButtonElement {
  return Object.assign(createButton("icon-button", onclick, createIcon(name)), { ariaLabel: label, title: label });
}

export const isHttpUrl = (url: string | undefined): url is string => /^https?:\/\//i.test(url ?? "");

/** Creates a link that opens in a new tab, or a `span` if `url` is not HTTP or HTTPS. */
export function createLink(className: string, url: string | undefined, ...children: Child[]): HTMLElement {
  if (!isHttpUrl(url)) return createElement("span", className, ...children);
  return Object.assign(createElement("a", className, ...children), { href: url, target: "_blank", rel: "noreferrer" });
}

export function openDialog(title: string, renderContent: (close: () => void) => Child[]): void {
  const dialog = Object.assign(createElement("dialog", ""), { ariaLabel: title });
  // The browser would focus the button that opened the dialog, which the next update of its message replaces.
  dialog.onclose = () => {
    dialog.remove();
    getElement("text-input").focus();
  };
  const close = (): void => dialog.close();
  dialog.append(
    createElement("div", "", createElement("h2", "dialog-title", title), ...renderContent(close)),
    createIconButton("close", "Close", close),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Discards the second click of a double click on a button that sends something. The first can move the layout, so the
 * second may be on a different button.
 */
export function ignoreRepeatedClicks(): void {
  for (const type of ["mousedown", "click"] as const) {
    const handleEvent = (event: MouseEvent): void => {
      if (event.detail < 2 || !(event.target as Element).closest(":is(#messages, dialog) button, .chip")) return;
      event.preventDefault();
      event.stopPropagation();
    };
    document.addEventListener(type, handleEvent, { capture: true });
  }
}

const TOAST_DURATION_MS = 6000;
let toastTimer: number | undefined;

export function showToast(text: string): void {
  getElement("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => getElement("toast").replaceChildren(), TOAST_DURATION_MS);
}
