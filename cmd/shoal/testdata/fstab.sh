# Mounts through mount(8), with the conf file $1. It covers system folders, so it runs
# only as the first process of its own namespaces.
[ $$ = 1 ] || exit 1
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND"' ERR
says() { grep -- "$1" >/dev/null; }
fails() {
	local status=0 said
	said=$("${@:3}" 2>&1) || status=$?
	[ "$status" = "$1" ] && says "$2" <<<"$said" || { echo "status $status: $said" && false; }
}

mkdir sbin rw ro p # mount(8) takes the pool p for the folder.
ln -s "$(command -v shoal)" sbin/mount.shoal
mount -t overlay -o "lowerdir=$PWD/sbin:/usr/sbin" overlay /usr/sbin
for dir in /run /var/log; do mount -t tmpfs none $dir; done
cat >fstab <<END
p $PWD/rw shoal conf=$1,namespace=fstab,_netdev,allow_other,nofail,x-systemd.mount-timeout=60 0 0
p $PWD/ro shoal conf=$1,namespace=fstab,ro,nosuid,nodev,noexec,log=$PWD/ro.log 0 0
END

mount -T fstab -fv "$PWD/rw" | says '^shoal fs mount'
[ -z "$(findmnt -n "$PWD/rw")" ]
fails 32 'has no file system' mount -T fstab "$PWD/ro"
fails 32 'shoal pool create' mount -t shoal -o "conf=$1" absent rw
fails 1 '"colour": it is not known' mount -T fstab -o colour "$PWD/rw"

said=$(mount -T fstab -sn -o colour "$PWD/rw" 2>&1) # The mount must not keep the pipe.
[ -z "$said" ]
(cd /run && mount -T "$OLDPWD/fstab" -a && mount -T "$OLDPWD/fstab" -a)
echo hello >rw/f
[ "$(cat ro/f)" = hello ]
findmnt -no OPTIONS "$PWD/rw" | says '^rw,noatime,.*allow_other'
findmnt -no OPTIONS "$PWD/ro" | says '^ro,nosuid,nodev,noexec'
fails 32 'mounted already' mount -T fstab "$PWD/rw"
says 'mounted already' </var/log/shoal/mount-*-rw.log

umount rw ro
for _ in {1..1200}; do
	[ "$(shoal --conf "$1" fs mounts p -N fstab --json)" != '[]' ] || exit 0
	sleep 0.1
done
false
