version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, lll, misspell, nilerr, unconvert]
  settings:
    lll: {line-length: 120, tab-width: 4}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]

issues:
  max-same-issues: 0
  max-issues-per-linter: 0
