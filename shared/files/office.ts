import { FileError } from "../domain/file.ts";
import { OfficePackage } from "./package.ts";

/** Returns the text of a Word or Excel file as UTF-8. Rejects with FileError `unsupported` for other archives. */
export async function readOffice(bytes: Buffer, signal?: AbortSignal): Promise<Buffer> {
  const officePackage = await OfficePackage.open(bytes, signal);
  const mainPartPath =
    (await officePackage.readRelationships("")).find(({ type }) => type === "officeDocument")?.path ?? "";
  if (/^word\/.+\.xml$/i.test(mainPartPath)) return (await import("./word.ts")).readWord(officePackage, mainPartPath);
  if (/^xl\/.+\.xml$/i.test(mainPartPath)) return (await import("./excel.ts")).readExcel(officePackage, mainPartPath);
  throw new FileError("unsupported", "The ZIP archive is neither a Word document nor an Excel workbook");
}
