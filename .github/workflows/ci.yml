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
    timeout-minutes: 45
    container:
      image: debian:12  # the formatter's and the linter's findings depend on their versions
      options: --privileged  # some tests make mount and network namespaces
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
