//go:build soak

package mon

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

const storeEnv = "SHOAL_TEST_STORE_DIR"

// writeUntilKilled prints the index of each entry once it is durable. It ends with its parent's pipe.
func writeUntilKilled(t *testing.T, dir string) {
	s := ok(openStore(dir, rados.UUID{}, 0, quiet))(t)
	for range 10_000 {
		i := s.head.Last + 1
		check(t, s.save(appendOf(7, i, i, 200_000)))
		fmt.Println(i)
		if i%8 == 0 {
			check(t, s.compact(i-1, nil, make([]byte, 3<<20), 0))
		}
	}
}

// Half of the kills aim at a merge, and the others fall anywhere, also in the repair of the last.
func TestSoakAStoreIsKilledAroundItsMerges(t *testing.T) {
	if dir := os.Getenv(storeEnv); dir != "" {
		writeUntilKilled(t, dir)
		return
	}
	dir, s := votedStore(t)
	check(t, s.disk.close())
	merging := func() bool { _, err := os.Stat(filepath.Join(s.disk.dir, mergingFile)); return err == nil }
	acknowledged, amid, random := s.head.Last, 0, rand.New(rand.NewPCG(1, 2))
	for round := range 120 {
		cmd := exec.Command(ok(os.Executable())(t), "-test.run", "^"+t.Name()+"$")
		cmd.Env, cmd.Stderr = append(os.Environ(), storeEnv+"="+dir), t.Output()
		out := bufio.NewScanner(ok(cmd.StdoutPipe())(t))
		check(t, cmd.Start())
		delay := time.Duration(random.IntN(200)) * time.Millisecond
		if round%2 == 0 {
			for start := time.Now(); !merging() && time.Since(start) < 5*time.Second; {
				time.Sleep(time.Millisecond)
			}
			delay /= 5
		}
		time.Sleep(delay)
		check(t, cmd.Process.Kill())
		for out.Scan() {
			var err error
			if acknowledged, err = strconv.ParseUint(out.Text(), 10, 64); err != nil {
				t.Errorf("round %d: %s", round, out.Text())
			}
		}
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("round %d: the writer stopped by itself", round)
		}
		if merging() {
			amid++
		}
		if round%3 == 2 {
			again := ok(openStore(dir, rados.UUID{}, 0, quiet))(t)
			if again.head.Last < acknowledged {
				t.Fatalf("round %d: the log ends at %d, and %d was acknowledged", round, again.head.Last, acknowledged)
			}
			check(t, again.disk.close())
		}
	}
	if t.Logf("%d kills left a merge unfinished, and the log ends at %d", amid, acknowledged); amid == 0 {
		t.Error("no kill hit a merge")
	}
}
