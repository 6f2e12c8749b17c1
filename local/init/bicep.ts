const PARAMETER_PATTERN = /^(?:@.*\n)*param (\w+) .*$/gm;
const OUTPUT_PATTERN = /^output (\w+) (\w+) =/gm;

/**
 * Returns a template that deploys `libraryTemplate`, found at `modulePath`, as a module, and forwards its parameters
 * and outputs. Each declaration and decorator in `libraryTemplate` must fit on one line.
 */
export function createWrapperTemplate(libraryTemplate: string, modulePath: string): string {
  const source = libraryTemplate.replaceAll("\r\n", "\n");
  const parameters = [...source.matchAll(PARAMETER_PATTERN)];
  const outputs = [...source.matchAll(OUTPUT_PATTERN)];
  return `// The resources come from the installed library, so they follow its version. Add your own below the module.

${parameters.map(([declaration]) => declaration).join("\n\n")}

module agent '${modulePath}' = {
  name: 'agent-\${uniqueString(environmentName)}'
  params: {
${parameters.map(([, name]) => `    ${name}: ${name}`).join("\n")}
  }
}

${outputs.map(([, name, type]) => `output ${name} ${type} = agent.outputs.${name}`).join("\n")}
`;
}
