# The tests that need only Rust, git and a sandbox. `.ci/run` has the rest.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the sandbox
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy bubblewrap socat
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      # Without a sandbox the tests would run unconfined, and pass.
      - name: See that the sandbox works
        run: cargo run --locked -- doctor --quick --agent manual
      - run: cargo test --locked --no-fail-fast

  release:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary runs only with a C library as new as the one that it was built with.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15, target: x86_64-apple-darwin }
    if: github.event_name == 'push'
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup target add "$TARGET"
      - run: cargo build --locked --release --target "$TARGET"
      - name: Pack it, since an artifact loses its files' modes
        run: tar -czf "orchestrate-$TARGET.tar.gz" LICENSE README.md -C "target/$TARGET/release" orchestrate
      - uses: actions/upload-artifact@v4
        with:
          name: orchestrate-${{ matrix.target }}
          path: orchestrate-${{ matrix.target }}.tar.gz
          if-no-files-found: error
