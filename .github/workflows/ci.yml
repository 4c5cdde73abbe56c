name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        script: [run, extended race, release]
    # The scripts start engines of their own, as root on Debian. Overlay
    # filesystems do not nest, so their folders lie on a volume.
    container:
      image: golang:1.26-bookworm
      options: --privileged --init --cgroupns host --volume /tmp
    env:
      GOTOOLCHAIN: auto
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
      - name: Allow user namespaces, which Ubuntu's kernel bars to the tests' ordinary user
        run: |
          setting=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
          if [ -e "$setting" ]; then echo 0 >"$setting"; fi
      - run: bash .ci/${{ matrix.script }}
      - if: matrix.script == 'release'
        uses: actions/upload-artifact@v4
        with:
          name: glovebox
          path: |
            dist/*.tar.gz
            dist/*.zip
            dist/*.deb
            dist/checksums.txt
            dist/npm
