// Serializes this instance's admissions to each conversation. Concurrent ones would conflict on the head's ETag, and
// each conflict would read the conversation again.
import { Conversation } from "../../conversation/conversation.ts";
import type { Store } from "../../conversation/store.ts";
import { SECOND } from "../../lib/time.ts";
import { withTimeout } from "../../lib/timeout.ts";

/** After this, an admission stops waiting for earlier ones, so that their timeouts do not add up in a storage outage. */
const MAX_WAIT_MS = 6 * SECOND;

interface LoadedConversation {
  conversation: Conversation;
  /** The number of admissions that had arrived when the load started. */
  arrivalCount: number;
}

/** Disposal starts the conversation's next admission. */
export interface Admission extends Disposable {
  /** Waits for earlier admissions, and returns a snapshot that was read after this one arrived. */
  loadConversation(): Promise<Conversation>;
}

export function createAdmissionQueue(store: Store): (key: string) => Admission {
  const lastAdmissions = new Map<string, Promise<LoadedConversation | undefined>>();
  let arrivalCount = 0;

  return function startAdmission(key) {
    const arrivalNumber = ++arrivalCount;
    const predecessor = lastAdmissions.get(key);
    const { promise, resolve } = Promise.withResolvers<LoadedConversation | undefined>();
    lastAdmissions.set(key, promise);
    let loaded: LoadedConversation | undefined;
    return {
      async loadConversation() {
        const previous = predecessor && (await withTimeout(MAX_WAIT_MS, predecessor));
        loaded =
          previous && previous.arrivalCount >= arrivalNumber
            ? { ...previous, conversation: previous.conversation.clone() }
            : { arrivalCount, conversation: await Conversation.load(store, key) };
        return loaded.conversation;
      },
      [Symbol.dispose]() {
        if (lastAdmissions.get(key) === promise) lastAdmissions.delete(key);
        resolve(loaded);
      },
    };
  };
}
