import * as fc from "fast-check";
import { expect, it } from "vitest";
import * as z from "zod";
import { decodeValue, encodeValue } from "../../shared/storage/codec.ts";

const unit = fc.oneof(
  fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code)),
  fc.constantFrom("\0", "\ud83d", "\ude00", "😀", '"', "\\", "\u2028", "\uffff", "a"),
);
/** Special characters on either side of a property or entity boundary. */
const text = fc
  .tuple(fc.constantFrom(0, 31_990, 63_990, 319_990), fc.nat(12), fc.string({ unit }), fc.constantFrom(1, 1, 5000))
  .map(
    ([boundary, offset, specialText, repeatCount]) => "x".repeat(boundary + offset) + specialText.repeat(repeatCount),
  );

it("round-trips any string through UTF-8, in chunks within the service's limits", async () => {
  const property = fc.property(text, (value) => {
    const entities = encodeValue(value);
    const received = entities.map((entity) => {
      const chunks = Object.entries(entity).filter(([name]) => name !== "length");
      expect(chunks.every(([, chunk]) => chunk.length <= 32_768 && chunk.isWellFormed())).toBe(true);
      expect(Buffer.byteLength(JSON.stringify(entity))).toBeLessThan(1_000_000);
      // The service returns properties in arbitrary order.
      return Object.fromEntries(chunks.reverse().map(([name, chunk]) => [name, Buffer.from(chunk).toString()]));
    });
    expect(decodeValue(received, z.string(), "row") === value).toBe(true);
  });
  await fc.assert(property, { seed: 2, numRuns: 150 });
});

it("round-trips any JSON value", async () => {
  const property = fc.property(fc.jsonValue({ stringUnit: unit }), (value) => {
    expect(JSON.stringify(decodeValue(encodeValue(value), z.unknown(), "row"))).toBe(JSON.stringify(value));
  });
  await fc.assert(property, { seed: 3 });
});

it("rejects a value with a missing chunk", () => {
  const [first, second] = encodeValue("x".repeat(400_000));
  expect(() => decodeValue([first], z.string(), "long")).toThrow(/row long is damaged/);
  delete first.d3;
  expect(() => decodeValue([first, second], z.string(), "long")).toThrow(/row long is damaged/);
  expect(() => decodeValue(encodeValue("x".repeat(700_000)).toSpliced(1, 1), z.string(), "long")).toThrow(/damaged/);
});
