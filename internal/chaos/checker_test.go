//go:build linux

package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

func seen(data, writer string, version uint64) Response {
	return Response{done, Value{Data: data, Xattr: writer, Omap: writer, Version: version}}
}

func wrote(version uint64) Response { return Response{done, Value{Version: version}} }

// soundHistory is ops of two clients, one after another.
func soundHistory() []*call {
	read := Request{Kind: opRead}
	history := []*call{
		0:  {Request: Request{Kind: opCreate, ID: 1}, Response: wrote(10)},
		1:  {Request: Request{Kind: opAppend, ID: 2}, Response: wrote(11), client: 1},
		2:  {Request: read, Response: seen("+1+2", "2", 11)},
		3:  {Request: Request{Kind: opIfVersion, ID: 3, Seen: Value{Version: 10}}, Response: Response{Outcome: refused}},
		4:  {Request: Request{Kind: opIfWriter, ID: 4, Seen: Value{Xattr: "2"}}, Response: Response{Outcome: unknown}},
		5:  {Request: read, Response: seen("+1+2", "2", 11)},
		6:  {Request: read, Response: seen("+1+2+4", "4", 13)},
		7:  {Request: read, Response: seen("+1+2+4", "4", 13)},
		8:  {Request: Request{Kind: opPut, ID: 5}, Response: Response{Outcome: unknown}, client: 1},
		9:  {Request: Request{Kind: opPut, ID: 6}, Response: wrote(15), client: 1},
		10: {Request: Request{Kind: opPut, ID: 7}, Response: Response{Outcome: dropped}},
		11: {Request: read, Response: seen("+6", "6", 15)},
		12: {Request: Request{Kind: opRemove}, Response: wrote(0)},
		13: {Request: read, Response: Response{Outcome: absent}},
		14: {Request: Request{Kind: opRemove}, Response: Response{Outcome: absent}},
	}
	for i, c := range history {
		c.begin, c.end = time.Duration(2*i), time.Duration(2*i+1)
	}
	return history
}

func TestCheckerRejectsDoctoredHistories(t *testing.T) {
	if got := check(soundHistory()); got != porcupine.Ok {
		t.Fatalf("the sound history is %s", got)
	}
	for name, doctored := range map[string]struct {
		line int
		with Response
	}{
		"an acknowledged append is lost":        {2, seen("+1", "1", 10)},
		"an append is applied twice":            {2, seen("+1+2+2", "2", 11)},
		"the xattr lags behind the data":        {2, Response{done, Value{"+1+2", "1", "2", 11}}},
		"a version changes by itself":           {2, seen("+1+2", "2", 12)},
		"a guard is ignored":                    {3, wrote(12)},
		"a guard that holds is refused":         {0, Response{Outcome: refused}},
		"a write that was seen is rolled back":  {7, seen("+1+2", "2", 11)},
		"a cancelled write lands after a later": {11, seen("+5", "5", 16)},
		"a write that failed takes effect":      {11, seen("+7", "7", 16)},
		"an object vanishes":                    {11, Response{Outcome: absent}},
		"a removed object comes back":           {13, seen("+6", "6", 15)},
		"an object is removed twice":            {14, wrote(0)},
	} {
		history := soundHistory()[:doctored.line+1]
		history[doctored.line].Response = doctored.with
		if got := check(history); got != porcupine.Illegal {
			t.Errorf("%s: the history is %s", name, got)
		}
	}
}

func TestDescribeNoticesEveryWrongByte(t *testing.T) {
	const want = "+1+2"
	data := slices.Concat(payload(1), payload(2))
	if got := describe(data); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	for i := range data {
		data[i] ^= 1
		flipped := describe(data)
		data[i] ^= 1
		if flipped == want || describe(data[:i]) == want {
			t.Fatalf("a flip or a cut at byte %d goes unnoticed", i)
		}
	}
}

func TestCheckerNoticesAWrongOverwrite(t *testing.T) {
	flipped := render("+1@2@3")
	flipped[len(flipped)-1] ^= 1
	for i, data := range [][]byte{render("+1@2@3"), render("+1@3"), render("+1@2"), render("@2@3"), flipped} {
		history := []*call{
			{Request: Request{Kind: opPut, ID: 1}, Response: wrote(10), begin: 0, end: 1},
			{Request: Request{Kind: opPatch, ID: 2}, Response: wrote(11), begin: 2, end: 3},
			{Request: Request{Kind: opPatch, ID: 3}, Response: wrote(12), begin: 4, end: 5},
			{Request: Request{Kind: opRead}, Response: seen(describe(data), "3", 12), begin: 6, end: 7},
		}
		if got := check(history); (got == porcupine.Ok) != (i == 0) {
			t.Errorf("with content %d the history is %s", i, got)
		}
	}
}
