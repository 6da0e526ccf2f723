version: "2"

run:
  build-tags: [e2e, gvisor, configtools, moto, vm]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - fatcontext
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - loggercheck
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports point one way: cmd, cli, operator, controllers, models, kube and watchers, bus and text.
      rules:
        main:
          files: ["${config-path}/cmd/holdfast/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/internal/cli$
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: the command is all in internal/cli}
        cli:
          files: ["${config-path}/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/internal/controller, desc: take what both need from the feature's model}
            - {pkg: github.com/holdfast-operator/holdfast/internal/webhook, desc: take what both need from the feature's model}
        operator:
          files: ["${config-path}/internal/operator/**", "!$test"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/internal/cli, desc: the CLI starts the operator}
        controllers:
          files: ["${config-path}/internal/controller/**", "${config-path}/internal/webhook/**", "!$test"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/internal/cli, desc: controllers share only models}
            - {pkg: github.com/holdfast-operator/holdfast/internal/controller, desc: controllers share only models}
            - {pkg: github.com/holdfast-operator/holdfast/internal/operator, desc: controllers share only models}
            - {pkg: github.com/holdfast-operator/holdfast/internal/webhook, desc: controllers share only models}
        models:
          files: ["${config-path}/internal/heartbeat/**", "${config-path}/internal/hold/**", "${config-path}/internal/machine/**", "${config-path}/internal/mirror/**", "${config-path}/internal/signal/**", "!$test"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/internal/cli, desc: a model does not know its users}
            - {pkg: github.com/holdfast-operator/holdfast/internal/controller, desc: a model does not know its users}
            - {pkg: github.com/holdfast-operator/holdfast/internal/operator, desc: a model does not know its users}
            - {pkg: github.com/holdfast-operator/holdfast/internal/webhook, desc: a model does not know its users}
        pod-cache:
          files: ["${config-path}/internal/controller/heartbeat/**", "${config-path}/internal/controller/machine/**", "${config-path}/internal/controller/mirror/**", "${config-path}/internal/heartbeat/**", "${config-path}/internal/machine/**", "${config-path}/internal/mirror/**", "${config-path}/internal/controller/signal/**", "${config-path}/internal/signal/**", "!$test"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/internal/hold/podcache, desc: the pod cache belongs to holds}
        plumbing:
          files: ["${config-path}/internal/api/**", "${config-path}/internal/kube/**", "${config-path}/internal/settings/**", "${config-path}/internal/version/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/internal/api/
            - github.com/holdfast-operator/holdfast/internal/kube/
            - github.com/holdfast-operator/holdfast/internal/settingsfile
            - github.com/holdfast-operator/holdfast/internal/text/
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: plumbing knows no feature}
        watchers:
          files: ["${config-path}/watchers/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/bus$
            - github.com/holdfast-operator/holdfast/internal/kube/podstatus
            - github.com/holdfast-operator/holdfast/internal/kube/refcount
            - github.com/holdfast-operator/holdfast/internal/settingsfile
            - github.com/holdfast-operator/holdfast/internal/text/
            - github.com/holdfast-operator/holdfast/internal/tracker/changelog
            - github.com/holdfast-operator/holdfast/internal/tracker/trackerapi
            - github.com/holdfast-operator/holdfast/internal/tracker/trackerclient
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: the library does not depend on the operator}
        settings-file:
          files: ["${config-path}/internal/settingsfile/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/internal/text/
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: both the library and the operator import it}
            - {pkg: github.com/prometheus, desc: a metric here would appear in every program that uses the library}
        bus:
          files: ["${config-path}/bus/**", "!${config-path}/bus/bustest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/bus/internal/
            - github.com/holdfast-operator/holdfast/internal/kube/refcount
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: the bus is the lowest layer}
        bustest:
          files: ["${config-path}/bus/bustest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/bus$
            - github.com/holdfast-operator/holdfast/bus/internal/
            - github.com/holdfast-operator/holdfast/watchers$
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: the library does not depend on the operator}
        text:
          files: ["${config-path}/internal/text/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/internal/text/
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: text is the lowest layer}
            - {pkg: k8s.io, desc: programs without Kubernetes use it}
            - {pkg: sigs.k8s.io, desc: programs without Kubernetes use it}
        programs:
          files: ["${config-path}/cmd/holdfast-*/**", "${config-path}/internal/agent/**", "${config-path}/internal/provider/**", "${config-path}/internal/tracker/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/holdfast-operator/holdfast/internal/agent
            - github.com/holdfast-operator/holdfast/internal/kube/apitime
            - github.com/holdfast-operator/holdfast/internal/provider/
            - github.com/holdfast-operator/holdfast/internal/text/
            - github.com/holdfast-operator/holdfast/internal/tracker
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/, desc: these programs run without the operator}
            - {pkg: k8s.io, desc: these programs run in every pod or on every machine and must stay small}
            - {pkg: sigs.k8s.io, desc: these programs run in every pod or on every machine and must stay small}
        example:
          files: ["${config-path}/docs/example/**"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/internal, desc: a reader's copy could not import it}
            - {pkg: github.com/holdfast-operator/holdfast/test, desc: a reader's copy could not import it}
        unit-tests:
          files: ["${config-path}/bus/**", "${config-path}/cmd/**", "${config-path}/internal/**", "${config-path}/watchers/**"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/test/rig/controlplane, desc: move the test to test/integration}
            - {pkg: github.com/holdfast-operator/holdfast/test/rig/operatorproc, desc: move the test to test/integration}
            - {pkg: github.com/holdfast-operator/holdfast/test/rig/simnode, desc: move the test to test/integration}
            - {pkg: github.com/holdfast-operator/holdfast/test/rig/suite, desc: move the test to test/integration}
            - {pkg: github.com/holdfast-operator/holdfast/test/rig/testspace, desc: move the test to test/integration}
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
    testifylint:
      disable: [float-compare, require-error]
  exclusions:
    generated: strict
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
