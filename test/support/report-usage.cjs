// Preloaded into an app process. Responds to the IPC message "usage" with the process's CPU time and peak memory.
const { readFileSync } = require("node:fs");

const ORPHAN_EXIT_DELAY_MS = 6000;

function getPeakMemoryKb() {
  if (process.platform !== "linux") return process.resourceUsage().maxRSS;
  // On Linux, maxRSS starts at the size of the parent that forked the process.
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]);
}

if (process.send) {
  process.on("message", (message) => {
    if (message !== "usage") return;
    const { user, system } = process.cpuUsage();
    process.send({ cpuMs: (user + system) / 1000, peakMb: getPeakMemoryKb() / 1024 });
  });
  process.on("disconnect", () => setTimeout(process.exit, ORPHAN_EXIT_DELAY_MS).unref());
  process.channel.unref();
}
