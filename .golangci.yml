version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - gosec
    - misspell
    - nilnil
    - noctx
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports run one way: main → agent → queue, provisioner, routerbridge → internal.
      rules:
        product:
          files: ["$all", "!**/integration/**"]
          deny:
            - {pkg: github.com/fission/fission, desc: the product reads Fission's objects through internal/fission}
            - {pkg: k8s.io/client-go/informers, desc: it links in every informer; use internal/mirror}
        middle:
          files: ["**/queue/**", "**/provisioner/**", "**/routerbridge/**", "**/internal/**"]
          deny:
            - {pkg: nswatcher/agent, desc: imports run one way}
            - {pkg: nswatcher/queue, desc: imports run one way}
            - {pkg: nswatcher/provisioner, desc: imports run one way}
            - {pkg: nswatcher/routerbridge, desc: imports run one way}
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    presets: [common-false-positives, std-error-handling]
    rules:
      # Tests and the lab run programs, read files and call servers of their own making.
      - {path: '(_test\.go|(^|/)integration/)', linters: [gosec]}
      - {path: '_test\.go', linters: [noctx, unparam]}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
