// An invalid setting throws here, which stops the app before it accepts a message.
import { assistant } from "../shared/assistant.ts";
import { createApp, registerFunctions } from "../shared/index.ts";

registerFunctions(createApp({ assistant }));
