name: extended

on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        step: [race, browser, docker, podman, runtimes, kubernetes, windows, vm, soak-native, soak-oci, fuzz]
    # The same container as in ci.yml, for the same reasons.
    container:
      image: golang:1.26-bookworm
      options: --privileged --init --cgroupns host --volume /tmp
    env:
      GOTOOLCHAIN: auto
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
      - name: Allow user namespaces, which Ubuntu's kernel bars to the tests' ordinary user
        run: |
          setting=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
          if [ -e "$setting" ]; then echo 0 >"$setting"; fi
      - run: bash .ci/extended ${{ matrix.step }}
      - name: Keep the input that failed
        if: failure() && matrix.step == 'fuzz'
        uses: actions/upload-artifact@v4
        with:
          name: fuzz-inputs
          path: "**/testdata/fuzz"
