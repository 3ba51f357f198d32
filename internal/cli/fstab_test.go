package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFstabEntries(t *testing.T) {
	here, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(here)
	const plain = " -o nosuid,nodev"
	for line, want := range map[string]string{
		"p /m -n -t shoal -o rw,_netdev,nofail,x-systemd.automount,user=me,X-mount.mkdir" + plain: "--new-session --options=nosuid,nodev -- p /m",
		"p /m -o conf=/a=b,namespace=n,allow_other,takeover=3,rw,ro" + plain:                      "--conf=/a=b --namespace=n --allow-other --takeover=3 --read-only --options",
		"p /m" + plain + ",noexec,exec,suid":                                                      "--options=nodev,exec,suid --",
		"p /m -s -o colour=red" + plain:                                                           "--new-session --options",
		here + "/home /m":                                                                         "-- home /m",
		"p /m -o colour=red":                                                                      `"colour=red": it is not known`,
		"p /m -o ro=1":                                                                            "not known",
		"p /m -s -o conf=":                                                                        "needs a value",
		"p /m -s -o remount,ro":                                                                   "cannot be changed",
		"p /m -o takeover=2h":                                                                     "between 1s and 1h",
		"p /m -o timeout=soon":                                                                    "not a length of time",
		"/dev/sda /m":                                                                             "not a pool",
		"p /m -N 1":                                                                               "unknown shorthand",
		"p":                                                                                       "give a pool and a folder",
	} {
		e, err := parseFstabEntry(strings.Fields(line))
		got := strings.Join(e.args, " ")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	if e, _ := parseFstabEntry([]string{"p", "/m"}); strings.Contains(strings.Join(e.args, " "), "suid,dev") != (os.Geteuid() == 0) {
		t.Errorf("user %d mounts with %q", os.Geteuid(), e.args)
	}
}

func FuzzFstabOptions(f *testing.F) {
	f.Add("ro,conf=--,x-a,,takeover=5")
	f.Fuzz(func(t *testing.T, options string) {
		e, err := parseFstabEntry([]string{"p", "/m", "-o", options})
		if err != nil {
			return
		}
		cmd, rest, err := Tree().Find(e.args)
		if err == nil {
			err = cmd.ParseFlags(rest)
		}
		if got := cmd.Flags().Args(); err != nil || strings.Join(got, " ") != "p /m" {
			t.Errorf("%q gives the operands %q (%v)", e.args, got, err)
		}
	})
}
