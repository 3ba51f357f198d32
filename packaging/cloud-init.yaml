#cloud-config
# Joins a new Debian or Ubuntu VM to a cluster, and gives it a blank disk.
# Fill in the four values. For the first host, use "shoal cluster init" in place
# of the join; /var/log/cloud-init-output.log then has the tokens for two more.
#
# Whoever can read the VM's user data can read the token. It is good for one host,
# so it is worth nothing once this one has joined.
packages: [curl, ca-certificates]
write_files:
  - path: /run/shoal-setup
    permissions: "0700"
    content: |
      #!/bin/sh
      set -eu
      url='https://files.example.net/shoal_1.0.0_amd64.deb'  # From "make dist".
      sha256='PASTE ITS SUM FROM SHA256SUMS'
      token='PASTE WHAT "shoal token create" PRINTS'
      disk=/dev/vdb

      cd "$(mktemp -d)"
      curl --fail --silent --show-error --location --retry 5 --output shoal.deb "$url"
      echo "$sha256  shoal.deb" | sha256sum --check
      dpkg --install shoal.deb
      echo "$token" | shoal cluster join --timeout 5m -
      shoal osd add --timeout 5m "$disk"
runcmd:
  - [sh, /run/shoal-setup]
  - [rm, /run/shoal-setup]
