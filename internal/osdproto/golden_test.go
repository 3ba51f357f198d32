package osdproto

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
)

// Clients and OSDs of other releases send these bytes. The file has a line for each message.
func TestMessagesAreFixed(t *testing.T) {
	talk := &Talk{Watcher: 1, Token: 2, Seen: 3, Notice: 4, Timeout: 5 * time.Second, Payload: "p"}
	messages := []message{
		Hello{Instance: 1 << 63, PID: 7, Program: "shoal"},
		&Op{Kind: Write, Key: someKey, Request: someRequest, Waited: 3 * time.Millisecond, Set: 4, Backdate: true},
		&Op{Kind: Write, Key: someKey, Request: someRequest, Reserve: true},
		&Op{Kind: Read, Key: someKey, Set: 4, Snap: 5, Queries: []Query{{Kind: GetSparse}, {Kind: GetChanges, Since: 6}}},
		&Op{Kind: List, Key: someKey, Set: 4, Snap: 5},
		&Op{Kind: Poll, Key: someKey, Talk: talk}, &Op{Kind: Unwatch, Key: someKey, Talk: talk},
		&Op{Kind: Notify, Key: someKey, Talk: talk}, &Op{Kind: Respond, Key: someKey, Talk: talk},
		&Reply{Token: 1, Notes: []Note{{ID: 2, Seq: 3, Silent: true, Payload: "p"}}, Answers: []Answer{{Was: object.Info{Version: 4, Size: 5}}}},
	}
	for _, o := range sampleOps {
		messages = append(messages, o)
	}
	for _, r := range sampleReplies {
		messages = append(messages, r)
	}
	text, err := os.ReadFile("testdata/messages.hex")
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Fields(string(text))
	for i, m := range messages {
		if got := hex.EncodeToString(m.Append(nil)); i >= len(want) || got != want[i] {
			t.Errorf("line %d, a %T, is now %s", i+1, m, got)
		}
	}
}
