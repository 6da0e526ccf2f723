#!/usr/bin/env bash
# Unpacks a released commit from this clone's history.
set -euo pipefail
source "$(dirname "$0")/env.sh"

(($# == 1 || $# == 2)) || die "usage: release.sh FOLDER [COMMIT]     (the default is $RELEASE)"
commit=${2:-$RELEASE}
repository=$HERE/../../..
git -C "$repository" cat-file -e "$commit^{commit}" ||
  die "this checkout lacks the released commit $commit: use a full clone, or run 'git fetch --unshallow'"
mkdir -p "$1"
git -C "$repository" archive "$commit" | tar -x -C "$1"
