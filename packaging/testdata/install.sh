# The life of the package. TestSystemDeb runs this as the first process of a
# throw-away root. It removes data, so it runs nowhere else.
[ $$ = 1 ] || exit 1
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND"; tail -n 20 /var/lib/shoal/log/*' ERR
step() { echo "== $1 (at $SECONDS s)"; }
says() { grep -- "$1" >/dev/null; }
# Containers leave manuals out, and man-db's trigger is slow.
install() { dpkg --no-triggers --path-include='*' --install /tmp/shoal.deb; }
pids() { shoal node status | awk 'NR > 1 { print $3 }'; }
cd /tmp
rm -rf /var/lib/shoal /etc/shoal

step install
install
[ "$(dpkg-query -W -f '${Version}' shoal)" = '1.2.3~rc1' ]
[ -z "$(dpkg --verify shoal)" ]
shoal version --json | says '"version": "v1.2.3-rc1"'
[ "$(stat -c '%U %G %a' /var/lib/shoal)" = "shoal shoal 700" ]
[ -d /etc/shoal ]
[ -s /usr/lib/udev/rules.d/70-shoal.rules ]
mount.shoal p /mnt -fv -o ro | says '^shoal fs mount .*--read-only'

step units
# It only warns of a setting that it does not know.
said=$(systemd-analyze verify shoal.target shoal-mon.service shoal-osd@0.service 2>&1) || { echo "$said" && false; }
if grep shoal <<<"$said"; then false; fi

step "manuals and completions"
man shoal-osd-add | says '--replace OSD'
[ -z "$(zcat /usr/share/man/man1/shoal*.1.gz | groff -man -Tutf8 -ww -z 2>&1 | tee /dev/fd/2)" ]
bash -c '. /usr/share/bash-completion/bash_completion; __load_completion shoal
	COMP_WORDS=(shoal clu) COMP_CWORD=1 COMP_LINE="shoal clu" COMP_POINT=9
	__start_shoal 2>/dev/null; echo "${COMPREPLY[@]}"' | says '^cluster$'
says '^#compdef shoal' </usr/share/zsh/vendor-completions/_shoal
says '^complete -c shoal' </usr/share/fish/vendor_completions.d/shoal.fish

step "store a file"
shoal --timeout 2m cluster init --host one --advertise 127.0.0.1 >/dev/null
shoal --timeout 2m osd add /var/lib/shoal/disk --size 256M
shoal --timeout 2m pool create p --size 1 --pgs 4
head -c 1M /dev/urandom >file
shoal --timeout 2m put p/file file
before=$(pids)
[ "$(wc -w <<<"$before")" = 2 ]
for pid in $before; do [ "$(stat -c %U "/proc/$pid")" = shoal ]; done

step "an upgrade leaves the daemons running"
install | says 'shoal cluster restart'
[ "$(pids)" = "$before" ]
shoal --timeout 2m get p/file - | cmp - file

step "a purge stops them, and keeps the data"
dpkg --no-triggers --purge shoal | says '/var/lib/shoal is kept'
[ ! -e /usr/bin/shoal ]
for pid in $before; do [ ! -e "/proc/$pid/exe" ]; done
install
shoal --timeout 2m node start
shoal --timeout 2m get p/file - | cmp - file
shoal node stop

step "a blank host without systemd"
rm -r /var/lib/shoal /etc/shoal "$(command -v systemd-sysusers)"
userdel shoal
install
[ "$(stat -c '%U %G %a' /var/lib/shoal)" = "shoal shoal 700" ]
