// Users' files, as blobs named `<conversation key>/<seq>/<index>`.
import { buffer } from "node:stream/consumers";
import type { ContainerClient, ContainerListBlobFlatSegmentResponse } from "@azure/storage-blob";
import type { FileStore } from "../conversation/store.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import type { Account } from "./account.ts";
import { CONTAINERS } from "./names.ts";
import { createResource, REQUEST_CONCURRENCY } from "./resource.ts";

export interface BlobFileStore extends FileStore {
  /** Deletes the files of the selected turns of conversation `key`. */
  removeSelected(key: string, isSelected: (seq: number) => boolean): Promise<void>;
}

export function createFileStore(account: Account): BlobFileStore {
  const { execute } = createResource<ContainerClient>({
    service: "blob",
    name: CONTAINERS.files,
    loadClient: async () => (await import("./sdk-blob.ts")).createContainerClient(account, CONTAINERS.files),
    create: (client) => client.createIfNotExists(),
  });

  const readPage = (prefix: string, continuationToken?: string): Promise<ContainerListBlobFlatSegmentResponse> =>
    execute(async (client) => (await client.listBlobsFlat({ prefix }).byPage({ continuationToken }).next()).value);

  async function deleteBlobs(prefix: string, isSelected: (seq: number) => boolean): Promise<void> {
    let continuationToken: string | undefined;
    do {
      const page = await readPage(prefix, continuationToken);
      const blobs = page.segment.blobItems.filter(({ name }) => isSelected(Number(name.split("/")[1])));
      await mapConcurrently(blobs, REQUEST_CONCURRENCY, ({ name }) =>
        execute((client) => client.getBlobClient(name).deleteIfExists()),
      );
      continuationToken = page.continuationToken;
    } while (continuationToken);
  }

  return {
    async put(key, seq, index, bytes) {
      const body = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      await execute((client) => client.uploadBlockBlob(`${key}/${seq}/${index}`, body, body.length));
    },
    get: (key, seq, index) =>
      execute(
        async (client) => {
          const { readableStreamBody } = await client.getBlobClient(`${key}/${seq}/${index}`).download();
          return readableStreamBody && buffer(readableStreamBody);
        },
        () => undefined,
      ),
    async remove(key, seq, indexes) {
      if (!indexes) return deleteBlobs(`${key}/${seq}/`, () => true);
      await mapConcurrently(indexes, REQUEST_CONCURRENCY, (index) =>
        execute((client) => client.getBlobClient(`${key}/${seq}/${index}`).deleteIfExists()),
      );
    },
    removeSelected: (key, isSelected) => deleteBlobs(`${key}/`, isSelected),
  };
}
