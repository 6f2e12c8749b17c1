// Journals a running turn, so that another attempt or invocation can continue it.
import { createJournal } from "../../conversation/journal.ts";
import type { Lease } from "../../conversation/lease.ts";
import type { Journal } from "../../domain/records.ts";
import type { Handoff } from "./context.ts";
import type { PartialResult } from "./results.ts";

export interface Checkpoint {
  partial: PartialResult;
  /** The part of the answer that the next attempt keeps. */
  completedText: string;
  /** The execution time of all invocations so far. */
  elapsedMs: number;
}

function createTurnJournal(seq: number, { partial, completedText, elapsedMs }: Checkpoint): Journal {
  const { state, progress, storedFiles, journalSeqs } = partial;
  journalSeqs.add(seq);
  const metrics = { ...structuredClone(progress.metrics), elapsedMs, files: storedFiles };
  return createJournal(seq, completedText, state, metrics);
}

export async function saveCheckpoint(lease: Lease, checkpoint: Checkpoint): Promise<void> {
  const journal = createTurnJournal(lease.turn.seq, checkpoint);
  await lease.write(() => ({ put: [journal] }));
  // After a stall, the next owner may already have reported the write that this worker is about to send.
  await lease.confirm();
}

export async function saveHandoff(lease: Lease, checkpoint: Checkpoint): Promise<Handoff> {
  const { state, answer } = checkpoint.partial;
  // Unlike a checkpoint, this journal is written once, so it keeps the tools' images.
  const journal = { ...createTurnJournal(lease.turn.seq, checkpoint), state: structuredClone(state) };
  await lease.write(() => ({ put: [journal] }));
  return { keepsText: journal.text === answer.text };
}
