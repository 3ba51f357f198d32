package lab

import (
	"os"
	"strconv"
	"strings"
)

// exiting reports whether a process is on its way out but may still hold its
// ports and files. The kernel takes a while to dismantle a killed process, and
// its claim goes neither first nor last. Without Linux's /proc it is false.
func exiting(pid int) bool {
	dir := "/proc/" + strconv.Itoa(pid)
	status, err := os.ReadFile(dir + "/status")
	if err != nil {
		return false
	}
	field := func(name string) string {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	if strings.HasPrefix(field("State"), "Z") {
		// The last thread to go closes the files. A lone zombie holds nothing.
		return field("Threads") != "1"
	}
	const sigkill = 1 << (9 - 1)
	if pending, _ := strconv.ParseUint(field("ShdPnd"), 16, 64); pending&sigkill != 0 {
		return true
	}
	// A process gives up its memory before its files. Kernel threads never had any.
	return field("VmSize") == "" && field("Kthread") == "0"
}
