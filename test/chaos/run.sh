#!/usr/bin/env bash
# Runs the fault test on a node of its own, and removes the node. Arguments go to the program in this
# folder. docs/dev/faults.md lists the variables.
set -euo pipefail
cd "$(dirname "$0")/../.."
CLUSTER_DIR=${CHAOS_DIR:-/var/tmp/holdfast-chaos.$$}
source test/rig/cluster/env.sh

# Each guard is a file, a piece of it, and what replaces that piece in the compiler's view of the file.
break_guard() {
  local file old new text
  case $1 in
  unknown-is-idle)
    file=internal/hold/decide.go old='return decideUnknown(f)' new='return Verdict{Reason: ReasonIdle}'
    ;;
  deadline-early)
    file=internal/hold/decide.go old='case f.Now.Before(v.Drain.Deadline):' new='case f.Now.Before(v.Drain.Deadline.Add(-5 * time.Second)):'
    ;;
  deadline-reset)
    file=internal/controller/hold/deadline/reconciler.go old='if review.Over == "" {'
    new='if review.Over == "" && r.firstDrainAt(now).Sub(drain.LastTransitionTime.Time) <= 10*time.Second {'
    ;;
  typing-is-idle)
    file=watchers/tty_sessions.go old='r.IdleSeconds < s.idleTimeout.Seconds()' new='r.StartedAt.IsZero() || time.Since(r.StartedAt) < s.idleTimeout'
    ;;
  delete-unguarded)
    file=internal/webhook/deletion.go old='if facts.Options.GuardsDeletes && ' new='if r.deletion().Cause == hold.CauseDelete && '
    ;;
  rollout-stuck)
    file=internal/webhook/deletion.go old='verdict); verdict.Held {'
    new='verdict); verdict.Held || (verdict.Drain != nil && verdict.Drain.Cause == hold.CauseRollout) {'
    ;;
  owner-stuck)
    file=internal/webhook/deletion.go old='verdict); verdict.Held {'
    new='verdict); verdict.Held || (verdict.Drain != nil && verdict.Drain.Cause.Final()) {'
    ;;
  stamp-is-heartbeat)
    file=internal/heartbeat/stamps.go old=' && s.reasonsThatCount() > 0 && s.proven.Has(stamp.reason)' new=''
    ;;
  pace-ignored)
    file=internal/controller/heartbeat/reaper/run.go old='RequirePace: true' new='RequirePace: false'
    ;;
  drain-not-awaited)
    file=internal/controller/machine/lifecycle/drain.go old='!state.True && !s.now.Before(s.deadline)' new='!state.True'
    ;;
  node-left)
    file=internal/controller/machine/lifecycle/setup.go old='instanceDeleter{calls}, nodeDeleter{c, nodes},' new='instanceDeleter{calls},'
    ;;
  unknown-is-empty)
    file=internal/controller/signal/reconciler.go old='if seen.State == watchers.Present {'
    new='if selection = (&signal.Selection{}); seen.State == watchers.Present {'
    ;;
  effects-left)
    file=internal/controller/signal/reconciler.go old='if s.Status.EffectsIn != nil {' new='if false {'
    ;;
  *) die "BREAK=$1 is not a guard: docs/dev/faults.md lists them" ;;
  esac
  text=$(<"$file")
  [[ $text == *"$old"* ]] || die "$file no longer has '$old': update break_guard"
  echo "${text/"$old"/"$new"}" >"$work/broken.go"
  printf '{"Replace": {"%s": "%s"}}\n' "$PWD/$file" "$work/broken.go" >"$work/overlay.json"
  echo "the guard $1 is disabled, so this run must fail"
}

finish() {
  local status=$?
  wait
  if ((status != 0)) && [[ -d $work/log ]]; then
    cp "$CLUSTER_DIR"/log/*.log "$work/log" || true
    rm -rf "${work:?}/bin"
    echo "the logs, and the objects as they were left, are in $work/log"
  else
    rm -rf "$work"
  fi
  "$HERE/cluster.sh" down
}

main() {
  ((EUID == 0)) || die "needs root"
  [[ ! -e $CLUSTER_DIR ]] || die "$CLUSTER_DIR exists: set CHAOS_DIR to a new folder"
  "$HERE/install.sh"
  work=$(mktemp -d /var/tmp/holdfast-chaos-run.XXXXXX)
  trap finish EXIT
  echo '{}' >"$work/overlay.json"
  [[ -z ${BREAK:-} ]] || break_guard "$BREAK"

  "$HERE/cluster.sh" up &
  CGO_ENABLED=0 go build -buildvcs=false -overlay "$work/overlay.json" -o "$work/bin/" \
    ./cmd/holdfast ./cmd/holdfast-tracker ./cmd/holdfast-agent ./test/chaos
  wait $!
  KUBEBUILDER_ASSETS=$CLUSTER_TOOLS/kubernetes/bin TMPDIR=$CLUSTER_DIR \
    "$HERE/cluster.sh" run "$work/bin/chaos" --dir "$work" "$@"
}

main "$@"
exit
