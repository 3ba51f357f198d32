//go:build linux && system

package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func (h *host) says(want string, args ...string) {
	h.t.Helper()
	if got := strings.Join(strings.Fields(h.run(args...)), " "); !strings.Contains(got, want) {
		h.t.Fatalf("on %s, %q printed %q; want %q", h.name, args, got, want)
	}
}

// sees waits until the cluster is clean, and has exactly these daemons at work.
func (h *host) sees(want ...string) {
	h.t.Helper()
	var got []string
	defer func() {
		if h.t.Failed() {
			h.t.Logf("the daemons are %q", got)
		}
	}()
	eventually(h.t, strings.Join(want, ", "), func() bool {
		s := h.status()
		got = nil
		for _, m := range s.Monitors {
			if got = append(got, fmt.Sprintf("mon.%d %s", m.ID, m.Addr)); !m.InQuorum || m.Learner {
				return false
			}
		}
		for _, o := range s.OSDs {
			if got = append(got, fmt.Sprintf("osd.%d %s", o.ID, o.Addr)); !o.Reporting {
				return false
			}
		}
		return slices.Equal(got, want)
	})
	h.run("wait")
}

// listens waits until the host has exactly these sockets open, all for the user "shoal".
func (h *host) listens(want ...string) {
	h.t.Helper()
	slices.Sort(want)
	eventually(h.t, "the sockets "+strings.Join(want, ", "), func() bool {
		var got []string
		for line := range strings.Lines(h.sh("ss -Hltune")) {
			if f := strings.Fields(line); strings.Contains(line, fmt.Sprint("uid:", serviceUID)) {
				got = append(got, f[0]+" "+f[4])
			} else {
				h.t.Fatalf("another user has %s", line)
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}

func ports(ip string) []string { return append(daemonPorts(ip), metricsPorts("127.0.0.1")...) }

func daemonPorts(ip string) []string {
	return []string{"tcp " + ip + ":7400", "tcp " + ip + ":7401", "udp " + ip + ":7401", "tcp " + ip + ":7410", "tcp " + ip + ":7411", "udp " + ip + ":7411"}
}

func metricsPorts(ip string) []string { return []string{"tcp " + ip + ":7700", "tcp " + ip + ":7710"} }

// httpGet returns the whole answer, with its header.
func (h *host) httpGet(ip string, port int, path string) string {
	h.t.Helper()
	return h.exits(0, "", nil, "bash", "-ec", fmt.Sprintf(`exec 3<>/dev/tcp/%s/%d; printf 'GET %s HTTP/1.0\r\n\r\n' >&3; cat <&3`, ip, port, path))
}

// checkRemoteMetrics opens the metrics of threeHosts to another machine, and closes them again.
func checkRemoteMetrics(hosts []*host, other *host) {
	h := hosts[1]
	h.t.Helper()
	if list := h.httpGet("127.0.0.1", 7700, "/targets"); strings.Count(list, `"127.0.0.1:77`) != 2 || strings.Count(list, "daemon") != 2 || !strings.Contains(list, "osd.1") {
		h.t.Errorf("on loopback, the targets are %s", list)
	}
	h.run("config", "set", "remote_metrics", "on")
	h.listens(append(ports("10.7.0.2"), metricsPorts("10.7.0.2")...)...)
	h.says("http://10.7.0.3:7700/targets", "metrics")
	if list := other.httpGet("10.7.0.2", 7700, "/targets"); strings.Count(list, `"10.7.0.`) != 6 || !strings.Contains(list, "10.7.0.3:7710") {
		h.t.Errorf("on the network, the targets are %s", list)
	}
	if text := other.httpGet("10.7.0.2", 7710, "/metrics"); !strings.Contains(text, "\nshoal_healthy 1") {
		h.t.Errorf("the OSD serves %s", text)
	}
	h.run("config", "set", "remote_metrics", "off")
	h.listens(ports("10.7.0.2")...)
}

// checkOwners wants every file to be the daemons', and every secret theirs alone.
func (h *host) checkOwners() {
	h.t.Helper()
	for _, dir := range []string{"/var/lib/shoal", "/etc/shoal"} {
		must(h.t, filepath.WalkDir(h.path(dir), func(path string, e fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if info, err := e.Info(); err == nil {
				if uid := info.Sys().(*syscall.Stat_t).Uid; uid != serviceUID || strings.HasSuffix(path, ".conf") && info.Mode() != 0o600 {
					h.t.Errorf("%s has owner %d and mode %v", path, uid, info.Mode())
				}
			}
			return nil
		}))
	}
}

func TestSystemAClusterMovesToNewAddresses(t *testing.T) {
	t.Parallel()
	s, hosts := threeHosts(t)
	hosts[0].put("p/before")
	hosts[1].listens(ports("10.7.0.2")...)
	laptop := s.host("laptop", "10.7.0.9/24", "10.8.0.9/24")
	admin, err := os.ReadFile(hosts[0].path("/etc/shoal/shoal.conf"))
	must(t, err)
	must(t, os.Mkdir(laptop.path("/etc/shoal"), 0o700))
	laptop.write("/etc/shoal/shoal.conf", string(admin))
	laptop.verify("p/before")
	checkRemoteMetrics(hosts, laptop)

	for _, h := range hosts {
		h.powerOff()
	}
	for i, h := range hosts {
		h.powerOn(fmt.Sprintf("10.8.0.%d/24", i+1))
	}
	hosts[0].refuses("cannot assign requested address", "node", "start")
	hosts[1].sh("mv /dev/vdb /dev/vdz")
	// The first knows of no other, and the others only of the first.
	hosts[0].run("cluster", "readdress")
	hosts[1].run("cluster", "readdress", "10.8.0.1")
	hosts[2].run("cluster", "readdress", "10.8.0.1")
	moved := []string{"mon.0 10.8.0.1:7400", "mon.1 10.8.0.2:7400", "mon.2 10.8.0.3:7400", "osd.0 10.8.0.1:7410", "osd.1 10.8.0.2:7410", "osd.2 10.8.0.3:7410"}
	hosts[0].sees(moved...)
	hosts[1].says("/dev/vdz 256 MiB", "disk", "ls")
	hosts[1].says("osd.1 (running)", "disk", "ls")
	laptop.run("cluster", "readdress", "10.8.0.2")
	laptop.verify("p/before")
	laptop.put("p/after")

	// The files have learnt the other monitors, so the first is not needed to find them.
	eventually(t, "the client file to list mon.2", func() bool { return strings.Contains(hosts[1].sh("cat /etc/shoal/shoal.conf"), "10.8.0.3:7400") })
	// The OSDs stay up: one monitor is no quorum, so no PG could peer.
	hosts[0].run("wait")
	hosts[0].run("node", "stop", "mon")
	hosts[1].run("node", "stop", "mon")
	hosts[1].verify("p/after")
	for _, h := range hosts {
		h.checkOwners()
	}
}

func TestSystemADeadHostIsReplaced(t *testing.T) {
	t.Parallel()
	s, hosts := threeHosts(t)
	first, dead := hosts[0], hosts[2]
	first.put("p/before")
	dead.powerOff()
	heir := s.host("node3", "10.7.0.3/24")
	join := strings.Fields(first.run("token", "create"))[1:]
	heir.refuses("has a host named node3 already", join...)

	eventually(t, "osd.2 to be down", func() bool { return !first.status().OSDs[2].Up })
	for range 2 {
		first.run("host", "rm", "node3", "--yes")
	}
	first.put("p/meanwhile")
	heir.run(join...)
	heir.addDisk("/dev/vdb")
	heir.says("osd.3", "osd", "add", "/dev/vdb")
	whole := []string{"mon.0 10.7.0.1:7400", "mon.1 10.7.0.2:7400", "mon.3 10.7.0.3:7400", "osd.0 10.7.0.1:7410", "osd.1 10.7.0.2:7410", "osd.3 10.7.0.3:7410"}
	heir.sees(whole...)

	// The dead return. Their daemons are turned away, once, and the machine can join anew.
	dead.powerOn("10.7.0.4/24")
	_ = dead.command("shoal", "cluster", "readdress").Run() // They may be gone before it has seen them start.
	eventually(t, "the old daemons to hear of their removal", func() bool { return strings.Count(dead.run("node", "status"), "removed") == 2 })
	dead.exits(0, "osd.2 was removed from the cluster, and does not start", nil, "shoal", "node", "start")
	dead.refuses("revoked", "status")
	dead.run("osd", "wipe", "/dev/vdb", "--yes")
	dead.join(first, "--host", "node4")
	dead.says("osd.4", "osd", "add", "/dev/vdb")

	// A live monitor is removed, and its host gets a new one.
	first.run("mon", "rm", "1", "--yes")
	eventually(t, "mon.1 to stop", func() bool { return strings.Contains(hosts[1].run("node", "status"), "removed") })
	hosts[1].exits(0, "the old monitor's folder is now", nil, "shoal", "mon", "add")
	first.sees("mon.0 10.7.0.1:7400", "mon.3 10.7.0.3:7400", "mon.4 10.7.0.2:7400",
		"osd.0 10.7.0.1:7410", "osd.1 10.7.0.2:7410", "osd.3 10.7.0.3:7410", "osd.4 10.7.0.4:7410")
	first.powerOff() // Only the newcomers are left to vote.
	heir.run("pool", "create", "q")
	heir.verify("p/before")
	heir.verify("p/meanwhile")
	hosts[1].checkOwners()
}

func TestSystemHostsUseIPv6AndNames(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	hosts := []*host{s.host("node1", "fd07::1/64"), s.host("node2.example.net", "fd07::2/64"), s.host("node3", "fd07::3/64", "fd07::33/64")}
	for _, h := range hosts {
		h.write("/etc/hosts", "fd07::2 node2.example.net\n")
	}
	hosts[1].write("/etc/hosts", "127.0.1.1 node2.example.net\n") // As Debian has it.
	hosts[0].refuses("this host has no address fd07::9", "cluster", "init", "--advertise", "fd07::9")
	hosts[0].refuses("must be able to look that name up", "cluster", "init", "--advertise", "node9.example.net")
	form(hosts, func(h *host) []string {
		return map[*host][]string{hosts[1]: {"--advertise", "node2.example.net"}, hosts[2]: {"--bind", "::", "--advertise", "[fd07::33]"}}[h]
	})
	hosts[0].sees("mon.0 [fd07::1]:7400", "mon.1 node2.example.net:7400", "mon.2 [fd07::33]:7400",
		"osd.0 [fd07::1]:7410", "osd.1 node2.example.net:7410", "osd.2 [fd07::33]:7410")
	hosts[1].put("p/a")
	hosts[2].verify("p/a")
	hosts[0].listens(ports("[fd07::1]")...)
	hosts[1].listens(ports("*")...)
	hosts[1].run("config", "set", "remote_metrics", "on")
	hosts[0].listens(append(ports("[fd07::1]"), metricsPorts("[fd07::1]")...)...)
	hosts[1].listens(append(daemonPorts("*"), metricsPorts("*")...)...)
	hosts[1].run("config", "set", "remote_metrics", "off")
	hosts[2].listens(ports("*")...)
	if m := hosts[0].status().Monitors[1]; m.Host != "node2" {
		t.Errorf("the second host is named %q", m.Host)
	}

	// One host moves, and goes on listening on all its addresses.
	hosts[2].sh("ip addr del fd07::33/64 dev eth0")
	hosts[2].refuses("give --advertise", "cluster", "readdress")
	hosts[2].run("cluster", "readdress", "--advertise", "fd07::3")
	hosts[0].sees("mon.0 [fd07::1]:7400", "mon.1 node2.example.net:7400", "mon.2 [fd07::3]:7400",
		"osd.0 [fd07::1]:7410", "osd.1 node2.example.net:7410", "osd.2 [fd07::3]:7410")
	hosts[2].listens(ports("*")...)
}

func TestSystemDisksInUseAreRefused(t *testing.T) {
	t.Parallel()
	h := newSite(t).host("node1", "10.7.0.1/24")
	h.addDisk("/dev/vdb")
	h.addDisk("/dev/vdc")
	h.run("cluster", "init")
	head := func() string { return h.sh("head -qc 2M /dev/vdb /dev/vdc | cksum") }
	for what, script := range map[string]string{
		"an ext2, ext3 or ext4 file system": "mkfs.ext4 -q /dev/vdc",
		"a GPT partition table":             "echo 'label: gpt' | sfdisk -q --no-reread --no-tell-kernel /dev/vdc",
		"an LVM physical volume":            "pvcreate -qq --devices /dev/vdc /dev/vdc",
		"a Linux RAID member":               `printf '\374\116\053\251' | dd of=/dev/vdc bs=4K seek=65534 conv=fsync`, // Format 1.0.
	} {
		h.sh(script)
		before := head()
		h.refuses("/dev/vdc holds "+what, "osd", "add", "/dev/vdb", "/dev/vdc")
		h.says(what, "disk", "ls")
		h.refuses("would remove "+what+" from /dev/vdc", "osd", "wipe", "/dev/vdc")
		if head() != before {
			t.Fatalf("a disk has changed, with %s on one", what)
		}
		h.run("osd", "wipe", "/dev/vdc", "--yes")
		if left := h.sh("wipefs /dev/vdc"); left != "" {
			t.Fatalf("of %s, this is left: %s", what, left)
		}
	}
	h.sh("mkfs.ext4 -q /dev/vdc; mkdir '/run/my data'; mount -n /dev/vdc '/run/my data'")
	h.refuses("ext4 file system, and is mounted on /run/my data", "osd", "add", "/dev/vdc")
	h.refuses("mounted on /run/my data", "osd", "wipe", "/dev/vdc", "--yes")
	h.sh("umount -n '/run/my data'")
	h.run("osd", "wipe", "/dev/vdc", "--yes")
	h.refuses("there is no /dev/vdx", "osd", "add", "/dev/vdx", "--size", "256M")
	h.refuses("neither a block device nor", "osd", "add", "/dev/null")
	h.refuses("has only 256 MiB", "osd", "add", "/dev/vdb", "--size", "1G")
	h.refuses("given twice", "osd", "add", "/dev/vdb", "/dev/../dev/vdb")

	killUntilDone(t, h.command, "osd", "add", "/dev/vdb", "/dev/vdc")
	h.sees("mon.0 10.7.0.1:7400", "osd.0 10.7.0.1:7410", "osd.1 10.7.0.1:7412")
	class := map[string]string{"0": "ssd", "1": "hdd"}[strings.TrimSpace(h.sh("cat /sys/dev/block/$(stat -c %Hr:%Lr /dev/vdb)/queue/rotational"))]
	h.says("/dev/vdb 256 MiB "+class+" osd.0 (running)", "disk", "ls")
	h.says(`"class": "`+class, "osd", "df", "--json")
	h.refuses("holds osd.0 of this cluster already, which is up", "osd", "add", "/dev/vdb")
	h.refuses("osd.0, which is up and part of the cluster", "osd", "wipe", "/dev/vdb", "--yes")
	h.run("pool", "create", "p", "--size", "1")
	h.put("p/a")

	// The disks swap names, and then one goes.
	h.run("node", "stop", "0", "1")
	h.refuses("osd.0, which is down and part of the cluster", "osd", "wipe", "/dev/vdb", "--yes")
	h.sh("mv /dev/vdb /dev/x; mv /dev/vdc /dev/vdb; mv /dev/x /run/away")
	h.refuses("no disk has the label of osd.0; it was at /dev/vdb, which holds osd.1", "node", "start")
	h.says("osd.0 (stopped) was here", "disk", "ls")
	h.sh("mv /run/away /dev/vdc")
	h.run("osd", "fsck", "/var/lib/shoal/osd.0")
	h.checkOwners()
	h.run("node", "start")
	h.verify("p/a")

	// A new cluster gives the same id to the same disk, and finds nothing of the old on it.
	cluster := h.status().Cluster
	h.powerOff()
	h.powerOn("10.7.0.1/24")
	h.sh("mv /var/lib/shoal /var/lib/old; rm /etc/shoal/shoal.conf")
	h.run("cluster", "init")
	h.refuses(fmt.Sprintf("holds osd.0 of cluster %v", cluster), "osd", "add", "/dev/vdb")
	h.run("osd", "wipe", "/dev/vdb", "--yes")
	h.says("osd.0", "osd", "add", "/dev/vdb")
	h.powerOff()
	h.powerOn("10.7.0.1/24")
	h.says("checked 0 PGs, 0 objects", "osd", "fsck", "/var/lib/shoal/osd.0")
}

func TestSystemWipingADiskSparesTheOSDOnItsPartition(t *testing.T) {
	t.Parallel()
	h := newSite(t).host("node1", "10.7.0.1/24")
	h.addDiskOf("/dev/vdb", 300<<20)
	h.sh(`printf 'label: gpt\n,256M\n,\n' | sfdisk -q /dev/vdb; partx --update /dev/vdb
		for n in 1 2; do mknod /dev/vdb$n b $(cat /sys/dev/block/$(stat -c %Hr:%Lr /dev/vdb)/*p$n/dev | tr : ' '); done
		mkfs.ext4 -q /dev/vdb2`)
	h.run("cluster", "init")
	h.run("osd", "add", "/dev/vdb1")
	h.run("node", "stop", "osd.0")
	h.refuses("/dev/vdb1, which holds osd.0", "osd", "wipe", "/dev/vdb", "--yes")
	h.says("a GPT partition table", "disk", "ls")

	h.run("osd", "out", "0")
	h.run("osd", "rm", "0", "--yes")
	h.run("osd", "wipe", "/dev/vdb1", "--yes")
	h.refuses("a GPT partition table, and an ext2, ext3 or ext4 file system in /dev/vdb2", "osd", "wipe", "/dev/vdb")
	h.run("osd", "wipe", "/dev/vdb", "--yes")
	h.run("osd", "add", "/dev/vdb")
}

// fakeSystemctl runs a unit's own command lines as its user, and notes what is enabled.
const fakeSystemctl = `#!/bin/sh
shift
for unit; do :; done
id=${unit#*@}
line() { sed -n "s/^$1=//p" "/etc/systemd/system/$(echo "$unit" | sed 's/@.*/@.service/')" | sed "s/%i/${id%.service}/"; }
alive() { [ -e "/run/$unit" ] && kill -0 "$(cat "/run/$unit")" 2>/dev/null; }
case $1 in
enable) shift; for u; do touch "/etc/enabled/$u"; done ;;
disable) rm "/etc/enabled/$unit" ;;
start) if ! alive && $(line ExecCondition); then
	setsid setpriv --reuid "$(line User)" --clear-groups --regid 64740 $(line ExecStart) >>/run/journal 2>&1 &
	echo $! >"/run/$unit"
	fi ;;
stop) if alive; then kill "$(cat "/run/$unit")"; fi; while alive; do sleep 0.02; done ;;
show) if alive; then echo active; else echo inactive; fi ;;
esac
`

func TestSystemTheUnitsRunTheDaemons(t *testing.T) {
	t.Parallel()
	h := newSite(t).host("node1", "10.7.0.1/24")
	must(t, os.CopyFS(h.path("/etc/systemd/system"), os.DirFS("../../packaging/systemd")))
	if said := h.sh("systemd-analyze verify --generators=no shoal.target shoal-mon.service shoal-osd@0.service 2>&1"); said != "" {
		t.Errorf("systemd-analyze says: %s", said)
	}
	h.write("/etc/systemctl", fakeSystemctl)
	h.sh("install /etc/systemctl /usr/local/bin; mkdir -p /run/systemd/system /etc/enabled")
	h.addDisk("/dev/vdb")
	h.run("cluster", "init")
	h.refuses("is no OSD", "disk", "is-osd", "/dev/vdb")
	h.refuses("the units let an OSD write only", "osd", "add", "/run/file", "--size", "256M")
	h.run("osd", "add", "/dev/vdb")
	h.run("disk", "is-osd", "/dev/vdb")
	h.listens(ports("10.7.0.1")...)
	enabled := func(want string) {
		t.Helper()
		if got := h.sh("cd /etc/enabled; echo * /var/lib/shoal/log/*"); got != want+" /var/lib/shoal/log/*\n" {
			t.Fatalf("the enabled units and the logs are %s", got)
		}
	}
	enabled("shoal-mon.service shoal-osd@0.service shoal.target")
	h.run("node", "stop")
	h.says("osd.0 stopped", "node", "status")
	h.run("node", "start")

	h.run("osd", "out", "0")
	h.run("osd", "rm", "0", "--yes")
	eventually(t, "osd.0 to stop", func() bool { return strings.Contains(h.run("node", "status"), "removed") })
	if started := h.sh("rm /run/shoal-osd@0.service; systemctl - start shoal-osd@0.service; ls /run"); strings.Contains(started, "shoal-osd") {
		t.Error("the unit starts an OSD that was removed")
	}
	h.run("osd", "wipe", "/dev/vdb", "--yes")
	enabled("shoal-mon.service shoal.target")
	h.checkOwners()
}

// The guide's lines that start with a host's prompt are typed on that host.
func TestSystemTheDeployGuideWorks(t *testing.T) {
	t.Parallel()
	guide, err := os.ReadFile("../../docs/deploy.md")
	must(t, err)
	s, hosts := newSite(t), map[string]*host{}
	address := func(net int, name string) string { return fmt.Sprintf("10.%d.0.%s/24", net, name[len("node"):]) }
	for _, name := range []string{"node1", "node2", "node3", "node4"} {
		hosts[name] = s.host(name, address(0, name))
		hosts[name].addDisk("/dev/vdb")
	}
	var joins []string
	for line := range strings.Lines(string(guide)) {
		if line == "### When addresses change\n" {
			for name, h := range hosts {
				h.powerOff()
				h.powerOn(address(1, name))
			}
		}
		name, command, _ := strings.Cut(strings.TrimSpace(line), "$ sudo ")
		if hosts[name] == nil {
			continue
		}
		if strings.HasPrefix(command, "shoal cluster join ") {
			command, joins = joins[0], joins[1:]
		}
		out := hosts[name].run(strings.Fields(command)[1:]...)
		if t.Logf("%s%s", line, out); strings.HasPrefix(out, "shoal cluster join ") {
			joins = strings.Split(out, "\n")
		}
	}
	hosts["node1"].sees("mon.0 10.1.0.1:7400", "mon.1 10.1.0.2:7400", "mon.2 10.1.0.3:7400", "osd.0 10.1.0.1:7410", "osd.1 10.1.0.2:7410", "osd.2 10.1.0.3:7410")
	hosts["node3"].says("127.0.0.1 localhost", "get", "photos/hosts", "-")
}
