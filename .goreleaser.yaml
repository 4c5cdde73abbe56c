version: 2
project_name: glovebox

builds:
  - id: glovebox
    main: ./cmd/glovebox
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      # On other systems, containers need a guest for Linux beside glovebox.
      post:
        - cmd: >-
            {{ if eq .Os "linux" }}true{{ else }}go build -trimpath -ldflags=-s
            -o "{{ dir .Path }}/glovebox-guest" ./cmd/glovebox-guest{{ end }}
          env: [CGO_ENABLED=0, GOOS=linux, "GOARCH={{ .Arch }}"]

archives:
  - files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs
      - {src: "dist/{{ .ProjectName }}_{{ .Os }}_{{ .Arch }}_*/glovebox-gues[t]", strip_parent: true}
    format_overrides:
      - {goos: windows, formats: [zip]}

nfpms:
  - formats: [deb]
    description: Run Python, commands and HTTP requests for AI agents and CI without trusting them
    maintainer: The glovebox authors
    license: MIT
    section: utils
    recommends: [python3 (>= 3.9)]
    contents:
      - {src: LICENSE, dst: /usr/share/doc/glovebox/copyright}
      - {src: LICENSE, dst: /usr/share/doc/glovebox/LICENSE}
      - {src: README.md, dst: /usr/share/doc/glovebox/README.md}
      - {src: CHANGELOG.md, dst: /usr/share/doc/glovebox/CHANGELOG.md}
      - {src: docs, dst: /usr/share/doc/glovebox/docs, type: tree}
      - {src: deploy/deb/apparmor-profile, dst: /usr/share/glovebox/apparmor-profile}
      - {src: deploy/systemd/glovebox.service, dst: /usr/lib/systemd/system/glovebox.service}
      - {src: deploy/systemd/sysusers.conf, dst: /usr/lib/sysusers.d/glovebox.conf}
    scripts: {postinstall: deploy/deb/postinst, preremove: deploy/deb/prerm}

checksum:
  name_template: checksums.txt

release:
  github: {owner: glovebox-sh, name: glovebox}
  draft: true
