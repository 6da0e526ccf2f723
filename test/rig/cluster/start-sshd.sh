#!/bin/sh
# Runs in the workload image: starts an unprivileged sshd with new keys, after which `ssh self`
# logs in. It listens on the pod's loopback, or on the address that is its argument.
set -eu
mkdir -m 0700 "$HOME/.ssh"
cd "$HOME/.ssh"
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f id_ed25519
cp id_ed25519.pub authorized_keys
echo "[127.0.0.1]:2222 $(cat host_key.pub)" >known_hosts
printf '%s\n' 'Host self' 'HostName 127.0.0.1' 'Port 2222' 'BatchMode yes' 'ConnectionAttempts 30' >config
chmod 0600 config
# StrictModes would reject a home folder that is /tmp.
exec /usr/sbin/sshd -f /dev/null -h "$PWD/host_key" -E "$PWD/sshd.log" \
  -o ListenAddress="${1:-127.0.0.1}:2222" -o PidFile=none -o StrictModes=no -o PasswordAuthentication=no
