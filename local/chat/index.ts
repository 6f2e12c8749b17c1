// The local chat page: a mock of the Teams client, and the settings that connect the bot to the service mocks.
import { readFile } from "node:fs/promises";
import type { Assistant } from "../../shared/agent/local-tool.ts";
import type { Environment } from "../../shared/settings.ts";
import { wording } from "../../shared/wording.ts";
import { DEMO_DEPLOYMENT, installDemo } from "../demo/index.ts";
import { loadManual } from "../demo/manual.ts";
import { startMocks } from "../mocks/index.ts";
import { actionSchema } from "./action-schema.ts";
import { ActionHandler } from "./actions.ts";
import { recordBotOutput } from "./bot-output.ts";
import { ChatDatabase } from "./database.ts";
import { persistMocks, resumeTurns } from "./restart.ts";
import { createRooms, USERS } from "./rooms.ts";
import { MAX_UPLOAD_BYTES, PageError, type RequestHandler, sendBody, sendJson, startPageServer } from "./server.ts";
import { createLocalSettings, getConfiguredDeployment } from "./settings.ts";
import { createTraceReceiver } from "./traces.ts";
import { Transcript } from "./transcript.ts";

export interface ChatOptions {
  port: number;
  /** The settings from local.settings.json and the environment. */
  configured: Environment;
  /** The directory of the Markdown pages that the demo model searches. */
  docsDirectory: string;
  assistant: Pick<Assistant, "name" | "starterPrompts">;
  /** The SQLite file of the transcript and the mocks' state. By default they are in memory. */
  databaseFile?: string;
}

export interface BotEndpoint {
  origin: string;
  operatorKey: string;
}

export interface LocalChat {
  url: string;
  /** Overrides for `configured`. An empty value unsets a setting. The caller sets the storage connection. */
  settings: Record<string, string>;
  /** Enqueues the turns that the previous run left unfinished. `environment` is that of the functions, not yet started. */
  resumeTurns(environment: Environment): Promise<void>;
  /** Requests that need the bot wait until this is called, since a page from an earlier run reconnects immediately. */
  connect(bot: BotEndpoint): void;
  close(): Promise<void>;
}

const HTML_TYPE = "text/html; charset=utf-8";
const ASSETS = new Map([
  ["/", { file: "index.html", contentType: HTML_TYPE }],
  ["/main.js", { file: "main.js", contentType: "text/javascript" }],
  ["/page.css", { file: "page.css", contentType: "text/css" }],
]);

const readAsset = (file: string): Promise<Buffer> => readFile(new URL(`../../dist/cli/page/${file}`, import.meta.url));

const renderDocumentPage = (html: string): string =>
  `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Docs</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="/page.css"><article class="markdown document">${html}</article>`;

export async function startChat(options: ChatOptions): Promise<LocalChat> {
  const { port, configured, docsDirectory, assistant, databaseFile } = options;
  const deployment = getConfiguredDeployment(configured);
  const manual = await loadManual(docsDirectory);
  const database = new ChatDatabase(databaseFile);
  const mocks = await startMocks({ agent365: true, maxRecords: 20 });
  persistMocks(mocks, database);
  const rooms = createRooms(assistant.name);
  const transcript = new Transcript(
    {
      botName: assistant.name,
      deployment,
      members: [...USERS].map(([id, { name }]) => ({ id, name })),
      rooms,
      commands: wording.commands,
      starterPrompts: assistant.starterPrompts,
      maxUploadBytes: MAX_UPLOAD_BYTES,
    },
    database,
  );
  recordBotOutput(mocks, rooms, transcript);
  const actionHandler = new ActionHandler(mocks, rooms, transcript, database);
  const receiveTraces = createTraceReceiver(transcript);
  const { promise: botEndpoint, resolve: setBotEndpoint } = Promise.withResolvers<BotEndpoint>();

  const handleRequest: RequestHandler = async ({ method, path, json }, response) => {
    switch (`${method} ${path}`) {
      case "GET /events": {
        response.writeHead(200, { "content-type": "text/event-stream" }).write("retry: 1000\n\n");
        const unsubscribe = transcript.subscribe((event) => response.write(`data: ${JSON.stringify(event)}\n\n`));
        return response.on("close", unsubscribe);
      }
      case "POST /actions": {
        const action = actionSchema.parse(json);
        const { origin } = await botEndpoint;
        return sendJson(response, (await actionHandler.handleAction(action, `${origin}/api/messages`)) ?? {});
      }
      case "GET /operator": {
        const { origin, operatorKey } = await botEndpoint;
        return response
          .writeHead(302, { location: `${origin}/api/operator/?code=${encodeURIComponent(operatorKey)}` })
          .end();
      }
      case "POST /otlp/v1/traces":
        receiveTraces(json);
        return sendJson(response, {});
      case "POST /otlp/v1/metrics":
        return sendJson(response, {});
    }
    const asset = ASSETS.get(path);
    if (asset) return sendBody(response, asset.contentType, await readAsset(asset.file));
    const image = actionHandler.images.get(path);
    if (image) return sendBody(response, "application/octet-stream", image);
    const html = path.startsWith("/docs/") && manual.renderPage(path.slice("/docs/".length));
    if (html) return sendBody(response, HTML_TYPE, renderDocumentPage(html));
    throw new PageError(404, `${path} was not found.`);
  };

  const server = await startPageServer(port, handleRequest).catch(async (error: unknown) => {
    await mocks.close();
    database.close();
    throw error;
  });
  if (!deployment) {
    const tickets = database.openCollection<string>("tickets");
    installDemo(mocks, { manual, docsUrl: `${server.url}/docs`, users: [...USERS.values()], tickets });
  }
  return {
    url: server.url,
    settings: createLocalSettings(configured, {
      ...mocks.settings,
      AZURE_OPENAI_DEPLOYMENT: DEMO_DEPLOYMENT,
      OTEL_EXPORTER_OTLP_ENDPOINT: `${server.url}/otlp`,
      OTEL_BSP_SCHEDULE_DELAY: "200",
    }),
    resumeTurns: (environment) => resumeTurns(mocks, rooms, environment),
    connect(bot) {
      actionHandler.redeliverMessages(`${bot.origin}/api/messages`);
      setBotEndpoint(bot);
    },
    async close() {
      await Promise.all([server.close(), mocks.close()]);
      database.close();
    },
  };
}
