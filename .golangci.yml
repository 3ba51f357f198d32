version: "2"

run:
  tests: true
  build-tags: [system, soak]
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      # Error codes are values, and an Is method has to compare them.
      comparison: false
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-return
        - name: receiver-naming
        - name: unreachable-code
  exclusions:
    rules:
      # A deferred Close releases a resource. A Close that commits data is not deferred.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'
      # The interface that it implements describes its methods.
      - linters: [revive]
        path: internal/object/memdisk/
        text: 'exported method Disk\.'
      - linters: [errcheck]
        path: _test\.go
        text: 'Close` is not checked'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
