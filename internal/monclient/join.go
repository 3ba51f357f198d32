package monclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// joinPatience is how long one monitor may take before the next is asked.
const joinPatience = 5 * time.Second

// Join trades a token for a host's key, and returns that with the monitors'
// addresses. An admin's key means that the host is to run a monitor. It may be
// repeated with the same secret.
func Join(ctx context.Context, token auth.Token, host string, secret auth.Secret) (*auth.Keys, []string, error) {
	guest, err := token.Keys()
	if err != nil {
		return nil, nil, err
	}
	addrs, states := slices.Clone(token.Monitors), map[string]string{}
	for ; ctx.Err() == nil; sleep.Whole(ctx, maxRedial) {
		// One monitor's refusal is not final: it may not have heard of the token yet.
		var refusal error
		hope := false
		for i := 0; i < len(addrs) && ctx.Err() == nil; i++ {
			rep, asked, err := joinAt(ctx, addrs[i], guest, monproto.Join{Host: host, Public: secret.Public()})
			switch {
			case err == nil && rep.Joined:
				keys, err := secret.With(rep.Chain)
				return keys, rep.Monitors, err
			case err == nil:
				hope, states[addrs[i]] = true, addrs[i]+" does not lead; the monitors may lack a quorum"
				addrs = append(addrs, slices.DeleteFunc(rep.Monitors, func(a string) bool { return slices.Contains(addrs, a) })...)
			case asked && errors.As(err, new(*rados.Error)) && !errors.Is(err, rados.Again) && !errors.Is(err, rados.NoQuorum):
				return nil, nil, err
			case !asked && wire.Permanent(err):
				refusal = err
			case ctx.Err() == nil || states[addrs[i]] == "":
				hope, states[addrs[i]] = hope || asked, err.Error()
			}
		}
		if refusal != nil && !hope {
			return nil, nil, refusal
		}
	}
	var said []string
	for _, addr := range addrs {
		if states[addr] != "" {
			said = append(said, states[addr])
		}
	}
	return nil, nil, fmt.Errorf("%w while waiting for the monitors (%s); check that this host can reach them",
		context.Cause(ctx), strings.Join(said, "; "))
}

func joinAt(ctx context.Context, addr string, guest *auth.Keys, req monproto.Join) (rep monproto.JoinReply, asked bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	conn, err := wire.DialClient(ctx, addr, wire.DialOptions{Keys: guest, Want: auth.AnyMon()})
	if err != nil {
		return rep, false, err
	}
	defer conn.Close()
	rep, err = monproto.JoinCall.Call(ctx, conn, req)
	return rep, true, err
}
