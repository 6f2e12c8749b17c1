// Stop words, stemming and query expansion for office English, since users and tool authors choose different words.
import { stemmer } from "stemmer";

const STOP_WORDS = new Set(
  `a about all also am an and any anything are as at be been but by can could d did do does for from had has have he
  hello her here hi him his i if in into is it its just ll m may mcp me might much of off ok on or our out please re s
  she should so some something t than thank thanks that the their them then there these they this those to too tool tools up
  us ve was we were what when where which will with would yes you your`.split(/\s+/),
);

/** A query word on the left of a colon also matches the words on the right. A hyphen joins the words of a phrase. */
const THESAURUS = `
  email mail inbox mailbox outlook unread: mail email message
  meeting appointment invite invitation call sync standup agenda schedule diary calendar: event calendar meeting
  today tomorrow monday tuesday wednesday thursday friday week morning afternoon: calendar
  free busy available availability slot: availability free schedule
  file document doc: file document
  deck slides presentation pdf spreadsheet workbook: file
  spreadsheet sheet excel: workbook worksheet
  folder directory: folder
  chat dm ping: chat message
  ticket issue bug incident defect problem broken: ticket issue incident
  task todo reminder remind: task
  who colleague coworker person people employee staff someone phone: user profile people
  boss manager supervisor: manager
  customer client company: account customer
  deal opportunity pipeline: opportunity deal
  vacation holiday pto leave absence: leave vacation absence
  salary pay paid wage payroll: payslip pay
  expense reimburse receipt spend: expense
  bill invoice: invoice
  docs documentation manual guide wiki policy handbook article: documentation article knowledge
  how why explain: documentation knowledge
  sample example snippet: sample code
  laptop computer printer wifi vpn: incident hardware network
  locked login signin: password
  hire hiring vacancy recruit: job opening
  lunch canteen food: cafeteria menu
  prospect: lead
  access permission: share permission
  confidential secret classify: sensitivity label
  away ooo: automatic leave
  spent cost: spend budget
  build ci pipeline: workflow build
  source codebase: code
  pr: pull request
  repo: repository
  find look lookup locate: search find
  show see view read open check fetch: get list read
  make new add book arrange start raise log: create add
  change edit modify move push postpone reschedule rename set fix: update
  remove delete erase trash discard rid cancel: delete remove
  tell notify write post: send post
  answer respond reply: reply
  reject refuse: decline
  confirm attend rsvp: accept
  close finish done tick-off cross-off wrap-up: complete close resolve
  wrote written sent heard-from hear-back got-back get-back write-to a-line newsletter thread cc: mail email message
  attach attached enclosed: attachment
  pass pass-on send-on fwd: forward
  follow-up star pin: flag
  one-to-one one-on-one catch-up get-together workshop interview retro session all-hands: event meeting
  call-off scrap: cancel
  turn-down t-make cannot-make skip: decline
  maybe perhaps: tentative
  set-up put-in organise organize spin-up jot write-up compose: create
  space venue boardroom: room
  timezone clock: time zone
  said say discuss talk conversation miss catch-me: message chat channel
  announce broadcast: post channel message
  bring loop-in include join: add member
  report-to reports-into: manager
  work-for work-under subordinate: direct report
  contact reach number role based: user profile
  intranet portal: site sharepoint
  register tracker inventory entry: list item
  saved stored put-the: find file
  summarise summarize summary: content read
  author size big edited touched: metadata modified
  graph plot visualise visualize diagram: chart
  column row cell total: range table
  remark feedback note annotate: comment
  hand-over hand give owner take-over reassign: assign
  hours timesheet: time log worklog
  progress state stage: status
  version ship deploy: release
  history changed: commit
  land: merge
  retry again restart: rerun
  iteration backlog board: sprint
  crash error fail slow stuck not-working t-work stopped-working: incident fault
  screen monitor keyboard mouse headset dock charger battery device phone: hardware equipment
  buy purchase procure licence license need-a: order purchase
  down offline unavailable: outage status
  day-off time-off week-off sick annual: leave absence
  left remain: balance remaining
  earn tax bonus deduction paycheck: payslip pay
  allowed entitled eligible rule pension perk insurance maternity paternity: policy benefit
  relocate house: address
  position career apply: job opening
  win won lost sell sold: opportunity sales
  target quota projection outlook: forecast revenue
  refund claim money-back mileage taxi out-of-pocket: expense reimbursement
  vendor: supplier
  afford overspend funds: budget
  euro dollar pound yen franc convert: currency exchange
  seat workstation hot-desk: desk
  car drive garage: parking
  guest: visitor
  fly plane airport airline: flight
  trip journey stay night accommodation: hotel travel
  eat meal breakfast: menu
  reserve reservation: book reserve
  to-do action-item deadline due my-plate: task
`;

/** Returns the index term for `word`, or undefined for a stop word or a word of more than 40 characters. */
export function normalizeTerm(word: string): string | undefined {
  const normalized = word
    .toLowerCase()
    .normalize("NFD")
    .replace(/(?<=[a-z])\p{M}+/gu, "");
  return STOP_WORDS.has(normalized) || normalized.length > 40 ? undefined : stemmer(normalized);
}

const stemPhrase = (phrase: string): string => phrase.split("-").map(stemmer).join("-");
const expansions = new Map<string, string[]>();
for (const line of THESAURUS.trim().split("\n")) {
  const [words = [], synonyms = []] = line.split(":").map((side) => side.trim().split(" ").map(stemPhrase));
  for (const word of words) expansions.set(word, [...(expansions.get(word) ?? []), ...synonyms]);
}

/** Returns the thesaurus phrases that occur in `words`, which must include the stop words. */
export function findPhrases(words: readonly string[]): string[] {
  const stems = words.map(stemmer);
  const ngrams = stems.flatMap((_, index) => [2, 3].map((length) => stems.slice(index, index + length).join("-")));
  return ngrams.filter((ngram) => ngram.includes("-") && expansions.has(ngram));
}

export const getRelatedTerms = (term: string): readonly string[] => expansions.get(term) ?? [];
