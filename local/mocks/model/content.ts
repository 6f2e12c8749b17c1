// Message content, which in both APIs is a string or an array of typed parts.
import * as z from "zod";
import { createInvalidRequestError, type PlainMessage } from "./call.ts";

const fileFields = { filename: z.string().optional(), file_data: z.string().optional() };
const partSchema = z.object({
  type: z.string(),
  text: z.string().optional(),
  image_url: z.union([z.string(), z.object({ url: z.string() }).transform(({ url }) => url)]).optional(),
  file: z.object(fileFields).optional(),
  ...fileFields,
});

export const contentSchema = z.union([z.string(), z.array(partSchema)]).nullish();
export const jsonSchema = z.record(z.string(), z.unknown());
export const outputFormatSchema = z.object({ name: z.string(), schema: jsonSchema, strict: z.boolean().nullish() });
export const functionToolSchema = z.object({
  name: z.string(),
  description: z
    .string()
    .nullish()
    .transform((text) => text ?? ""),
  parameters: jsonSchema,
  strict: z.boolean().nullish(),
});

export function toPlainMessage(
  role: PlainMessage["role"],
  content: z.infer<typeof contentSchema>,
  partTypes: string[],
): PlainMessage {
  const message: PlainMessage = { role, text: typeof content === "string" ? content : "", media: [], calls: [] };
  if (!Array.isArray(content)) return message;
  for (const { type, image_url, file, ...flat } of content) {
    if (!partTypes.includes(type)) {
      throw createInvalidRequestError(
        "invalid_value",
        `Invalid value: '${type}'. Supported values are: ${partTypes.join(", ")}.`,
      );
    }
    const { filename: name, file_data } = file ?? flat;
    if (image_url) message.media.push({ kind: "image", dataUrl: image_url });
    if (file_data) message.media.push({ kind: "file", name, dataUrl: file_data });
  }
  message.text = content.flatMap(({ text }) => text ?? []).join("\n");
  return message;
}
