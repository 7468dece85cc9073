version: "2"

run:
  build-tags: [e2e]
  allow-serial-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/neap/neap]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - funlen
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    funlen:
      lines: 90
      statements: 60
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        pure-planner:
          files:
            - "**/internal/model/*.go"
            - "**/internal/fit/*.go"
            - "**/internal/pack/*.go"
            - "**/internal/plan/*.go"
            - "**/internal/protect/*.go"
            - "**/internal/verify/*.go"
            - "!$test"
          deny:
            - {pkg: k8s.io, desc: the planner knows no orchestrator}
            - {pkg: sigs.k8s.io, desc: the planner knows no orchestrator}
            - {pkg: github.com/hashicorp/nomad, desc: the planner knows no orchestrator}
            - {pkg: github.com/neap/neap/api, desc: the planner knows no orchestrator}
            - {pkg: github.com/neap/neap/cloud, desc: the planner knows no cloud}
            - {pkg: github.com/aws, desc: the planner knows no cloud}
            - {pkg: log, desc: the planner has no log}
            - {pkg: net, desc: the planner does no I/O}
            - {pkg: os, desc: the planner does no I/O}
        engine-parts:
          files: ["**/internal/engine/*/*.go"]
          deny:
            - {pkg: github.com/neap/neap/internal/engine$, desc: a part of the engine cannot see the Engine}
            - {pkg: k8s.io/client-go, desc: a part of the engine has no client}
            - {pkg: github.com/hashicorp/nomad, desc: a part of the engine has no client}
        independent-checks:
          files:
            - "**/internal/verify/*.go"
            - "**/internal/sim/**/*.go"
            - "**/internal/sim/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/neap/neap/internal/fit, desc: a check shares no code with what it checks}
            - {pkg: github.com/neap/neap/internal/pack, desc: a check shares no code with what it checks}
            - {pkg: github.com/neap/neap/internal/protect, desc: a check shares no code with what it checks}
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|Tick)$
          msg: time comes from the snapshot or the Clock
        - pattern: ^rand\.(Int|Uint|Float|Perm|Shuffle|N$|Norm|Exp)
          msg: randomness comes from a seed
  exclusions:
    presets: [std-error-handling]
    rules:
      - path-except: internal/(model|fit|pack|plan|protect|verify|engine)/
        linters: [forbidigo]
      - path: _test\.go
        linters: [forbidigo, funlen]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
