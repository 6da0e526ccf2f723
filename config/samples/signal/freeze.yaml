# Holds the production pods that have opted in, from Friday at 22:00 in Berlin for 60 hours.
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata:
  name: weekend-freeze
spec:
  schedule: {cron: "0 22 * * 5", duration: 60h, timeZone: Europe/Berlin}
  target:
    apiVersion: v1
    kind: Pod
    selector:
      matchLabels: {tier: production}
  effect:
    hold: true
