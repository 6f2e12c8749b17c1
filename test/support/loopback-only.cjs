// Preloaded into every test process, so that a connection to a host other than loopback throws.
const { Socket } = require("node:net");

const connect = Socket.prototype.connect;

Socket.prototype.connect = function (...args) {
  const [target, host] = args.flat();
  const hostname = (typeof target === "object" ? target.host : typeof host === "string" && host) || "localhost";
  if (/^(localhost|127(\.\d+){3}|::1)$/.test(hostname)) return connect.apply(this, args);
  process.stderr.write(`A test tried to connect to ${hostname}, which is not loopback.\n`);
  throw new Error(`${hostname} is not loopback`);
};
