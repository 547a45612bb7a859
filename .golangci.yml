version: "2"

linters:
  default: standard
  disable:
    - govet # make lint runs go vet itself.
  enable:
    - bodyclose
    - copyloopvar
    - dupl
    - durationcheck
    - errorlint
    - funlen
    - ginkgolinter
    - gocognit
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    funlen:
      lines: 70
      statements: 45
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/onsi/gomega/gstruct
        - github.com/graft/graft/test/harness
      # ST1005: errors start with a kind, such as "Secret shop/web is missing".
      checks: [all, -ST1003, -ST1005, -ST1020, -ST1021, -ST1022, -QF1008]
    revive:
      rules:
        - name: context-as-argument
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnConstants, disableChecksOnMethods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
  exclusions:
    presets: [std-error-handling]
    rules:
      # A container of specs is one long function, and specs repeat themselves to stay readable.
      - path: _test\.go|test/e2e/
        linters: [dupl, funlen, gocognit]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/graft/graft]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
