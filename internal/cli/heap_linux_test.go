package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestHeapAndProgramFitTheBudget(t *testing.T) {
	for _, c := range []struct{ budget, program, want int64 }{
		{512, 43, 437},
		{512, 100, 380},
		{128, 43, 80},
		{4096, 43, 3797},
	} {
		if got := heapLimit(c.budget<<20, c.program<<20); got != c.want<<20 || got > (c.budget-c.program)<<20 {
			t.Errorf("a budget of %d MiB and a program of %d leave a heap of %d, want %d", c.budget, c.program, got>>20, c.want)
		}
	}
}

func TestProgramSizeIsWhatTheKernelMapped(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	var mapped, regions int64
	for line := range strings.Lines(string(maps)) {
		if !strings.HasSuffix(line, " "+self+"\n") {
			continue
		}
		var from, to int64
		if _, err := fmt.Sscanf(line, "%x-%x", &from, &to); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		mapped, regions = mapped+to-from, regions+1
	}
	// The kernel rounds both ends of each region to a page.
	if size := programSize(); size > mapped || mapped-size > 2*regions*int64(os.Getpagesize()) {
		t.Errorf("the program has %d bytes, but %d are mapped in %d regions", size, mapped, regions)
	}
}
