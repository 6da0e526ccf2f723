version: "2"

run:
  build-tags: [e2e, configtools, moto]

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
      rules:
        tracker:
          files: ["**/cmd/holdfast-tracker/**", "**/internal/tracker*/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: the tracker runs in every protected pod and must stay small}
            - {pkg: sigs.k8s.io, desc: the tracker runs in every protected pod and must stay small}
        library:
          files: ["**/bus/**", "**/watchers/**", "!$test"]
          deny:
            - {pkg: github.com/holdfast-operator/holdfast/internal/controller, desc: imports point from controllers to the library}
            - {pkg: github.com/holdfast-operator/holdfast/internal/operator, desc: imports point from the operator to the library}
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
