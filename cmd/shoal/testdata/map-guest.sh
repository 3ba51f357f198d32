#!/bin/busybox sh
# The init of TestSoakMap's emulated machine. It formats devices, so it runs nowhere else.
[ $$ = 1 ] || exit 1
/bin/busybox mkdir -p /proc /sys /dev /run /mnt /etc /tmp
/bin/busybox --install -s /bin
export PATH=/bin SHOAL_CONF=/cluster/shoal.conf
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ip link set lo up
give_up() {
	set +e
	dmesg | tail -n 30
	ps | grep -v '\['
	tail -n 20 /tmp/dev.log /run/shoal/*.log
	reboot -nf
}
(sleep 840 && give_up) &
trap give_up EXIT
set -eu

step() { echo "== $1 (at $(cut -d. -f1 /proc/uptime) s)"; }
rbd() { shoal --timeout 2m rbd "$@"; }
refused() {
	message=$1
	shift
	if "$@" 2>/tmp/said; then return 1; fi
	cat /tmp/said
	grep -q -- "$message" /tmp/said
}
await() { for _ in $(seq 1200); do "$@" && return; sleep 0.1; done; return 1; }
server() { rbd mapped | awk -v d="$1" '$1 == d && $5 == "process" { print $6 }'; }
sectors() { [ "$(cat /sys/block/nbd0/size)" = "$1" ]; }

# load writes past the cache, and reads back, until /tmp/enough exists.
load() {
	while [ ! -e /tmp/enough ]; do
		head -c 16384 /dev/urandom >/tmp/chunk
		dd if=/tmp/chunk of=/mnt/load bs=16k oflag=direct conv=notrunc,fsync status=none
		dd if=/mnt/load bs=16k iflag=direct status=none | cmp - /tmp/chunk
		echo >>/tmp/rounds
	done
}
rounds() { [ "$(wc -l </tmp/rounds)" -ge "$1" ] || ! kill -0 "$loader"; }
advance() { await rounds $(($(wc -l </tmp/rounds) + 2)) && kill -0 "$loader"; }

step "what is missing"
refused "modprobe nbd" rbd map p/disk
insmod /drivers/*-nbd.ko*
echo 'user:x:1000:1000::/:/bin/sh' >/etc/passwd
chmod 755 / /bin
refused sudo su user -c 'shoal rbd map p/disk'

step "a cluster"
shoal --timeout 2m dev /cluster --osds 1 --osd-size 256M --wire crc >/tmp/dev.log 2>&1 &
cluster=$!
await test -e $SHOAL_CONF
shoal --timeout 2m pool create p --size 1 --pgs 4
rbd create p/disk --size 4M

step "map"
refused "no such image" rbd map p/absent
[ "$(rbd map p/disk)" = /dev/nbd0 ]
sectors 8192
refused "at /dev/nbd0 already" rbd map p/disk

step "a file system"
mke2fs -q -b 4096 /dev/nbd0 >/dev/null
mount -t ext4 /dev/nbd0 /mnt
cp /drivers/*-nbd.ko* /mnt/file
refused "is mounted" rbd unmap /dev/nbd0
fstrim /mnt
umount /mnt
rbd snap create p/disk@s

step "resize"
rbd resize p/disk --size 5M
await sectors 10240

step "unmap writes out the cache"
head -c 16384 /dev/urandom >/tmp/tail
dd if=/tmp/tail of=/dev/nbd0 bs=16k seek=319 status=none
rbd unmap p/disk
[ -z "$(rbd mapped)" ]
rbd export p/disk /tmp/export
dd if=/tmp/export bs=16k skip=319 status=none | cmp - /tmp/tail

step "a snapshot"
rbd map p/disk@s --device /dev/nbd5 --json | grep '"device": "/dev/nbd5"'
[ "$(cat /sys/block/nbd5/ro)" = 1 ]
refused "is in use" rbd map p/disk --device /dev/nbd5
mount -t ext4 -o ro /dev/nbd5 /mnt
cmp /mnt/file /drivers/*-nbd.ko*

step "force"
rbd unmap /dev/nbd5 --force
umount /mnt
refused "not mapped" rbd unmap /dev/nbd5

step "load"
dmesg -c >/dev/null
[ "$(rbd map p/disk --resend-after 8s)" = /dev/nbd0 ]
mount -t ext4 /dev/nbd0 /mnt
: >/tmp/rounds
load &
loader=$!
advance

step "the server is killed"
kill -9 "$(server /dev/nbd0)"
rbd mapped | grep "none: I/O waits"
refused "has no server" rbd unmap p/disk
[ "$(rbd map p/disk --reattach --resend-after 8s)" = /dev/nbd0 ]
advance

step "the server is replaced"
old=$(server /dev/nbd0)
[ "$(rbd map p/disk --reattach --resend-after 8s)" = /dev/nbd0 ]
[ "$(server /dev/nbd0)" != "$old" ]
advance

step "the cluster is away until the kernel has dropped every connection"
dmesg -c >/tmp/dmesg
kill -STOP $cluster
await sh -c 'dmesg | grep -q "failed to find a fallback"'
kill -CONT $cluster
advance
touch /tmp/enough
wait $loader

step "resize on the new connections"
rbd resize p/disk --size 6M
await sectors 12288
fstrim /mnt

step "no request has failed"
umount /mnt
rbd unmap /dev/nbd0
if dmesg | cat /tmp/dmesg - | grep "I/O error"; then exit 1; fi

step "the guest passed"
reboot -nf
