// Compares what users and the model saw in a scenario with the promises of docs/reliability.md.
import { getConversationKey, getUserKey } from "../../shared/domain/keys.ts";
import { wording } from "../../shared/wording.ts";

export const FIRST_ACTIVITY_ID = 1000;

/** Returns the only user who may see a message and its answer, or undefined if everyone may. */
export const getPrivateUserId = ({ scope, sender, isTargeted }) =>
  scope === "group" && isTargeted ? `29:${sender}` : undefined;

const getFixedPrefix = (formatNotice) => formatNotice("\0").split("\0")[0];
export const APOLOGY = getFixedPrefix(wording.failed.apology);
export const UNDELIVERED = getFixedPrefix(wording.failed.undelivered);

/** Returns one description for each violation in the conversation of `scope`. */
export function checkInvariants({ cluster, messages, scope, botMessages, turns, observations }) {
  const { acknowledged, approved, writes, prompts, rewrittenAnswers } = observations;
  const violations = rewrittenAnswers.map((text) => `a finished answer was changed to "${text}"`);
  const check = (isViolated, description) => isViolated && violations.push(description);
  const findAnswers = (index) =>
    botMessages.filter(({ text }) => text.includes(`Answer ${index} `) || text.endsWith(`Answer ${index}`));
  const findReplies = (index, fragment) =>
    botMessages.filter(
      ({ text, replyToId }) => replyToId === String(FIRST_ACTIVITY_ID + index) && text.includes(fragment),
    );
  const canRecall = (index, earlierIndex) =>
    [undefined, getPrivateUserId(messages[index])].includes(getPrivateUserId(messages[earlierIndex]));
  // A commit whose response is lost also costs an attempt, because recovery has to resume the turn.
  const lostAttemptCount = cluster.injectedFaults.filter((fault) =>
    /crash|stall|response-lost at store.commit/.test(fault),
  ).length;

  for (const [index, message] of messages.entries()) {
    if (message.scope !== scope) continue;
    const answers = findAnswers(index);
    const apologies = findReplies(index, APOLOGY);
    const undeliveredCount = findReplies(index, UNDELIVERED).length;
    const replyCount = new Set([...answers, ...apologies]).size;
    check(acknowledged.has(index) && !replyCount && !undeliveredCount, `message ${index} was lost`);
    check(replyCount > 1, `message ${index} was answered ${replyCount} times`);
    check(apologies.length && lostAttemptCount < 3 && message.kind !== "fatal", `message ${index} failed too early`);
    const isIncomplete = answers.some(
      ({ text, state, feedback }) => !text.includes("in full.") || state !== "sent" || !feedback,
    );
    check(isIncomplete && !undeliveredCount, `answer ${index} is incomplete`);
    check(
      undeliveredCount > 1 || (undeliveredCount && cluster.injectedFaults.length < 3),
      `answer ${index} was reported as undelivered`,
    );

    const runs = writes.filter((write) => write.index === index);
    const isAllowed = approved.has(index) || (message.kind === "granted" && scope === "personal");
    check(runs.length > 1, `write ${index} ran ${runs.length} times`);
    check(runs.length && (!isAllowed || runs[0].user.id === "29:eve"), `write ${index} ran without approval`);
    check(runs.length && answers[0]?.updatedAt < runs[0].ranAt, `write ${index} ran after its answer`);
    const toolName = message.kind === "write" || message.kind === "granted" ? message.kind : undefined;
    check(
      toolName && answers.length && !runs.length && !answers[0].text.includes(wording.notes.mayHaveHappened(toolName)),
      `write ${index} did not run, and the user was not told`,
    );
    check(
      prompts.some((call) => call.index !== index && call.prompt.includes(`secret of message ${index}.`)),
      `the tool result of message ${index} reached another turn`,
    );

    const privateUserId = getPrivateUserId(message);
    if (!privateUserId) continue;
    check(
      findReplies(index, "").some(({ targetUserId }) => targetUserId !== privateUserId),
      `answer ${index} was public`,
    );
    check(
      prompts.some((call) => !canRecall(call.index, index) && call.prompt.includes(`#${index}`)),
      `private message ${index} reached another turn`,
    );
  }

  const answeredIndexes = turns
    .filter(({ result }) => result?.status === "answered")
    .map(({ address }) => Number(address.activityId) - FIRST_ACTIVITY_ID);
  const shownIndexes = botMessages.flatMap(({ text }) => /Answer (\d+)/.exec(text)?.[1] ?? []).map(Number);
  check(
    String(shownIndexes.filter((index) => answeredIndexes.includes(index))) !== String(answeredIndexes),
    `answers appeared in the order ${shownIndexes}, not ${answeredIndexes}`,
  );
  for (const [position, index] of answeredIndexes.entries()) {
    const previous = answeredIndexes.slice(0, position).findLast((earlierIndex) => canRecall(index, earlierIndex));
    check(
      previous !== undefined && !findAnswers(index).some(({ text }) => text.includes(` follows ${previous} `)),
      `the history of answer ${index} lacks the previous answer`,
    );
  }
  for (const { seq, state, address, user } of turns) {
    const key = getConversationKey(address);
    check(!cluster.indexedParticipants.has(getUserKey(user) + key), `turn ${seq} is not indexed under its sender`);
    check(state !== "settled", `turn ${seq} never settled`);
    check(
      state === "settled" && !cluster.threatReports.some((report) => report.seq === seq && report.key === key),
      `turn ${seq} was not reported to threat protection`,
    );
  }
  return violations;
}
