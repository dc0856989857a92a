name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container: python:3.11-bookworm # .ci/run wants root on Debian 12, with Python and Git
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Trust the checkout # It belongs to the runner's user, and .ci/run calls Git as root.
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
          generate-run-shell: false
      - run: .ci/run

  macos:
    runs-on: macos-15 # arm64
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - run: go vet ./... && go -C e2e vet ./...
      - run: make test # A test that lacks its tool skips.
      # The runner's GPU is a virtual one, below the family Apple7. So this proves Apple's compiler and the binding,
      # but not the variants that need simdgroups.
      - name: Check every kernel on Metal
        if: ${{ !cancelled() }}
        run: go run ./cmd/crown kernels check --device metal
        env:
          CGO_ENABLED: "0" # as the binary is shipped
