# Holds the GitHub Actions runners that have a job. Their pods must have opted in, and have the runners' names.
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata:
  name: busy-runners
spec:
  http:
    url: https://api.github.com/orgs/example/actions/runners?per_page=100
    interval: 10s
    tokenSecretRef: {name: github, key: token}
  select: body.runners.filter(r, r.busy).map(r, r.name)
  target: {apiVersion: v1, kind: Pod, namespaces: [runners]}
  effect:
    hold: true
  # All of them may be busy at once.
  maxAffected: 100%
