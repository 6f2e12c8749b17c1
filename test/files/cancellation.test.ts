import { expect, it } from "vitest";
import { readFileContent } from "../../shared/files/index.ts";
import { createDocx, createParagraph, createXlsx } from "./samples.ts";

it.each([
  ["contract.docx", createDocx(createParagraph("Clause").repeat(100))],
  ["book.xlsx", createXlsx("")],
])("cancels the conversion of %s with the signal's reason", async (name, bytes) => {
  const controller = new AbortController();
  const reason = new Error("stopped");
  const conversion = readFileContent(name, Buffer.from(bytes), controller.signal);
  controller.abort(reason);
  await expect(conversion).rejects.toBe(reason);
});
