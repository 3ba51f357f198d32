package monstate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func accessID(n int) string { return fmt.Sprintf("ID%018d", n) }

func secretOf(letter string) monproto.AccessSecret {
	return monproto.AccessSecret([]byte(strings.Repeat(letter, monproto.AccessSecretLength)))
}

func newAccessKey(name, id, secret string) Command {
	return Command{Now: 5, CreateAccessKey: &monproto.CreateAccessKey{Request: rados.NewUUID(), Name: name, ID: id, Secret: secretOf(secret)}}
}

func rotation(id, secret string) Command {
	return Command{RotateAccessKey: &monproto.RotateAccessKey{Request: rados.NewUUID(), ID: id, Secret: secretOf(secret)}}
}

func dropAccessKey(id string) Command {
	return Command{RemoveAccessKey: &monproto.RemoveAccessKey{ID: id}}
}

func TestLateRequestsUndoNoChangeOfAnAccessKey(t *testing.T) {
	s, id := cluster(t, 1), accessID(1)
	create, first := newAccessKey("ann", id, "a"), rotation(id, "b")
	for _, c := range []Command{create, create, first, rotation(id, "c")} {
		commits(t, s, c)
	}
	s = restarted(t, s)
	held := s.AccessKeys()
	commits(t, s, create)
	commits(t, s, first)
	want := []monproto.AccessKey{{Name: "ann", ID: id, Secret: secretOf("c"), Created: 5}}
	if got := s.AccessKeys(); !slices.Equal(got.Keys, want) || got.Version != 4 {
		t.Errorf("the keys are %+v", got)
	}

	commits(t, s, rotation(id, "d"))
	commits(t, s, dropAccessKey(id))
	refuses(t, s, rados.NoObject, "no S3 key", create)
	refuses(t, s, rados.NoObject, "no S3 key", first)
	commits(t, s, newAccessKey("ann", accessID(2), "e"))
	commits(t, s, dropAccessKey(id))
	if got := s.AccessKeys(); len(got.Keys) != 1 || got.Keys[0].ID != accessID(2) || got.Version != 7 {
		t.Errorf("the keys are %+v", got)
	}
	if !slices.Equal(held.Keys, want) {
		t.Error("keys that were handed out have changed")
	}
}

func TestBadAccessKeys(t *testing.T) {
	s := cluster(t, 1)
	commits(t, s, newAccessKey("ann", accessID(0), "a"))
	refuses(t, s, rados.Exists, "rotate ann", newAccessKey("ann", accessID(1), "a"))
	refuses(t, s, rados.Exists, "already", newAccessKey("bob", accessID(0), "a"))
	refuses(t, s, rados.Exists, "already", newAccessKey(accessID(0), accessID(1), "a"))
	refuses(t, s, rados.Invalid, "letters, digits", newAccessKey("a b", accessID(1), "a"))
	refuses(t, s, rados.Invalid, "an id of 20", newAccessKey("bob", "SHORT", "a"))
	refuses(t, s, rados.Invalid, "an id of 20", newAccessKey("bob", strings.Repeat("/", 20), "a"))
	refuses(t, s, rados.Invalid, "a secret of 40", newAccessKey("bob", accessID(1), "\x00"))
	refuses(t, s, rados.Invalid, "a secret of 40", rotation(accessID(0), "+"))
	for i := 1; i < monproto.MaxAccessKeys; i++ {
		commits(t, s, newAccessKey(fmt.Sprint(i), accessID(i), "a"))
	}
	refuses(t, s, rados.TooLarge, "4096 S3 keys", newAccessKey("bob", accessID(9999), "a"))
	if n := len(s.access.Requests); n != keptAccessRequests {
		t.Errorf("%d requests are kept", n)
	}
}

func TestAccessSecretsStayOutOfTheLogs(t *testing.T) {
	s := cluster(t, 1)
	var said strings.Builder
	for _, c := range []Command{newAccessKey("ann", accessID(1), "Z"), newAccessKey("ann", accessID(2), "Z"), rotation(accessID(1), "Z")} {
		c.By = "admin"
		r := s.Apply(c)
		fmt.Fprintf(&said, "%v %+v %#v %s", c.CreateAccessKey, c.RotateAccessKey, r, r.AccessKey.Secret)
	}
	said.Write(ok(codec.Marshal([]any{s.Map(), s.Audit(), s.log}))(t))
	for _, leak := range []string{"ZZZZ", "90 90", "90,90", "0x5a, 0x5a"} {
		if strings.Contains(said.String(), leak) {
			t.Errorf("the secret shows as %q", leak)
		}
	}
	if got, want := s.Audit()[0].Change, "create-access-key name=ann id="+accessID(1); got != want {
		t.Errorf("the audit log has %q", got)
	}
}

func TestRecoveryKeepsTheAccessKeysOfItsBackup(t *testing.T) {
	s := cluster(t, 1)
	commits(t, s, newAccessKey("ann", accessID(1), "a"))
	backup := restarted(t, s)
	for range 2 { // The second starts from the same backup.
		commits(t, s, newAccessKey("bob", accessID(2), "b"))
		lost, newest := s.AccessKeys(), s.Map()
		s = restarted(t, backup)
		ok(s.Recover(recovery(newest, copies{0: nil})))(t)
		if got := s.AccessKeys(); !slices.Equal(got.Keys, backup.AccessKeys().Keys) || got.Version <= lost.Version {
			t.Errorf("after version %d, the keys are %+v", lost.Version, got)
		}
	}
}
