# Each tool copies an awkward tree onto the mount. The other mount must show the same tree.
(
	mkdir "$LOCAL/tree"
	cd "$LOCAL/tree"
	cp -r "$SOURCE/internal/fs" sources
	mkdir -p deep/er/still empty
	head -c 5000000 /dev/urandom >deep/large
	echo middle | dd of=sparse bs=1M seek=9 status=none
	truncate -s 13M sparse
	echo odd >$'new\nline \xff'
	echo long >"$(printf 'n%.0s' {1..255})"
	ln deep/large deep/er/link
	ln -s nowhere dangling
	mkfifo fifo
	mknod device c 60 70000
	setfattr -n user.colour -v blue deep/large deep
	setfattr -hn trusted.mark -v 0x00ff dangling
	chown -hR 1001:2000 deep dangling
	chmod 6755 deep/large
	chmod 3555 deep/er
	touch -hd @1234567890.123456789 dangling deep/large empty
	touch -d @-1000 sparse
)

describe() (
	cd "$1"
	find . -printf '%p %y %m %U:%G %T@ %l\n' ! -type d -printf '%p %n links, %s bytes\n' | sort
	find . -print0 | sort -z | xargs -0 getfattr -hd -m '^(user|trusted)\.'
	find . -type f -print0 | sort -z | xargs -0 cksum
	stat -c %t:%T device
)
describe "$LOCAL/tree" >"$LOCAL/want"
check() {
	describe "$1" >"$LOCAL/got"
	diff -a "$LOCAL/want" "$LOCAL/got"
}

tar=(tar --format=posix --xattrs --xattrs-include='*' --numeric-owner --sparse)
mkdir tar "$LOCAL/back"
"${tar[@]}" -C "$LOCAL/tree" -cf tree.tar .
"${tar[@]}" -C tar -xpf tree.tar
check "$OTHER/tar"
"${tar[@]}" -C "$OTHER/tar" -c . | "${tar[@]}" -C "$LOCAL/back" -xp
check "$LOCAL/back"

# Without the window, rsync leaves a time that is right to the second.
rsync -aHX --sparse --modify-window=-1 "$LOCAL/tree/" rsync
check "$OTHER/rsync"
rsync -aHX --checksum --itemize-changes "$LOCAL/tree/" rsync | diff /dev/null -

cp -a "$LOCAL/tree" cp
check "$OTHER/cp"
cp -a cp cp-again
check "$OTHER/cp-again"
rm -r tar rsync cp cp-again tree.tar
ls -A "$OTHER" | diff /dev/null -
