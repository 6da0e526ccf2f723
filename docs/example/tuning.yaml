watchers:
  databases:
    interval: 30s
    rate: 240/m
