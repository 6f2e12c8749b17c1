// Preloaded into Azurite so that tests can share one process. Every account name is valid, with the emulator's key,
// and each account's queues have their own clock offset.
const { default: AccountDataStore } = require("azurite/dist/src/common/AccountDataStore.js");
const { EMULATOR_ACCOUNT_KEY } = require("azurite/dist/src/common/utils/constants.js");
const queueContextModule = require("azurite/dist/src/queue/middlewares/queueStorageContext.middleware.js");
const { DEFAULT_QUEUE_CONTEXT_PATH } = require("azurite/dist/src/queue/utils/constants.js");

AccountDataStore.prototype.getAccount = (name) => ({ name, key1: EMULATOR_ACCOUNT_KEY });

const clockOffsets = new Map();
const createContextMiddleware = queueContextModule.default;

queueContextModule.default = (...options) => {
  const setContext = createContextMiddleware(...options);
  return (request, response, next) => {
    const [, accountName] = request.path.split("/");
    const offsetHeader = request.headers["x-clock-offset-ms"];
    if (offsetHeader) {
      clockOffsets.set(accountName, Number(offsetHeader));
      return response.end();
    }
    setContext(request, response, (error) => {
      // Azurite computes message visibility from `startTime`.
      response.locals[DEFAULT_QUEUE_CONTEXT_PATH].startTime = new Date(
        Date.now() + (clockOffsets.get(accountName) ?? 0),
      );
      next(error);
    });
  };
};
