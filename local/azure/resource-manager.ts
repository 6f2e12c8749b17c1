// Read-only Azure Resource Manager queries. Each resolves to undefined if it fails or its response has another shape.
import * as z from "zod";
import { sendRequest } from "../../shared/lib/http.ts";
import { MINUTE } from "../../shared/lib/time.ts";

const COGNITIVE_SERVICES = "providers/Microsoft.CognitiveServices";
const COGNITIVE_SERVICES_VERSION = "api-version=2023-05-01";
const MAX_PAGES = 20;

const namedSchema = z.object({ name: z.string() });
const modelSchema = z.object({ name: z.string(), version: z.string() });
const accountSchema = z.object({ id: z.string(), name: z.string(), tags: z.record(z.string(), z.string()).nullish() });
const deploymentSchema = z.object({
  name: z.string(),
  sku: z.object({ capacity: z.number() }),
  properties: z.object({ model: modelSchema }),
});
const offerSchema = z.object({
  model: z.object({
    name: z.string(),
    version: z.string().default(""),
    isDefaultVersion: z.boolean().nullish(),
    skus: z.array(z.object({ name: z.string(), usageName: z.string().nullish() })).nullish(),
  }),
});
const usageSchema = z.object({ name: z.object({ value: z.string() }), currentValue: z.number(), limit: z.number() });
const runtimeSkuSchema = z.object({
  skuCode: z.string(),
  functionAppConfigProperties: z.object({ runtime: modelSchema }).nullish(),
});
/** The Azure CLI reads `Sku`, and the portal's types name it `skus`. */
const linuxSettingsSchema = z.object({
  Sku: z.array(runtimeSkuSchema).nullish(),
  skus: z.array(runtimeSkuSchema).nullish(),
});
const minorVersionSchema = z.object({
  stackSettings: z.object({ linuxRuntimeSettings: linuxSettingsSchema.nullish() }),
});
const stackSchema = z.object({
  properties: z.object({ majorVersions: z.array(z.object({ minorVersions: z.array(minorVersionSchema) })) }),
});

export type ModelDeployment = z.infer<typeof deploymentSchema>;
export type OfferedModel = z.infer<typeof offerSchema>["model"];

/** Converts a display name such as "East US 2" to `eastus2`. */
export const normalizeRegion = (name: string): string => name.replaceAll(" ", "").toLowerCase();

export class ResourceManager {
  readonly #origin: string;
  readonly #token: string;
  readonly #subscriptionPath: string;

  constructor(origin: string, token: string, subscriptionId: string) {
    this.#origin = origin;
    this.#token = token;
    this.#subscriptionPath = `/subscriptions/${subscriptionId}`;
  }

  async getGroupRegion(group: string): Promise<string | undefined> {
    const body = await this.#getJson(`${this.#subscriptionPath}/resourceGroups/${group}?api-version=2021-04-01`);
    return z.object({ location: z.string() }).safeParse(body).data?.location;
  }

  async listFlexRegions(): Promise<string[] | undefined> {
    const path = `${this.#subscriptionPath}/providers/Microsoft.Web/geoRegions?api-version=2023-12-01&sku=FlexConsumption`;
    return (await this.#listItems(path, namedSchema))?.map(({ name }) => normalizeRegion(name));
  }

  async listFlexNodeVersions(region: string): Promise<string[] | undefined> {
    const path = `/providers/Microsoft.Web/locations/${region}/functionAppStacks?api-version=2020-10-01&removeHiddenStacks=true&removeDeprecatedStacks=true&stack=node`;
    return (await this.#listItems(path, stackSchema))
      ?.flatMap(({ properties }) => properties.majorVersions)
      .flatMap(({ minorVersions }) => minorVersions)
      .flatMap(({ stackSettings: { linuxRuntimeSettings: settings } }) => settings?.Sku ?? settings?.skus ?? [])
      .filter(({ skuCode }) => skuCode === "FC1")
      .flatMap(({ functionAppConfigProperties }) => functionAppConfigProperties?.runtime.version ?? []);
  }

  async listModels(region: string): Promise<OfferedModel[] | undefined> {
    return (await this.#listItems(this.#getRegionPath(region, "models"), offerSchema))?.map(({ model }) => model);
  }

  /** Maps each quota's name to what is left of it, in thousands of tokens a minute. */
  async getRemainingQuotas(region: string): Promise<Map<string, number> | undefined> {
    const usages = await this.#listItems(this.#getRegionPath(region, "usages"), usageSchema);
    return usages && new Map(usages.map(({ name, limit, currentValue }) => [name.value, limit - currentValue]));
  }

  /** Lists the model deployments that the template created in `group` for the azd environment `environmentName`. */
  async listDeployments(group: string, environmentName: string): Promise<ModelDeployment[] | undefined> {
    const path = `${this.#subscriptionPath}/resourceGroups/${group}/${COGNITIVE_SERVICES}/accounts`;
    const accounts = await this.#listItems(`${path}?${COGNITIVE_SERVICES_VERSION}`, accountSchema);
    const account = accounts?.find(
      ({ name, tags }) => name.startsWith("oai-") && tags?.["azd-env-name"] === environmentName,
    );
    if (!account) return accounts && [];
    return this.#listItems(`${account.id}/deployments?${COGNITIVE_SERVICES_VERSION}`, deploymentSchema);
  }

  #getRegionPath(region: string, collection: string): string {
    return `${this.#subscriptionPath}/${COGNITIVE_SERVICES}/locations/${region}/${collection}?${COGNITIVE_SERVICES_VERSION}`;
  }

  async #getJson(pathOrUrl: string): Promise<unknown> {
    const url = new URL(pathOrUrl, this.#origin);
    if (url.origin !== this.#origin) return undefined;
    const request = { headers: { authorization: `Bearer ${this.#token}` }, timeoutMs: MINUTE, maxBytes: 50_000_000 };
    const response = await sendRequest(url, request).catch(() => undefined);
    return response?.ok ? response.json() : undefined;
  }

  async #listItems<Item>(path: string, itemSchema: z.ZodType<Item>): Promise<Item[] | undefined> {
    const pageSchema = z.object({ value: z.array(itemSchema), nextLink: z.string().nullish() });
    const items: Item[] = [];
    let nextLink = path;
    for (let pageIndex = 0; pageIndex < MAX_PAGES; pageIndex++) {
      const page = pageSchema.safeParse(await this.#getJson(nextLink)).data;
      if (!page) return undefined;
      items.push(...page.value);
      if (!page.nextLink) return items;
      nextLink = page.nextLink;
    }
    return undefined;
  }
}
