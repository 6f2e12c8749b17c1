name: teams-mcp-agent
services:
  agent:
    project: .
    host: function
    language: ts
    # azd runs `npm run build` and uploads this directory. It is a finished bundle, so Azure has nothing to build.
    dist: dist/app
    remoteBuild: false
workflows:
  # The postup hook uploads the app, because azd does not retry an upload while new roles are propagating.
  up:
    steps:
      - azd: provision
hooks:
  # Checks the region, the model and its quota. `azd up` reads the parameters before preprovision, hence preup.
  preup:
    posix:
      shell: sh
      run: npm run azure preflight
      interactive: true
    windows:
      shell: pwsh
      run: npm run azure preflight
      interactive: true
  preprovision:
    posix:
      shell: sh
      run: npm run azure preflight
      interactive: true
    windows:
      shell: pwsh
      run: npm run azure preflight
      interactive: true
  # Uploads the app, and writes teams-app.zip from the template's outputs.
  postup:
    posix:
      shell: sh
      run: npm run azure upload && npm run package
      interactive: true
    windows:
      shell: pwsh
      run: npm run azure upload && npm run package
      interactive: true
