// npm run bench [-- <benchmark>...] prints the Markdown tables of docs/performance.md.
import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { formatNumber, formatTableHeader, formatTableRow } from "../support/markdown-table.ts";
import {
  BOTS,
  type Bot,
  DEFAULT_WORKLOAD,
  parseWorkload,
  SCENARIOS,
  type Scenario,
  SMOKE_WORKLOAD,
  type Workload,
} from "./workload.ts";

const TOPICS = readdirSync(import.meta.dirname).flatMap((file) => /^(.+)\.bench\.ts$/.exec(file)?.[1] ?? []);
const GROUPS: Record<string, readonly string[]> = { race: SCENARIOS, features: TOPICS };
const DEFAULT_SHAPE = Object.entries(DEFAULT_WORKLOAD).map((entry) => entry.join("="));
const USAGE = `Usage: npm run bench -- [benchmark...] [--shape name=number,...] [--bots name,...] [--smoke]
  race       ${SCENARIOS.join(", ")}
  features   ${TOPICS.join(", ")}
  --shape    the comparison's workload: ${DEFAULT_SHAPE.join(", ")}
  --bots     the race's bots: ${BOTS.join(", ")}
  --smoke    runs each benchmark once at its smallest size`;

interface Options {
  benchmarks: string[];
  workload: Workload;
  bots: Bot[];
}

function parseOptions(): Options {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      shape: { type: "string", default: "" },
      bots: { type: "string", default: BOTS.join() },
      smoke: { type: "boolean" },
    },
  });
  const benchmarks = (positionals.length ? positionals : Object.keys(GROUPS)).flatMap((name) => GROUPS[name] ?? name);
  const bots = values.bots.split(",") as Bot[];
  const unknownName =
    benchmarks.find((name) => ![...SCENARIOS, ...TOPICS].includes(name)) ?? bots.find((bot) => !BOTS.includes(bot));
  if (unknownName !== undefined) throw new Error(`Unknown benchmark or bot "${unknownName}".`);
  return { benchmarks, bots, workload: parseWorkload(values.shape, values.smoke ? SMOKE_WORKLOAD : DEFAULT_WORKLOAD) };
}

async function runBenchmark(name: string, { workload, bots }: Options): Promise<void> {
  process.on("disconnect", () => process.exit(1));
  if (TOPICS.includes(name)) {
    const measurements: Record<string, number> = await (await import(`./${name}.bench.ts`)).runBenchmark();
    for (const [label, value] of Object.entries(measurements)) {
      console.log(formatTableRow([`${name}: ${label}`, formatNumber(value)]));
    }
  } else {
    await (await import("./comparison.ts")).compareBots(name as Scenario, workload, bots);
  }
}

/** Runs each benchmark in a child process, so that none inherits another's heap or JIT state. Returns true if all pass. */
async function runAllBenchmarks({ benchmarks, bots }: Options): Promise<boolean> {
  const machine = `${availableParallelism()} cores (${cpus()[0]?.model.trim()}), ${formatNumber(totalmem() / 2 ** 30)} GB`;
  console.log(`${machine}, ${process.platform}, Node ${process.version}`);
  let hasPassed = true;
  const tableHeaders = { race: ["Race", ...bots, "Ratio to the better peer"], features: ["Feature", "Value"] };
  for (const [group, columnTitles] of Object.entries(tableHeaders)) {
    const names = benchmarks.filter((name) => GROUPS[group]?.includes(name));
    if (!names.length) continue;
    if (group === "race") await (await import("./peers.ts")).buildPeers(bots);
    console.log(`\n${formatTableHeader(columnTitles)}`);
    for (const name of names) {
      const child = fork(import.meta.filename, process.argv.slice(2), {
        execArgv: ["--require=./test/support/loopback-only.cjs"],
        env: { ...process.env, BENCHMARK_NAME: name },
      });
      const [exitCode] = await once(child, "exit");
      if (exitCode !== 0) console.error(`Benchmark "${name}" failed with exit code ${exitCode}.`);
      hasPassed &&= exitCode === 0;
    }
  }
  return hasPassed;
}

let options: Options;
try {
  options = parseOptions();
} catch (error) {
  console.error(`${(error as Error).message}\n\n${USAGE}`);
  process.exit(2);
}
const { BENCHMARK_NAME } = process.env;
const hasPassed = BENCHMARK_NAME
  ? await runBenchmark(BENCHMARK_NAME, options).then(() => true)
  : await runAllBenchmarks(options);
process.stdout.write("", () => process.exit(hasPassed ? 0 : 1));
