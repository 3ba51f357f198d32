//go:build soak

package sim

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// It compiles the simulator once for each fault.
func TestSoakSimulatorCatchesFaults(t *testing.T) {
	for i, m := range slices.Concat(mutants, codedMutants) {
		seeds := "^TestRandom$"
		if i >= len(mutants) {
			seeds = "^TestRandomCoded$"
		}
		t.Run(m.name, func(t *testing.T) {
			out, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", m.overlay(t), "-run", seeds, ".", "-seeds", "3000").CombinedOutput()
			_, replay, caught := strings.Cut(string(out), "replay: ")
			if err == nil || !caught {
				t.Fatalf("not caught (%v):\n%s", err, out)
			}
			lines := strings.SplitN(string(out), "\n", 3)
			t.Logf("%.150s\n%s", strings.TrimSpace(lines[1]), strings.SplitN(replay, "\n", 2)[0])
		})
	}
	for _, m := range rareMutants {
		t.Run(m.name, func(t *testing.T) {
			out, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", m.overlay(t), "-run", m.script, ".").CombinedOutput()
			if !strings.Contains(string(out), "--- FAIL: "+m.script) {
				t.Fatalf("not caught (%v):\n%s", err, out)
			}
		})
	}
}
