# Builds and checks the wheel, the tarball and the .deb, and keeps them with the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: debian:12  # its libraries are bundled, and decide which systems the wheel runs on
      options: --privileged  # the check makes minimal systems, and mounts /proc in them
    steps:
      - uses: actions/checkout@v4
      - name: The tag names the version
        run: grep -F "project(tarn VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - run: .ci/full release
      - uses: actions/upload-artifact@v4
        with:
          name: tarn-${{ github.ref_name }}
          path: build/release/dist/
          if-no-files-found: error
