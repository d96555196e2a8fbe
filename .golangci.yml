version: "2"
run:
  build-tags: [scale]
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    lll:
      line-length: 160
    misspell:
      ignore-rules: [cancelled, cancelling, marshalling, dialling, redialled]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T" }]
        - name: error-naming
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # It does not see that hosting.Of reaches these through a method that they bring.
      - linters: [unused]
        text: (field|type) hidden is unused
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
