# Settings of holdfast-agent, read at start. Every key is optional, and an empty file is valid.

# What holds the machine. Add cpu for sustained CPU use, and port:NUMBER for connections to that port.
work: terminal,ssh

# A session stops holding the machine after this long without input, output, traffic or CPU use.
idleTimeout: 1h

# Each check is a condition on the Machine. Name it in spec.health.conditions to make it count for health.
checks:
  - name: ProxyReady
    http: http://127.0.0.1:8080/healthz
    interval: 10s
    timeout: 5s
    failureThreshold: 3
    successThreshold: 1
  - name: SSHReady
    tcp: 127.0.0.1:22
  # A MachineSet that scales down takes a Machine with this condition last.
  - name: ActiveLeader
    command: [test, -e, /run/proxy/leader]
  # A notice terminates the Machine as soon as the cloud announces the instance's end.
  # - {name: SpotNotice, notice: ec2-spot, http: "http://METADATA_SERVER"}

# Runs when the Machine is deleted, once nobody is working or only the timeout is left before the deadline.
drain:
  command: [systemctl, stop, proxy.service]
  timeout: 5m
