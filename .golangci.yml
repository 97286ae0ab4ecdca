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
      rules:
        product:
          files: ["$all", "!**/integration/**"]
          deny:
            - {pkg: github.com/fission/fission, desc: the product reads Fission's objects through internal/fission}
            - {pkg: k8s.io/client-go/informers, desc: it links in every informer; use internal/mirror}
        # The three programs never import each other.
        sidecar:
          files: ["**/agent/**"]
          deny:
            - &injector {pkg: nswatcher/internal/injector, desc: only main imports the injector}
            - &cli {pkg: nswatcher/internal/cli, desc: only main imports the commands}
        injector:
          files: ["**/internal/injector/**"]
          deny:
            - &sidecar {pkg: nswatcher/agent, desc: only main imports the sidecar}
            - *cli
        cli:
          files: ["**/internal/cli/**"]
          deny: [*sidecar, *injector]
        # queue, provisioner and routerbridge import only the shared libraries, and those import only each other.
        queue:
          files: ["**/queue/**"]
          deny:
            - *sidecar
            - *injector
            - *cli
            - &provisioner {pkg: nswatcher/provisioner, desc: only the programs import the provisioner}
            - &routerbridge {pkg: nswatcher/routerbridge, desc: only the programs import the bridge}
        provisioner:
          files: ["**/provisioner/**"]
          deny:
            - *sidecar
            - *injector
            - *cli
            - *routerbridge
            - &queue {pkg: nswatcher/queue, desc: only the programs import the queue}
        routerbridge:
          files: ["**/routerbridge/**"]
          deny: [*sidecar, *injector, *cli, *provisioner, *queue]
        shared:
          files: ["**/internal/**", "!**/internal/injector/**", "!**/internal/cli/**"]
          deny: [*sidecar, *injector, *cli, *provisioner, *routerbridge, *queue]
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
