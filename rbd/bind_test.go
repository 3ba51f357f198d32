package rbd

import (
	"context"
	"testing"
)

func TestBoundContextsEndWithTheirCallerOrTheImage(t *testing.T) {
	img := newImage(store{}, entry{})
	server, stopServer := context.WithCancel(t.Context())
	defer stopServer()
	other, stopOther := context.WithCancel(t.Context())
	defer stopOther()

	first, release := img.bindIO(server)
	second, _ := img.bindIO(server)
	apart, _ := img.bindIO(other)
	if release(); first != second || second.Err() != nil {
		t.Fatal("calls under one context do not share a binding that outlasts each")
	}
	stopServer()
	if <-second.Done(); apart.Err() != nil {
		t.Fatal("one caller's end has ended another's call")
	}
	kept, _ := img.bindIO(other)
	img.end(ErrNotOwner)
	if late, _ := img.bindIO(other); late.Err() == nil {
		t.Error("a call began after the Image's end")
	}
	<-kept.Done()
	<-apart.Done()
}
