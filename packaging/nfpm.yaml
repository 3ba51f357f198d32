# scripts/dist sets the variables.
name: shoal
arch: ${ARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
priority: optional
# dpkg wants an address. The domain .invalid is reserved, so this one reaches nobody.
maintainer: The Shoal project <noreply@shoal.invalid>
description: |-
  self-healing object cluster with block images, S3 and a file system
  One program is the monitor, the storage daemon and the client. Installing it
  starts nothing: "shoal cluster init" or "shoal cluster join" does.
depends:
  - passwd
recommends:
  - fuse3
umask: 0o022

contents:
  - {src: "${STAGE}/shoal", dst: /usr/bin/shoal, expand: true}
  - {src: /usr/bin/shoal, dst: /usr/sbin/mount.shoal, type: symlink}
  - {src: "${STAGE}/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${STAGE}/completions/shoal.bash", dst: /usr/share/bash-completion/completions/shoal, expand: true}
  - {src: "${STAGE}/completions/shoal.zsh", dst: /usr/share/zsh/vendor-completions/_shoal, expand: true}
  - {src: "${STAGE}/completions/shoal.fish", dst: /usr/share/fish/vendor_completions.d/shoal.fish, expand: true}
  - {src: "packaging/systemd/*.service", dst: /usr/lib/systemd/system/}
  - {src: "packaging/systemd/*.target", dst: /usr/lib/systemd/system/}
  - {src: "packaging/systemd/*.rules", dst: /usr/lib/udev/rules.d/}
  - {src: packaging/systemd/shoal.sysusers, dst: /usr/lib/sysusers.d/shoal.conf}
  - {src: packaging/monitoring/alerts.yml, dst: /usr/share/shoal/monitoring/alerts.yml}
  - {src: packaging/monitoring/grafana.json, dst: /usr/share/shoal/monitoring/grafana.json}
  - {src: README.md, dst: /usr/share/doc/shoal/README.md}
  - {src: "docs/*.md", dst: /usr/share/doc/shoal/docs/}
  - {src: packaging/cloud-init.yaml, dst: /usr/share/doc/shoal/examples/cloud-init.yaml}

scripts:
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
  postremove: packaging/deb/postrm
