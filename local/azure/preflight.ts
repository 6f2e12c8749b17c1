// Compares the template's parameters with what the subscription and region offer, before anything is created.
// A parameter that the deployer has set is never changed. A query that fails skips its check.
import { AppError } from "../../shared/lib/errors.ts";
import { normalizeRegion, type ResourceManager } from "./resource-manager.ts";

/** As in infra/main.bicep. */
export const TEMPLATE_DEFAULTS = {
  modelDeployment: "chat",
  modelName: "gpt-6.1-terra",
  modelSku: "GlobalStandard",
  modelCapacity: "500",
  nodeVersion: "26",
};
const FALLBACK_MODEL_NAME = "gpt-5.6-terra";
const FALLBACK_NODE_VERSION = "24";
/** In thousands of tokens a minute: enough for one answer that uses a tool. */
const MIN_MODEL_CAPACITY = 31;

export interface PreflightInput {
  resourceManager: ResourceManager;
  /** The template's parameters that have a value, by their Bicep names. */
  parameters: Partial<Record<string, string>>;
  group: string | undefined;
  /** Whether this azd environment has been provisioned before. */
  isProvisioned: boolean;
}

/** Values to store in the azd environment, by their azd names. */
export type AzdValues = Record<string, string>;

function throwProblem(message: string): never {
  throw new AppError("azure", message);
}

async function checkRegion({ resourceManager }: PreflightInput, region: string): Promise<void> {
  const regions = await resourceManager.listFlexRegions();
  if (!regions?.length || regions.includes(region)) return;
  throwProblem(
    `${region} does not offer Flex Consumption. Run "azd env set AZURE_LOCATION <region>" with one of: ${regions.toSorted().join(", ")}.`,
  );
}

async function selectNodeVersion({ resourceManager, parameters }: PreflightInput, region: string): Promise<AzdValues> {
  const versions = await resourceManager.listFlexNodeVersions(region);
  const version = parameters.nodeVersion ?? TEMPLATE_DEFAULTS.nodeVersion;
  if (!versions?.length || versions.includes(version)) return {};
  if (!parameters.nodeVersion && versions.includes(FALLBACK_NODE_VERSION)) {
    return { APP_NODE_VERSION: FALLBACK_NODE_VERSION };
  }
  return throwProblem(
    `Flex Consumption in ${region} offers Node.js ${versions.join(", ")}, not ${version}. Change APP_NODE_VERSION or AZURE_LOCATION.`,
  );
}

async function selectNewModel({ resourceManager, parameters }: PreflightInput, region: string): Promise<AzdValues> {
  const [models, quotas] = await Promise.all([
    resourceManager.listModels(region),
    resourceManager.getRemainingQuotas(region),
  ]);
  if (!models) return {};
  const { modelName, modelVersion, modelCapacity, modelSku = TEMPLATE_DEFAULTS.modelSku } = parameters;
  const requiredCapacity = Number(modelCapacity ?? MIN_MODEL_CAPACITY);
  const problems: string[] = [];
  for (const name of modelName ? [modelName] : [TEMPLATE_DEFAULTS.modelName, FALLBACK_MODEL_NAME]) {
    const offers = models
      .filter((model) => model.name === name && model.version === (modelVersion ?? model.version))
      .filter(({ skus }) => skus?.some((sku) => sku.name === modelSku))
      .toSorted((first, second) => second.version.localeCompare(first.version));
    const offer = offers.find(({ isDefaultVersion }) => isDefaultVersion) ?? offers[0];
    if (!offer) {
      problems.push(`${[name, modelVersion].filter(Boolean).join(" ")} is not offered as ${modelSku}`);
      continue;
    }
    const usageName = offer.skus?.find((sku) => sku.name === modelSku)?.usageName;
    const remainingQuota = quotas?.get(usageName ?? "") ?? Number.POSITIVE_INFINITY;
    if (remainingQuota < requiredCapacity) {
      problems.push(`${name} has a remaining quota of ${remainingQuota} and needs ${requiredCapacity}`);
      continue;
    }
    const capacity = modelCapacity ?? Math.min(Number(TEMPLATE_DEFAULTS.modelCapacity), Math.floor(remainingQuota));
    return { MODEL_NAME: name, MODEL_VERSION: offer.version, MODEL_CAPACITY: String(capacity) };
  }
  return throwProblem(
    `In ${region}, ${problems.join(", and ")}. Request quota, or use "azd env set" to change MODEL_LOCATION, MODEL_NAME, MODEL_VERSION, MODEL_SKU or MODEL_CAPACITY, or to name an account in EXISTING_OPENAI_ID.`,
  );
}

/** An existing deployment keeps its model, so that a new default never replaces it. */
async function selectModel(input: PreflightInput, region: string | undefined): Promise<AzdValues> {
  const { resourceManager, parameters, group, isProvisioned } = input;
  const { environmentName = "", modelDeployment = TEMPLATE_DEFAULTS.modelDeployment, modelName } = parameters;
  // azd has not asked for the group yet, which may hold a deployment. The hook runs again before provisioning.
  if (!group && !isProvisioned) return {};
  const deployments = group ? await resourceManager.listDeployments(group, environmentName) : undefined;
  if (!deployments && isProvisioned) {
    if (modelName) return {};
    throwProblem(
      'The deployed model could not be read, and the default might replace it. Set MODEL_NAME and MODEL_VERSION with "azd env set". Release 0.1.0 deployed gpt-5.6-terra, version 2026-07-09.',
    );
  }
  const deployment = deployments?.find(({ name }) => name === modelDeployment);
  if (!deployment || (modelName && modelName !== deployment.properties.model.name)) {
    return region ? selectNewModel(input, region) : {};
  }
  const { name, version } = deployment.properties.model;
  return { MODEL_NAME: name, MODEL_VERSION: version, MODEL_CAPACITY: String(deployment.sku.capacity) };
}

/** Returns the values that make the deployment possible. Throws AppError `azure` if the deployer has to decide. */
export async function runPreflight(input: PreflightInput): Promise<AzdValues> {
  const { resourceManager, parameters, group } = input;
  const location = parameters.location ?? (group && (await resourceManager.getGroupRegion(group)));
  const region = location ? normalizeRegion(location) : undefined;
  if (region) await checkRegion(input, region);
  const modelRegion = parameters.modelLocation ? normalizeRegion(parameters.modelLocation) : region;
  const values = {
    ...(region && (await selectNodeVersion(input, region))),
    ...(!parameters.existingOpenAiId && (await selectModel(input, modelRegion))),
  };
  const { modelName, modelVersion, modelCapacity } = parameters;
  const configured: Partial<AzdValues> = {
    MODEL_NAME: modelName,
    MODEL_VERSION: modelVersion,
    MODEL_CAPACITY: modelCapacity,
  };
  return Object.fromEntries(Object.entries(values).filter(([name]) => !configured[name]));
}
