// Preloaded into the MCP project's test servers, which would otherwise listen on every interface.
const { Server } = require("node:net");

const listen = Server.prototype._listen2;

// Giving `listen` a host would make it asynchronous, and the conformance suite reads its port at once.
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  listen.call(this, "127.0.0.1", port, 4, ...rest);
  process.send?.(this.address().port);
};
