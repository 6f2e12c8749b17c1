// Downloads attachments. Their URLs come from an unsigned body, so each URL is validated, redirects included.

import { type Credentials, TokenError } from "../domain/credentials.ts";
import { FileError } from "../domain/file.ts";
import type { Address, FileLink } from "../domain/inbound.ts";
import { LIMITS } from "../domain/limits.ts";
import { HttpError, sendRequest } from "../lib/http.ts";
import { log } from "../lib/log.ts";
import { SECOND } from "../lib/time.ts";
import { isSecureUrl } from "../lib/url.ts";
import type { Settings } from "../settings.ts";
import type { FileReader } from "../tools/file-reader.ts";
import type { BotIdentity } from "./bot-identity.ts";

/** SharePoint's app id, for a token request where the tenant's host name is unknown. */
export const SHAREPOINT_SCOPE = "00000003-0000-0ff1-ce00-000000000000/.default";

const MAX_REDIRECTS = 3;
const DOWNLOAD_TIMEOUT_MS = 30 * SECOND;

/** The bot's token also authorizes other connector routes, so it is sent only to this one. */
const isConnectorAttachment = (url: URL, { serviceUrl }: Address): boolean =>
  url.origin === new URL(serviceUrl).origin && /^[\w./-]*\/v3\/attachments\//.test(url.pathname);

/** One way to request a file. Without `getHeaders`, the request has no token. */
interface DownloadRequest {
  url: URL;
  getHeaders?(): Promise<Record<string, string>>;
}

const toBearerHeaders = (token: string): Record<string, string> => ({ authorization: `Bearer ${token}` });

export function createDownloader(
  settings: Settings,
  identity: BotIdentity,
  credentials: Pick<Credentials, "getBotToken" | "getAgentToken">,
): FileReader["download"] {
  function parseTrustedUrl(href: string, base?: URL): URL {
    const url = URL.parse(href, base?.href);
    const isListed = settings.BOT_TRUSTED_FILE_HOSTS.some((host) => `.${url?.hostname}`.endsWith(`.${host}`));
    if (url && isSecureUrl(url) && isListed) return url;
    throw new FileError("untrusted-host", "the file's host is not in BOT_TRUSTED_FILE_HOSTS");
  }

  function createRequest(href: string, { via }: FileLink, address: Address, base?: URL): DownloadRequest {
    const url = URL.parse(href, base?.href);
    if (!url || via !== "connector" || !isConnectorAttachment(url, address))
      return { url: parseTrustedUrl(href, base) };
    return { url, getHeaders: () => identity.getHeaders(address) };
  }

  /** Returns the requests to try, in order, while access is denied. */
  function listRequests(link: FileLink, address: Address): DownloadRequest[] {
    const { agent } = address;
    const { GRAPH_ENDPOINT } = settings;
    if (link.isRecording) throw new FileError("recording", "the attachment is audio or video");
    if (!link.url) {
      if (!link.shareUrl || !agent) throw new FileError("no-link", "the attachment has no download URL");
      parseTrustedUrl(link.shareUrl);
      const shareId = `u!${Buffer.from(link.shareUrl).toString("base64url")}`;
      const url = new URL(`${GRAPH_ENDPOINT}/v1.0/shares/${shareId}/driveItem/content`);
      return [
        { url, getHeaders: () => credentials.getAgentToken(agent, `${GRAPH_ENDPOINT}/.default`).then(toBearerHeaders) },
      ];
    }
    const request = createRequest(link.url, link, address);
    if (!link.tenantId) return [request];
    const { url } = request;
    const getHeaders = (): Promise<Record<string, string>> =>
      credentials.getBotToken(`${url.origin}/.default`, link.tenantId).then(toBearerHeaders);
    // A tenant can disable `tempauth`, and a link can be pre-authenticated by other means.
    return url.searchParams.has("tempauth") ? [request, { url, getHeaders }] : [{ url, getHeaders }, request];
  }

  async function fetchFile(link: FileLink, address: Address, signal: AbortSignal): Promise<Buffer> {
    const deadline = Date.now() + DOWNLOAD_TIMEOUT_MS;

    async function followRedirects({ url, getHeaders }: DownloadRequest, redirectCount = 0): Promise<Buffer> {
      const response = await sendRequest(url, {
        headers: await getHeaders?.(),
        maxBytes: LIMITS.fileBytes,
        timeoutMs: Math.max(1, deadline - Date.now()),
        signal,
      });
      if (response.ok) return response.bytes;
      const { status, headers } = response;
      const location = status < 400 && redirectCount < MAX_REDIRECTS && headers.location;
      if (!location) {
        const isDenied = link.via === "link" && (status === 401 || status === 403);
        throw new FileError(isDenied ? "access-denied" : "download-failed", `${url.host} responded with ${status}`);
      }
      const next = createRequest(location, link, address, url);
      // SharePoint's token follows a redirect only within its origin, and only to a URL that is not pre-authenticated.
      const keepsToken =
        link.via === "link" && next.url.origin === url.origin && !next.url.searchParams.has("tempauth");
      return followRedirects(keepsToken ? { ...next, getHeaders } : next, redirectCount + 1);
    }

    const errors: (FileError | TokenError)[] = [];
    for (const request of listRequests(link, address)) {
      try {
        return await followRedirects(request);
      } catch (error) {
        if (!(error instanceof TokenError || (error instanceof FileError && error.code === "access-denied")))
          throw error;
        errors.push(error);
      }
    }
    for (const error of errors) log.warn("teams.file_denied", { error });
    const isTransient = link.via === "connector" || errors.some(({ code }) => code === "unavailable");
    throw new FileError(isTransient ? "download-failed" : "access-denied", "no request for the file was authorized");
  }

  return (link, { address }, signal) =>
    fetchFile(link, address, signal).catch((cause) => {
      signal.throwIfAborted();
      if (cause instanceof FileError) throw cause;
      const isTooLarge = cause instanceof HttpError && cause.code === "too-large";
      throw new FileError(isTooLarge ? "too-large" : "download-failed", "the download failed", { cause });
    });
}
