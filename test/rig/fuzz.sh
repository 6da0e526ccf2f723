#!/usr/bin/env bash
# fuzz.sh TIME PACKAGE...: fuzzes each target for TIME, since go test takes only one at once.
set -euo pipefail
cd "$(dirname "$0")/../.."

time=$1
shift
targets=$(go list -f '{{.Dir}}' "$@" | while read -r dir; do
  grep -sho '^func Fuzz\w*' "$dir"/*_test.go | while read -r _ name; do echo "$name ./${dir#"$PWD"/}"; done || true
done)
if [[ -z $targets ]]; then
  echo "${0##*/}: there is no fuzz target in $*" >&2
  exit 1
fi
failed=0
while read -r name package; do
  echo "$package $name"
  # By default, shrinking one new input may take a minute of the time.
  if output=$(go test -run '^$' -fuzz "^$name\$" -fuzztime "$time" -fuzzminimizetime 200x "$package" 2>&1 </dev/null); then
    grep execs: <<<"$output" | tail -n 1
  else
    echo "$output"
    failed=1
  fi
done <<<"$targets"
exit $failed
