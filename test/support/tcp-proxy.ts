// A TCP proxy between the app and Azurite, with which a test simulates a storage outage.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";

export interface TcpProxy {
  /** The upstream connection string, with the proxy's ports. */
  connectionString: string;
  /** Destroys the open connections, and resets new ones until `reconnect`. */
  disconnect(): void;
  reconnect(): void;
  close(): void;
}

const PORT_PATTERN = /(?<=127\.0\.0\.1:)\d+/g;

/** Starts one listener for each loopback port in `upstreamConnectionString`. */
export async function startTcpProxy(upstreamConnectionString: string): Promise<TcpProxy> {
  const clientSockets = new Set<Socket>();
  let isConnected = true;

  const startListener = (upstreamPort: number): Server =>
    createServer({ noDelay: true }, (client) => {
      if (!isConnected) return client.resetAndDestroy();
      const upstream = connect({ port: upstreamPort, host: "127.0.0.1", noDelay: true });
      const destroySockets = (): void => {
        clientSockets.delete(client);
        client.destroy();
        upstream.destroy();
      };
      clientSockets.add(client);
      client.on("error", destroySockets).on("close", destroySockets).pipe(upstream);
      upstream.on("error", destroySockets).pipe(client);
    }).listen(0, "127.0.0.1");

  function disconnect(): void {
    isConnected = false;
    for (const socket of clientSockets) socket.destroy();
  }

  const listeners = [...upstreamConnectionString.matchAll(PORT_PATTERN)].map(([port]) => startListener(Number(port)));
  await Promise.all(listeners.map((listener) => once(listener, "listening")));
  const ports = listeners.map((listener) => (listener.address() as AddressInfo).port);
  return {
    connectionString: upstreamConnectionString.replace(PORT_PATTERN, () => String(ports.shift())),
    disconnect,
    reconnect() {
      isConnected = true;
    },
    close() {
      disconnect();
      for (const listener of listeners) listener.close();
    },
  };
}
