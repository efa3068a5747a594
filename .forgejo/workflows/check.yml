# Each feature's job runs if a host with that feature is affected: see nix/inventory.json.
# Protect the branch with the one status `required`.
name: check

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

jobs:
  scope:
    runs-on: forkpress
    outputs:
      hosts: ${{ steps.scope.outputs.hosts }}
      features: ${{ steps.scope.outputs.features }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - id: scope
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
        run: bash .forgejo/scripts/scope.sh "$BASE" >>"$GITHUB_OUTPUT"

  merge:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'merge')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh merge users install readme

  recover-crash:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'recover-crash')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh recover-crash full-disk faults power-cuts live-load mysql-faults

  stale-reap:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'stale-reap')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh stale-reap foremerge

  integrity:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'integrity')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh integrity scaling

  wordpress:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'wordpress')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh wordpress wordpress-merging php-values streaming sandbox layouts deployed bands mysql mysql-merging mysql-values mysql-history

  git:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'git')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh git serve previews

  module:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'module')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh flake module nixos-wordpress workflow

  patches:
    needs: scope
    if: contains(fromJSON(needs.scope.outputs.features), 'patches')
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - run: bash .forgejo/scripts/run-tests.sh patches

  required:
    needs: [scope, merge, recover-crash, stale-reap, integrity, wordpress, git, module, patches]
    if: always()
    runs-on: forkpress
    steps:
      - uses: actions/checkout@v4
      - env:
          NEEDS: ${{ toJSON(needs) }}
        run: bash .forgejo/scripts/verdict.sh
