version: "2"

run:
  build-tags: [e2e, minio, release, guest, promtool, operators]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - loggercheck
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        controller-stays-private:
          files: ["**/cmd/kubectl-anynode/**", "**/provisioner/plugin/**", "**/provisioner/internal/**", "!**/provisioner/internal/controller/**", "!**/provisioner/internal/modeltest/**"]
          deny:
            - pkg: github.com/anynode-storage/anynode/provisioner/internal/controller
              desc: the plugin must not link the controller; move what both need up into provisioner/internal
            - pkg: github.com/anynode-storage/anynode/provisioner$
              desc: that package links the whole controller
        plugin-stays-out-of-the-controller:
          files: ["**/cmd/anynode-provisioner/**", "**/provisioner/*.go", "**/provisioner/internal/**"]
          deny:
            - pkg: github.com/anynode-storage/anynode/provisioner/plugin
              desc: the controller must not link the plugin; move what both need into provisioner/internal
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Errors of Close, Flush and printing.
      - std-error-handling
    rules:
      # A test reads better when each step names the claim that it acts on.
      - {path: _test\.go, linters: [unparam], text: always receives}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/anynode-storage/anynode]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
