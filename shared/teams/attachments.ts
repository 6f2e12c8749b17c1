// Reads a message's attachments: its files, and the messages that it forwards or quotes.
import * as z from "zod";
import type { FileLink, Quote } from "../domain/inbound.ts";
import { parseJson } from "../lib/json.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";
import { type Activity, getTenantIds, isAgentic } from "./activity.ts";

const DOWNLOAD_INFO_TYPE = "application/vnd.microsoft.teams.file.download.info";
const RECORDING_TYPE = /^(?:application\/vnd\.microsoft\.card\.)?(audio|video)\b/;
/** Some clients attach each emoji as an image from this host. */
const EMOJI_HOST = /^https:\/\/statics\.teams\./;
/** The message's HTML copy, cards such as a link's preview, and references, which have no media type. */
const NON_FILE_CONTENT_TYPE = /^(text\/html$|application\/vnd\.microsoft\.|[^/]*$)/;

const optionalText = z
  .string()
  .overwrite((text) => text.toWellFormed())
  .optional()
  .catch(undefined);
const downloadInfoSchema = z.object({ downloadUrl: optionalText, tenantId: z.guid().optional().catch(undefined) });
const senderNameSchema = z
  .object({ user: z.object({ displayName: optionalText }) })
  .transform(({ user }) => user.displayName)
  .optional()
  .catch(undefined);
const forwardSchema = z.object({ originalMessageContent: optionalText, originalMessageSender: senderNameSchema });
const replySchema = z.object({
  messageId: optionalText,
  messagePreview: optionalText,
  messageSender: senderNameSchema,
});

export function listFiles(activity: Activity): FileLink[] {
  return (activity.attachments ?? []).flatMap(({ contentType = "", contentUrl, content, name }): FileLink[] => {
    const formatName = (fallback: string): string => truncateWithEllipsis(collapseWhitespace(name ?? fallback), 255);
    if (contentType === DOWNLOAD_INFO_TYPE || contentType === "reference") {
      const { downloadUrl: url, tenantId = getTenantIds(activity)[0] } =
        downloadInfoSchema.safeParse(content).data ?? {};
      const link: FileLink = { name: formatName("file"), via: "link", url };
      if (!url) return [isAgentic(activity) ? { ...link, shareUrl: contentUrl } : link];
      // A user can write any URL into a `reference`, so it must not be fetched with the bot's access.
      return [contentType === DOWNLOAD_INFO_TYPE ? { ...link, tenantId } : link];
    }
    const mediaKind = RECORDING_TYPE.exec(contentType)?.[1];
    if (mediaKind) {
      return [{ name: formatName(mediaKind === "audio" ? "voice message" : "video"), via: "link", isRecording: true }];
    }
    // Only Graph can download a snippet. It is listed without `url`, so that the user is told it was not read.
    if (contentType === "application/vnd.microsoft.card.codesnippet") return [{ name: "code snippet", via: "link" }];
    const isImage = contentType.startsWith("image/");
    const isFile = isImage || (contentUrl && !NON_FILE_CONTENT_TYPE.test(contentType));
    if (!isFile || EMOJI_HOST.test(contentUrl ?? "")) return [];
    const isOnConnector = URL.parse(contentUrl ?? "")?.origin === new URL(activity.serviceUrl).origin;
    return [
      { name: formatName(isImage ? "image" : "file"), via: isOnConnector ? "connector" : "link", url: contentUrl },
    ];
  });
}

/** The content of a reference is an object, or that object as JSON text. */
function parseReferences<Value>({ attachments }: Activity, type: string, schema: z.ZodType<Value>): Value[] {
  return (attachments ?? []).flatMap(({ contentType, content }) =>
    contentType === type
      ? (schema.safeParse(typeof content === "string" ? parseJson(content) : content).data ?? [])
      : [],
  );
}

export const listForwardedMessages = (activity: Activity): { html: string; author: string | undefined }[] =>
  parseReferences(activity, "forwardedMessageReference", forwardSchema).map((forward) => ({
    html: forward.originalMessageContent ?? "",
    author: forward.originalMessageSender,
  }));

export const listReferencedReplies = (activity: Activity): Quote[] =>
  parseReferences(activity, "messageReference", replySchema).map(({ messageId, messageSender, messagePreview }) => ({
    messageId,
    author: messageSender,
    preview: messagePreview ?? "",
  }));
