#!/bin/sh
# The runtime of the node's "runsc" handler. Debian packages gVisor without its shim, so runc's shim calls this.
# That shim never learns that a container has exited, so a sandbox lasts until the node is removed.

# runsc gives a container the output of `start`, which the shim would read to its end.
case " $* " in *" start "*) exec >>"$CLUSTER_DIR/log/runsc.log" 2>&1 ;; esac
# On a recent Linux, Debian 12's runsc takes any network namespace for the machine's own and will not run its
# network stack there. With this flag it uses the sockets of the pod's namespace.
exec runsc --network=host "$@"
