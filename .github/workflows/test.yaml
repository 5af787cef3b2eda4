name: Test

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      # The runner's MySQL and Docker packages conflict with Ubuntu's MariaDB and containerd.
      - run: sudo apt-get purge -y -qq 'mysql-server*' 'mysql-client*' containerd.io
      # As root, because the tests run a Kubernetes node.
      - run: sudo --preserve-env=CI env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" .ci/run
