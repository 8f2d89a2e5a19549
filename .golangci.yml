version: "2"

run:
  build-tags: [accessibility, drill, interop, screenshots]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback
        - (github.com/jackc/pgx/v5.Tx).Rollback
    forbidigo:
      forbid:
        - { pattern: '^rapid\.(Make)?Check$', msg: "use property.Check, which is seeded" }
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-return
        - name: file-length-limit
          arguments: [{ max: 400 }]
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming
    depguard:
      # The package layers: each may import, of this module, only what it lists.
      rules:
        pure:
          list-mode: lax
          allow: [redrive/internal/provider/apimock]
          files: ["**/internal/fault/**", "**/internal/provider/**", "**/internal/redact/**", "!$test"]
          deny:
            - { pkg: redrive/, desc: the lowest layer imports nothing of ours }
            - { pkg: github.com/jackc/pgx, desc: the lowest layer has no database }
        storage:
          list-mode: lax
          files: ["**/internal/postgres/**", "**/internal/vault/**", "!$test"]
          deny: &layers
            - { pkg: redrive/, desc: a package imports only from the layers below its own }
          allow:
            - redrive/internal/fault
            - redrive/internal/postgres
            - redrive/migrations
        definitions:
          list-mode: lax
          files: ["**/internal/audit/**", "**/internal/config/**", "!$test"]
          deny: *layers
          allow:
            - redrive/internal/fault
            - redrive/internal/postgres
            - redrive/internal/provider
            - redrive/internal/redact
            - redrive/internal/vault
        rules:
          list-mode: lax
          files: ["**/internal/access/**", "**/internal/handler/**", "**/internal/inbox/**", "!$test"]
          deny: *layers
          allow:
            - redrive/internal/fault
            - redrive/internal/postgres
            - redrive/internal/provider
            - redrive/internal/redact
            - redrive/internal/vault
            - redrive/internal/audit
            - redrive/internal/config
        services:
          list-mode: lax
          files: ["**/internal/review/**", "**/internal/worker/**", "!$test"]
          deny: *layers
          allow:
            - redrive/internal/fault
            - redrive/internal/postgres
            - redrive/internal/provider
            - redrive/internal/redact
            - redrive/internal/vault
            - redrive/internal/audit
            - redrive/internal/config
            - redrive/internal/access
            - redrive/internal/handler
            - redrive/internal/inbox
        edges:
          list-mode: lax
          files: ["**/internal/alerts/**", "**/internal/client/**", "**/internal/probe/**", "!$test"]
          deny: *layers
          allow:
            - redrive/internal/fault
            - redrive/internal/postgres
            - redrive/internal/provider
            - redrive/internal/redact
            - redrive/internal/vault
            - redrive/internal/audit
            - redrive/internal/config
            - redrive/internal/access
            - redrive/internal/inbox
            - redrive/internal/review
        web:
          list-mode: lax
          files: ["**/web/**", "!$test"]
          deny:
            - { pkg: redrive/, desc: "web imports only from the layers below its own, and meets workers only in rows" }
            - { pkg: github.com/jackc/pgx, desc: no SQL in web }
            - { pkg: database/sql, desc: no SQL in web }
          allow:
            - redrive/internal/fault
            - redrive/internal/postgres
            - redrive/internal/provider
            - redrive/internal/redact
            - redrive/internal/vault
            - redrive/internal/audit
            - redrive/internal/config
            - redrive/internal/access
            - redrive/internal/inbox
            - redrive/internal/review
            - redrive/web/auth
            - redrive/web/views
            - redrive/static
        unplaced:
          files:
            - "**/internal/**"
            - "**/migrations/**"
            - "**/static/**"
            - "!**/internal/{fault,provider,redact,postgres,vault,audit,config,access,handler,inbox,review,worker}/**"
            - "!**/internal/{alerts,client,probe,server,demo,testkit}/**"
            - "!**/bench/**"
            - "!$test"
          deny:
            - { pkg: redrive/, desc: "give the package a layer, here and in docs/architecture.md" }
        server:
          files: ["**/internal/server/**", "!$test"]
          deny:
            - { pkg: redrive/internal/demo, desc: the demo is built on the product }
        production:
          files: ["$all", "!$test", "!**/internal/testkit/**", "!**/e2e/**", "!**/bench/*.go"]
          deny:
            - { pkg: redrive/internal/testkit, desc: test support stays out of the product }
            - { pkg: testing, desc: test support stays out of the product }
  exclusions:
    generated: lax
    presets: [std-error-handling]
    rules:
      - path: _test\.go|internal/testkit/
        linters: [bodyclose, noctx, unparam]
      - path: internal/testkit/property/
        linters: [forbidigo]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [redrive]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
