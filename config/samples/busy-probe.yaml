# A pod that says for itself when it is busy, as a CI runner would. Here a file stands
# in for the application's own endpoint. With config/node-tracker, logins hold the pod too.
# Try: kubectl exec runner -- sh -c 'echo "{\"busy\": true, \"reason\": \"job 42\"}" >/state/busy'
apiVersion: v1
kind: Pod
metadata:
  name: runner
  labels:
    app.kubernetes.io/name: runner
    holdfast.dev/protect: "true"
  annotations:
    holdfast.dev/busy-probe: 8888/busy
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: shell
      image: busybox:1.37
      command:
        - sh
        - -c
        - |
          echo '{"busy": false}' >/state/busy
          exec httpd -f -p 8888 -h /state
      ports:
        - name: busy
          containerPort: 8888
      startupProbe:
        httpGet:
          path: /busy
          port: busy
        periodSeconds: 1
        failureThreshold: 60
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: state
          mountPath: /state
  volumes:
    - name: state
      emptyDir: {}
