version: "2"
run:
  allow-serial-runners: true
linters:
  enable:
    - errorlint
    - gocritic
    - misspell
    - revive
    - unconvert
    - unparam
  settings:
    gocritic:
      disabled-checks:
        - appendAssign # it flags building in a reused buffer
    errcheck:
      exclude-functions:
        # Closing a device fails only if it is nil.
        - (*github.com/lullgraph/lull/device.Device).Close
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
