//go:build soak && linux && amd64

package vmlab

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// writer names each file on the console once it is synced. The console's log is
// outside the machine, so it has every promise up to the moment of a power cut.
const writer = `
sh -ec 'trap "echo the writer failed" EXIT
	i=0
	while i=$((i + 1)); do
		head -c $((i * 7919 % 65536 + 1)) /dev/urandom >/tmp/next
		dd if=/tmp/next of=/mnt/$i bs=64k conv=fsync status=none
		sync /mnt
		echo "synced $(sha256sum </tmp/next | cut -c -64)  /mnt/$i"
		sleep 0.2
	done' >/dev/console 2>&1 &`

var syncedLine = regexp.MustCompile(`synced ([0-9a-f]{64}  /mnt/\d+)\r?\n`)

// synced returns lines for sha256sum -c.
func (l *testLab) synced(vm *VM) (sums []string) {
	l.t.Helper()
	console, err := vm.ConsoleLog()
	l.must(err)
	if strings.Contains(string(console), "the writer failed") {
		l.t.Fatal("a write failed")
	}
	for _, m := range syncedLine.FindAllStringSubmatch(string(console), -1) {
		sums = append(sums, m[1])
	}
	return sums
}

func TestVMPowerCuts(t *testing.T) {
	l := newLab(t)
	l.form()
	victim, guest := l.VMs[0], l.VMs[2]
	writesGoOn := func() {
		t.Helper()
		want := len(l.synced(guest)) + 10
		l.eventually("more synced files", func() bool { return len(l.synced(guest)) >= want })
	}

	l.step("ext4 on a mapped image")
	l.sh(guest, `shoal rbd create p/disk --size 512M
		device=$(shoal rbd map p/disk)
		mkfs.ext4 -q -b 4096 -J size=4 -N 8192 -E assume_storage_prezeroed=1,nodiscard "$device"
		mount -t ext4 "$device" /mnt`)
	l.sh(guest, writer)
	writesGoOn()

	l.step("another machine loses power")
	l.must(victim.PowerOff(l.ctx))
	writesGoOn()
	l.eventually("health to miss its OSD", func() bool { return strings.Contains(l.problem(guest, "osd_down"), "osd.0") })

	l.step("it comes back")
	l.must(victim.PowerOn(l.ctx))
	l.sh(victim, "shoal wait")
	writesGoOn()

	l.step("all lose power")
	l.must(l.Each(func(vm *VM) error { return vm.PowerOff(l.ctx) }))
	sums := l.synced(guest)
	l.powerOn()

	l.step("the machine that was away reads the files")
	l.sh(victim, `shoal wait
		shoal rbd map p/disk --device /dev/nbd0
		mount -t ext4 /dev/nbd0 /mnt`)
	intact := 0
	for some := range slices.Chunk(sums, 100) {
		intact += strings.Count(l.sh(victim, "sha256sum -c <<END\n"+strings.Join(some, "\n")+"\nEND"), ": OK")
	}
	if t.Logf("%d of %d synced files are intact", intact, len(sums)); intact != len(sums) {
		t.Fail()
	}
	t.Log(l.sh(victim, "umount /mnt; e2fsck -fn /dev/nbd0; shoal rbd unmap p/disk; shoal scrub p"))
}
