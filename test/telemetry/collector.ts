import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const flattenAttributes = (attributes = []) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** Starts a loopback server that accepts OTLP/JSON and Application Insights envelopes. */
export async function startCollector() {
  const requests = [];
  const collector = { status: 200, requests };
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, headers: request.headers, body: await json(request) });
    response.writeHead(collector.status, { "content-type": "application/json" }).end("{}");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const getItems = (key) => requests.flatMap(({ body }) => body[key] ?? []);
  return Object.assign(collector, {
    url: `http://127.0.0.1:${server.address().port}`,
    getResource: () => flattenAttributes(getItems("resourceSpans")[0].resource.attributes),
    getSpans: () =>
      getItems("resourceSpans")
        .flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans))
        .map((span) => ({ ...span, attributes: flattenAttributes(span.attributes) })),
    /** Returns every data point received for the metric `name`, oldest first. */
    getDataPoints: (name) =>
      getItems("resourceMetrics")
        .flatMap(({ scopeMetrics }) => scopeMetrics.flatMap(({ metrics }) => metrics))
        .filter((metric) => metric.name === name)
        .flatMap((metric) => (metric.sum ?? metric.histogram).dataPoints)
        .map((point) => ({ ...point, attributes: flattenAttributes(point.attributes) })),
    close() {
      server.closeAllConnections();
      server.close();
    },
  });
}
