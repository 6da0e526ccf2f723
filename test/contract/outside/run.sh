#!/usr/bin/env bash
# Uses the last commit as an outside user would: installs the commands by module path, and builds a separate
# module on the library. Git is told to fetch that path from this checkout, and every dependency comes
# from the module cache, so nothing goes over the network.
set -euo pipefail
cd "$(dirname "$0")/../../.."

module=$(go list -m)
commit=$(git rev-parse HEAD)
modcache=$(go env GOMODCACHE)
work=$(mktemp -d)
cleanup() {
  # The module cache is shared so that compiled dependencies are too. Take our copy out of it again.
  chmod -R u+w "$modcache/${module%/*}" 2>/dev/null || true
  rm -rf "$work" "${modcache:?}/${module%/*}" "$modcache/cache/download/${module%/*}"
}
trap cleanup EXIT

go mod download
git init -q --bare -b main "$work/origin.git"
git -C "$work/origin.git" fetch -q --update-shallow "$PWD" "HEAD:refs/heads/main"
cp test/contract/outside/testdata/* "$work"
cd "$work"
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/origin.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module" GIT_ALLOW_PROTOCOL=file:https
export GOPRIVATE=$module GOPROXY="file://$modcache/cache/download" GOSUMDB=off GOFLAGS="${GOFLAGS:-} -mod=mod" GOBIN=$work/bin CGO_ENABLED=0

go install "$module/cmd/...@$commit"
bin/holdfast version | grep "${commit:0:12}"
for command in bin/*; do
  "$command" --help 2>&1 | grep -i usage >/dev/null || { echo "$command --help printed no usage" >&2; exit 1; }
done

go mod init example.com/outside
go get "$module@$commit"
go test -vet=off -count 1 .
