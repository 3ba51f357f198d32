package object

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

func logged(seq Seq, q Request) *Entry {
	return &Entry{Pos: Pos{1, seq}, Request: q, Result: Result{Version: seq}}
}

func recode(t *testing.T, table Results) Results {
	r := codec.NewReader(table.Append(nil))
	got := ReadResults(&r)
	if err := r.End(); err != nil {
		t.Fatal(err)
	}
	return got
}

// The model keeps every result for good, and the highest Lowest of each client.
func TestResultsAgainstAModel(t *testing.T) {
	const clients, ids = 3, 40
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		table, first, lowest := Results{}, map[Request]Result{}, map[ClientID]uint64{}
		for seq := Seq(1); seq <= 100; seq++ {
			id := 1 + rng.Uint64N(uint64(seq)*ids/100+1)
			q := Request{Client: ClientID(1 + rng.IntN(clients)), ID: id, Lowest: 1 + rng.Uint64N(id)}
			e := logged(seq, q)
			table.Apply(e)
			if key := (Request{Client: q.Client, ID: id}); first[key] == (Result{}) {
				first[key] = e.Result
			}
			lowest[q.Client] = max(lowest[q.Client], q.Lowest)
			if seq%10 == 0 {
				table = recode(t, table)
			}

			for n := range uint64(clients * ids) {
				q := Request{Client: ClientID(1 + n%clients), ID: 1 + n/clients}
				want, known := first[q]
				if q.ID < lowest[q.Client] {
					want, known = Result{Code: rados.Stale}, true
				}
				if got, ok := table.Lookup(q); got != want || ok != known {
					t.Fatalf("seed %d, seq %d, %+v: got %+v, %v; want %+v, %v", seed, seq, q, got, ok, want, known)
				}
			}
		}
	}
}

func TestResultsHoldOneWindow(t *testing.T) {
	table := Results{}
	for id := uint64(1); id <= Window+1; id++ {
		table.Apply(logged(Seq(id), Request{Client: 1, ID: id, Lowest: 1}))
	}
	if !reflect.DeepEqual(recode(t, table), table) {
		t.Fatal("a full window does not come back")
	}
	table.Apply(logged(Window+2, Request{Client: 1, ID: Window + 2, Lowest: Window + 1}))
	if n := len(table[1].Answers); n != 2 {
		t.Fatalf("%d answers are kept", n)
	}
}

func TestForgetDropsOnlySilentClients(t *testing.T) {
	table := Results{}
	for i, client := range []ClientID{9, 7, 8, 5, 7} {
		table.Apply(logged(Seq(i+1), Request{Client: client, ID: uint64(i + 1), Lowest: 1}))
	}
	forgotten := table.Apply(&Entry{Pos: Pos{1, 6}, Forget: 3})
	if !slices.Equal(forgotten, []ClientID{8, 9}) || len(table) != 2 || len(table[7].Answers) != 2 || table[5] == nil {
		t.Fatalf("forgot %v, and kept %v", forgotten, table)
	}
}

func TestCloneSharesNothing(t *testing.T) {
	table := Results{}
	table.Apply(logged(1, Request{Client: 1, ID: 1, Lowest: 1}))
	clone, want := table.Clone(), recode(t, table)
	table.Apply(logged(2, Request{Client: 1, ID: 2, Lowest: 2}))
	table.Apply(logged(3, Request{Client: 2, ID: 1, Lowest: 1}))
	if !reflect.DeepEqual(clone, want) {
		t.Fatalf("the clone became %+v", clone[1])
	}
}
