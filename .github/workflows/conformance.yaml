name: Conformance
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  storage-suites:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v2
      # The specs need the node image that is built for podman, and building it takes root.
      - run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y debian-archive-keyring
          sudo git config --system --add safe.directory "$PWD"
          sudo env "PATH=$PATH" ANYNODE_ENGINE=podman make conformance
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: reports
          path: .cache/e2e
          include-hidden-files: true
