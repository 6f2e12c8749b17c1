// The bot's fixed texts. Messages are Markdown; card text and status lines are plain text.

import type { FileErrorCode } from "./domain/file.ts";
import { LIMITS } from "./domain/limits.ts";

/** Escapes Markdown and HTML syntax in untrusted `text`, and collapses whitespace. */
const escapeMarkdown = (text: string): string => text.replace(/\s+/g, " ").replace(/[\\`*_[\]<>~|&$]/g, "\\$&");
const formatLink = (title: string, url: string): string =>
  `[${escapeMarkdown(title)}](${url.replace(/[()\s<>\\`]/g, escape)})`;
/** Inserts thousands separators. The first call of `toLocaleString` would add about 12 ms to a cold start. */
const formatInteger = (value: number): string => String(value).replace(/\B(?=(\d{3})+$)/g, ",");

const FILE_ERROR_TEXTS: Record<FileErrorCode, string> = {
  "no-link": "Teams gave me no way to download it. Attach it in a personal chat with me",
  "untrusted-host": "it is not stored in Teams, OneDrive or SharePoint",
  "too-large": `it is too large. The limit is ${LIMITS.fileBytes / 1e6} MB a file, and less for one that unpacks to much more`,
  "download-failed": "the download failed. Please attach it again",
  "access-denied":
    "SharePoint refused me access to it, which your administrator can fix. You could paste its text instead",
  recording: "I can't listen to audio or watch video. Please type your message, or use dictation",
  unsupported: "I read images, PDF, Word (.docx), Excel (.xlsx) and text files only",
  protected: "it is protected by a password or label, or is in an old Office format. Save it as plain .docx or .xlsx",
  damaged: "it is damaged, or is not what its name says",
  "not-utf8": 'its text is not UTF-8, or holds NUL characters. Save it as UTF-8 (in Excel: "CSV UTF-8")',
  empty: "it is empty",
};

const SSO_MISCONFIGURED = "single sign-on isn't set up correctly for this app, which your administrator can fix";
const NOT_INSTALLED = "I'm not installed for you personally. Add me from the Teams app list";
const SIGN_IN_FAILURE_TEXTS = new Map([
  ["installappfailed", NOT_INSTALLED],
  ["installedappnotfound", NOT_INSTALLED],
  ["resourcematchfailed", SSO_MISCONFIGURED],
  ["oauthcardnotvalid", SSO_MISCONFIGURED],
  ["userconsentrequired", "it needs your consent"],
  ["interactionrequired", "your organisation wants you to confirm who you are"],
]);

const FORGET_LIMITS =
  "It can't be undone. The messages stay in Teams, and any security report on them is still sent to your organisation.";

const COMMAND_HELP = {
  help: "Show what I can do",
  stop: "Stop the answer that I am writing for you",
  new: "Start with a fresh context",
  forget: "Erase what I have stored of your messages here",
  tools: "List the tools I can use, and those you always allow",
  signout: "Sign out of your connected accounts",
};

const COMMAND_LIST = Object.entries(COMMAND_HELP)
  .map(([name, help]) => `- **/${name}**: ${help}`)
  .join("\n");

export const wording = {
  commands: COMMAND_HELP,
  welcome: (name: string): string =>
    `Hello, I'm ${escapeMarkdown(name)}. Ask me a question and I'll look it up and show my sources. Type **/help** for more.`,
  help: `Ask me anything, or attach a file or an image. I ask before I change anything.\n\n${COMMAND_LIST}`,
  unknownCommand: (name: string): string =>
    `I don't have a command **/${escapeMarkdown(name)}**. If you meant it as text, put it in quotes. My commands, each sent by itself, are:\n\n${COMMAND_LIST}`,
  freshContext: "I've started afresh, and won't draw on earlier messages.",
  freshPrivateContext:
    "I won't draw on your earlier private messages here. What everyone can see is unchanged: send **/new** to everyone to reset that.",
  freshSharedContext: (name: string): string =>
    `${escapeMarkdown(name)} reset this conversation for everyone. I've started afresh, and won't draw on earlier messages.`,
  forgottenInGroup: "I've erased what I had stored of your messages here. Other people's messages are kept.",
  forgotten: "I've erased what I had stored of this conversation.",
  keptAfterAll: "Nothing was erased.",
  signedOut: "You're signed out.",
  emptyAnswer: "I have no answer to that. Please try asking another way.",
  stopped: "I've stopped, as you asked.",
  nothingToStop: "I'm not working on anything for you here, so there is nothing to stop.",
  answerFollows: "My full reply follows in a new message.",
  cardIntroduction: "Please see the card below.",
  withdrawn: "I've withdrawn this answer.",
  cardRefused: "Teams wouldn't show my card, so I've done nothing. Please try again, perhaps with a smaller request.",
  sentPrivately: "I've answered in a message that only you can see.",
  askInPersonalChat: "I can't send you a private message here. Please ask me in a personal chat.",
  /** Formats `status` as a message, for conversations without streaming. */
  placeholder: (status: string): string => escapeMarkdown(status),
  sourceLink: (citationNumber: number, title: string, url: string): string =>
    `[${citationNumber}] ${formatLink(title, url)}`,

  clarification: {
    hint: "Or type your own answer.",
    chosen: (option: string): string => `Chosen: ${option}`,
    inWords: (question: string, options: readonly string[]): string =>
      `${escapeMarkdown(question)}\n${options.map((option) => `\n- ${escapeMarkdown(option)}`).join("")}`,
  },

  approval: {
    title: (callCount: number): string =>
      callCount === 1 ? "May I do this?" : `May I do these ${callCount} things, in this order?`,
    askedOf: (name: string): string => `Only ${name} can answer.`,
    askedPrivately: (name: string): string => `I've asked ${escapeMarkdown(name)} for approval.`,
    deleted: "You deleted your message, so I withdrew my request for approval.",
    defaultLabel: (label: string): string => `${label} (default)`,
    values: { yes: "Yes", no: "No", none: "(none)", empty: "(empty)" },
    disclosure: (destination: string): string =>
      `This would be sent to ${destination}. This conversation holds private data, so check that you want to share what is shown here.`,
    revealsToGroup: "This uses your own access, and everyone in this conversation will see the answer.",
    buttons: { approve: "Approve", always: "Always allow", decline: "Decline" },
    verdicts: {
      approve: "Approved.",
      always: "Approved, and always allowed from now on. Type /tools to take that back.",
      decline: "Declined. Nothing was run.",
    },
  },

  forget: {
    title: "Erase what I have stored of this conversation?",
    detail: `That is my memory of it, with its files and ratings. ${FORGET_LIMITS}`,
    groupTitle: "Erase what I have stored of your messages here?",
    groupDetail: `That is your messages with my answers, your files and ratings, and quotes of you with my answers to those. Other people's messages and ratings are kept. ${FORGET_LIMITS}`,
    buttons: { approve: "Erase", decline: "Keep" },
    verdicts: { approve: "Confirmed.", decline: "Cancelled." },
  },

  /** The reasons for rejecting a card action. */
  click: {
    unknown: "This card is no longer valid, so I did nothing. Please ask me again.",
    "not-yours": "Only the person who asked can answer this card.",
    busy: "I have too many messages waiting here. Please press it again in a moment.",
    expired: "This has expired, so I did nothing. Please ask me again.",
    withdrawn: "You edited your message, so I withdrew this and did nothing. Please send it again.",
    repeated: "This was already decided, so I did nothing more.",
  },

  tools: {
    title: "Tools I can use for you now",
    none: "I have no tools that I can use for you now.",
    server: (title: string, count: number, examples: readonly string[]): string =>
      `${title} (${formatInteger(count)}): ${examples.join(", ")}${count > examples.length ? ", …" : ""}`,
    named: (tool: string, server: string): string => `${tool} (${server})`,
    more: (count: number): string => `And ${formatInteger(count)} more.`,
    grants: "Always allowed",
    noGrants: "You haven't always allowed any tool.",
    revoke: "Revoke",
    revoked: "Revoked. I'll ask before I use that tool again.",
  },

  feedback: {
    title: "Feedback",
    prompts: { like: "What did you like?", dislike: "What went wrong?" },
    shared: "Your rating and comment, the question and this answer are shared with the people who operate this agent.",
    submit: "Submit",
    gone: "This answer is no longer stored, so I can't take feedback on it.",
  },

  signIn: {
    needed: (server: string): string =>
      `I need you signed in to use ${escapeMarkdown(server)}. I'll answer as soon as you are.`,
    neededInGroup: (server: string): string =>
      `I need you signed in to use ${escapeMarkdown(server)}, and have sent a card that only you can see. I'll answer afterwards.`,
    card: "Sign in, so that I can use your tools.",
    cardInDoubt: "I need you signed in, but my sign-in card may not have reached you. If you see none, ask me again.",
    button: "Sign in",
    unavailable: (server: string): string =>
      `I can't start the sign-in for ${escapeMarkdown(server)}. Please try again, and tell your administrator if it goes on.`,
    backlog: "You're signed in, but I have too many messages waiting here. Please ask again when I've caught up.",
    incomplete: "The sign-in didn't finish. Please press **Sign in** again.",
    wrongCode: "That code didn't work. Please press **Sign in** again for a new one.",
    failed: (code: string): string =>
      `I couldn't sign you in automatically: ${SIGN_IN_FAILURE_TEXTS.get(code) ?? "Teams couldn't get a token for you"} (${escapeMarkdown(code)}). Press **Sign in** on the card if you see one, or ask me again.`,
  },

  /** Why an edit was not applied. */
  edit: {
    unscreened:
      "The security check is unavailable, so I still remember your message as it was before the edit. Please edit it again shortly.",
    flagged: "The security check flagged your edit, so I still remember your message as it was before.",
    failed: "I couldn't apply your edit, so I still remember your message as it was before.",
  },

  status: {
    thinking: "Thinking…",
    continuing: "One moment…",
    readingFiles: "Reading your files…",
    busy: "The model is busy. Trying again…",
    searching: (server: string): string => `Searching ${server}…`,
    running: (tool: string, server: string): string => `Running ${tool} (${server})…`,
    progress: (server: string, text: string): string => `${server}: ${text}`,
  },

  refused: {
    tooLong: `That message is over ${formatInteger(LIMITS.messageCharacters)} characters. Please shorten it, or attach it as a file.`,
    externalMember: "I can only answer members of the organisation that I belong to.",
    unknownMember:
      "I couldn't confirm which organisation you belong to, so I didn't take your message. Please send it again, or ask me in a personal chat.",
    tooManyFiles: `I can read up to ${LIMITS.filesPerMessage} files in one message. Please send fewer.`,
    backlog: `I have ${LIMITS.pendingTurns} messages waiting here, so I didn't take this one. Please send it again when I've caught up.`,
    tooFast: (limit: number): string =>
      `You've sent over ${limit} messages in a minute, so I didn't take this one. Please wait a moment and send it again.`,
    budget: (tokenCount: number): string =>
      `You've used today's allowance of ${formatInteger(tokenCount)} tokens. It renews at midnight UTC.`,
    storage: "I couldn't save your message, so I may not answer it. Please send it again in a moment.",
    gone: "The message I was to answer is no longer there, so I've done nothing more.",
    quoteGone: "The message that you quoted was deleted or erased, so I've done nothing more.",
    filesTooLarge: `Together, those images and PDFs are over ${LIMITS.fileBytes / 1e6} MB. Please send fewer at a time.`,
    attack: "I can't answer that: the security check flagged it as an attempt to override my instructions.",
    attackInFile: (name: string): string =>
      `I can't use **${escapeMarkdown(name)}**: the security check found instructions aimed at me in it.`,
    shieldDown: "I can't answer right now, because the security check is unavailable. Please try again shortly.",
    filtered:
      "I can't answer that: the content filter blocked it. I've left it out of this conversation's memory. If this keeps happening, type **/new**.",
    media: "The model couldn't read an attached image or PDF. Please send it in another format.",
    overflow: "That is more than I can read at once. Please send less, or type **/new** to start afresh.",
    file: (name: string, problem: FileErrorCode): string =>
      `I couldn't read **${escapeMarkdown(name)}**: ${FILE_ERROR_TEXTS[problem]}.`,
  },

  failed: {
    apology: (reference: string): string =>
      `Sorry, something went wrong and I couldn't finish. Please try again. Reference: ${reference}`,
    modelBusy: (reference: string): string =>
      `Sorry, the model is busy or unavailable. Please try again in a minute. Reference: ${reference}`,
    undelivered: (reference: string): string =>
      `Sorry, I had trouble sending my answer. If it is missing or cut short, please ask again. Reference: ${reference}`,
    timeout: (reference: string): string =>
      `Sorry, that took too long and I had to stop. Please try a smaller request. Reference: ${reference}`,
  },

  notes: {
    messageChanged: "Your message changed while I was working on it, so I stopped. Please send it again.",
    stepLimit: "I stopped here, because I reached my limit of steps for one answer.",
    outputLimit: "The answer reached its length limit. Ask me to continue.",
    answerFiltered: "The content filter stopped this answer. I've left it out of this conversation's memory.",
    restarting: "I was interrupted, so I'm starting this answer again.",
    mayHaveHappened: (tool: string): string =>
      `I couldn't confirm whether **${escapeMarkdown(tool)}** took effect, and I didn't repeat it. Please check before asking again.`,
    didRun: (tool: string): string => `**${escapeMarkdown(tool)}** had already run by then.`,
    withheld: (tool: string): string =>
      `I left out a result from **${escapeMarkdown(tool)}**, because it didn't pass the security check.`,
    serverDown: (server: string): string =>
      `${escapeMarkdown(server)} is unavailable right now, so I couldn't use its tools.`,
    serverDenied: (server: string): string =>
      `I don't have access to ${escapeMarkdown(server)}, so I couldn't use its tools.`,
    notConnected: (server: string, link: string | undefined): string =>
      `${escapeMarkdown(server)} needs a connection before I can use it.${link ? ` ${formatLink("Connect it", link)}` : ""}`,
  },

  /** Plain text for the tools card, by the reason that a server is unavailable. */
  unavailable: {
    down: (server: string): string => `${server} is unavailable right now.`,
    denied: (server: string): string => `${server} refused access.`,
    "not-connected": (server: string): string => `${server} needs a connection.`,
    "sign-in": (server: string): string => `${server} needs you to sign in.`,
  },
};
