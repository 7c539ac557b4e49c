# For `azd up`. docs/reference/deployment.md has the steps, and infra/bicep/main.bicepparam the inputs.
name: fleetwarden

infra:
  provider: bicep
  path: infra/bicep

services:
  app:
    project: .
    language: python
    host: function

hooks:
  # What the upload below needs.
  preprovision:
    posix:
      shell: sh
      run: ls fleet.yaml > /dev/null && az account show --output none
    windows:
      shell: pwsh
      run: Get-Item fleet.yaml -ErrorAction Stop | Out-Null; az account show --output none; exit $LASTEXITCODE
  # Bicep cannot write a blob.
  postprovision:
    posix: {shell: sh, run: infra/bicep/upload-fleet.sh}
    windows: {shell: pwsh, run: infra/bicep/upload-fleet.ps1}
  # azd deletes every resource group that a deployment reached, and this one assigns roles in yours.
  predown:
    posix:
      shell: sh
      run: echo "azd down would delete your pools' resource groups too. See docs/guides/go-back.md." >&2; exit 1
    windows:
      shell: pwsh
      run: throw "azd down would delete your pools' resource groups too. See docs/guides/go-back.md."
