// Parses the query parameters of the operator's routes.
import * as z from "zod";
import { getConversationKey, getUserKeyById } from "../domain/keys.ts";
import { AppError } from "../lib/errors.ts";
import { DAY, formatUtcDate } from "../lib/time.ts";

/** `code` is the name of the invalid parameter. */
export class ParameterError extends AppError {}

/** UTC dates, both inclusive. */
export interface Period {
  from: string;
  to: string;
}

export interface DataSubject {
  /** The query parameter that identifies the subject, and its key in an export and in the log. */
  kind: "person" | "conversation";
  id: string;
  key: string;
}

const DEFAULT_PERIOD_DAYS = 30;
const MAX_PERIOD_DAYS = 366;

const dateSchema = z.iso.date().refine((day) => day >= "2000");
const PARAMETERS = {
  from: [dateSchema, "a date since 2000, written YYYY-MM-DD"],
  to: [dateSchema, "a date since 2000, written YYYY-MM-DD"],
  reaction: [z.enum(["like", "dislike"]), "like or dislike"],
  after: [z.string().regex(/^\d{14}:[\w:]{1,100}$/), "the cursor from the previous page"],
  person: [z.guid().or(z.string().regex(/^\d+:\S{1,1000}$/)), "an Entra object id, or a channel id such as 29:1abc"],
  conversation: [z.string().regex(/^\S{1,1000}$/), "a conversation id as Teams sends it, such as 19:abc@thread.v2"],
  tenant: [z.guid(), "a tenant id, a GUID"],
  file: [z.string().regex(/^[\da-f]{32}-\d{1,9}-\d{1,16}$/), "a file id from an export"],
  cursor: [z.string().regex(/^[\da-f]{32}-[1-9]\d{0,8}$/), "the cursor from the previous page of an export"],
} as const;

type ParameterName = keyof typeof PARAMETERS;

/** Returns undefined if the parameter is absent or empty, since a form also submits its empty fields. */
export function parseParameter<Name extends ParameterName>(
  query: URLSearchParams,
  name: Name,
): z.output<(typeof PARAMETERS)[Name][0]> | undefined {
  const [schema, expected] = PARAMETERS[name];
  const [value, duplicate] = query.getAll(name).map((rawValue) => rawValue.trim());
  if (duplicate !== undefined) throw new ParameterError(name, `${name} must be given once`);
  if (!value) return undefined;
  if (!schema.safeParse(value).success) throw new ParameterError(name, `${name} must be ${expected}`);
  return value as z.output<(typeof PARAMETERS)[Name][0]>;
}

export function parsePeriod(query: URLSearchParams): Period {
  const to = parseParameter(query, "to") ?? formatUtcDate(Date.now());
  const from = parseParameter(query, "from") ?? formatUtcDate(Date.parse(to) - (DEFAULT_PERIOD_DAYS - 1) * DAY);
  if (from > to) throw new ParameterError("from", `from must not be later than to (${to})`);
  if (Date.parse(to) - Date.parse(from) >= MAX_PERIOD_DAYS * DAY) {
    throw new ParameterError("from", `from and to must span at most ${MAX_PERIOD_DAYS} days`);
  }
  return { from, to };
}

export function listDays({ from, to }: Period): string[] {
  const startMs = Date.parse(from);
  return Array.from({ length: (Date.parse(to) - startMs) / DAY + 1 }, (_, index) =>
    formatUtcDate(startMs + index * DAY),
  );
}

export function parseSubject(query: URLSearchParams, defaultTenantId: string): DataSubject {
  const userId = parseParameter(query, "person");
  const conversationId = parseParameter(query, "conversation");
  if (userId && !conversationId) return { kind: "person", id: userId, key: getUserKeyById(userId) };
  if (userId || !conversationId) throw new ParameterError("person", "give either person or conversation");
  const tenantId = parseParameter(query, "tenant") ?? defaultTenantId;
  return { kind: "conversation", id: conversationId, key: getConversationKey({ tenantId, conversationId }) };
}
