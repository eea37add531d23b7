name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian 12, as root: .ci/run installs the remaining system packages itself.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/clients/go/go.mod
          cache-dependency-path: tests/clients/go/go.sum
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: azure/setup-helm@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.m2
            /usr/local/cargo/registry
            target
          key: ${{ hashFiles('Cargo.lock', 'tests/kafka/pom.xml', 'tests/setup') }}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: .ci/run
