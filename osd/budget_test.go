package osd

import (
	"context"
	"runtime"
	"testing"
)

func TestSmallAmountsPassLargeOnesThatWait(t *testing.T) {
	b := newBudget(1600)
	if err := b.take(t.Context(), 5000); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	second := make(chan error)
	go func() { second <- b.take(ctx, 5000) }()
	for !b.exhausted() {
		runtime.Gosched()
	}
	small := 0
	for b.try(100) {
		small++
	}
	if cancel(); small != 4 || <-second == nil {
		t.Fatalf("%d small amounts passed, or a second large one did", small)
	}
	for b.give(5000); b.try(100); {
		small++
	}
	if small != 16 {
		t.Fatalf("the whole budget holds %d small amounts", small)
	}
}
