version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - errorlint
    - unconvert
    - unparam
  exclusions:
    presets:
      - std-error-handling
