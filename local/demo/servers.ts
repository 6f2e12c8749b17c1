import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import * as z from "zod";
import { PRODUCT } from "../../shared/lib/product.ts";
import { formatSearchResults, type McpTool, type TestUser } from "../mocks/index.ts";
import { createAnchor, type Manual, type Section } from "./manual.ts";

export function createDocsServer(manual: Manual, docsUrl: string): McpServer {
  const server = new McpServer({ name: "docs", version: PRODUCT.version });

  function registerSearchTool(name: string, description: string, findSections: (query: string) => Section[]): void {
    const config = { description, inputSchema: { query: z.string() }, annotations: { readOnlyHint: true } };
    server.registerTool(name, config, ({ query }): CallToolResult => {
      const pages = findSections(query).map(({ file, pageTitle, heading, text }) => {
        const anchor = encodeURIComponent(createAnchor(heading));
        const suffix = heading === pageTitle ? "" : `#${anchor}`;
        const title = heading === pageTitle ? pageTitle : `${pageTitle} › ${heading}`;
        return { title, url: `${docsUrl}/${encodeURIComponent(file)}${suffix}`, content: text.trim() };
      });
      return { content: [{ type: "text", text: formatSearchResults(pages) }] };
    });
  }

  registerSearchTool("search_docs", "Search the documentation of teams-mcp-agent.", manual.search);
  registerSearchTool("read_page", "Read the whole documentation page that best matches the query.", manual.readPage);
  return server;
}

const getUserName = (users: readonly TestUser[], objectId: string | undefined): string =>
  users.find(({ aadObjectId }) => aadObjectId === objectId)?.name ?? "someone";

/** The description of each ticket, by its number. */
export interface TicketStore {
  set(key: string, description: string): void;
  values(): string[];
}

export function createHelpdeskTools(users: readonly TestUser[], tickets: TicketStore): McpTool[] {
  return [
    {
      name: "create_ticket",
      title: "Create a ticket",
      description: "Open a helpdesk ticket.",
      inputSchema: { type: "object", properties: { title: { type: "string" } }, required: ["title"] },
      run({ title }, { user }) {
        const ticketNumber = String(tickets.values().length + 1);
        const description = `Ticket ${ticketNumber}: ${title} (opened by ${getUserName(users, user)})`;
        tickets.set(ticketNumber, description);
        return `Done. ${description}`;
      },
    },
    {
      name: "list_tickets",
      title: "List tickets",
      description: "List the open helpdesk tickets.",
      readOnly: true,
      run: () => tickets.values().join("\n") || "There are no open tickets.",
    },
  ];
}

export function createCalendarTools(users: readonly TestUser[]): McpTool[] {
  return [
    {
      name: "list_events",
      title: "List events",
      description: "Today's events in the signed-in user's calendar.",
      readOnly: true,
      run(_, { user }) {
        const colleague = users.find(({ aadObjectId }) => aadObjectId !== user)?.name;
        return `The sample calendar of ${getUserName(users, user)}:\n- 09:30 Stand-up\n- 14:00 Catch-up with ${colleague}`;
      },
    },
  ];
}
