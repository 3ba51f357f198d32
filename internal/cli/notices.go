package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/librados"
)

// jsonMessage is a notice or a response in JSON.
type jsonMessage struct {
	Message string `json:"message"`
	Exact   []byte `json:"message_base64,omitempty"`
}

func messageOf(payload []byte) jsonMessage {
	return jsonMessage{string(payload), exact(string(payload))}
}

func hexID[T ~uint64](id T) string { return fmt.Sprintf("%016x", uint64(id)) }

func (a *app) watchNotices() *cobra.Command {
	var (
		reply string
		limit number
	)
	cmd := a.jsonFlag(noticeJSON, a.onObject(&cobra.Command{
		Use:   "watch POOL/NAME",
		Short: "Print and answer the notices that are sent to a name",
		Long: `Print each message that "shoal notify" or a program sends to a name, and answer it,
until interrupted. No object of that name needs to exist. When notices may have been
missed it says so, and goes on. With --json each line is one JSON object.

Ctrl-C ends it with status 0. docs/library.md#watch-and-notify has the guarantees.`,
		Example: "  shoal watch jobs/queue --reply ok",
	}, func(c call, pool *librados.Pool, name string) error {
		w, err := pool.Watch(c.ctx, name)
		if err != nil {
			return err
		}
		notef("watching %s as %s", display(c.args[0]), hexID(w.ID()))
		c.dog.pause() // Silence is no stall, and an outage shows as a lost watch.
		for seen := number(0); err == nil && (limit == 0 || seen < limit); {
			var n *librados.Notice
			if n, err = w.Next(c.ctx); errors.Is(err, librados.ErrWatchLost) {
				err = a.printNotice(c.ctx, nil)
			} else if err == nil {
				seen++
				if err = a.printNotice(c.ctx, n); err == nil {
					err = n.Respond(c.ctx, []byte(reply))
				}
			}
		}
		if _, interrupted := errors.AsType[interruptError](context.Cause(c.ctx)); interrupted {
			err = nil
		}
		return cmp.Or(err, w.Close())
	}))
	cmd.Flags().StringVar(&reply, "reply", "", "answer each notice with this `TEXT`")
	cmd.Flags().Var(&limit, "count", "exit after this many notices")
	cmd.Args = cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error {
		if len(reply) > osdproto.MaxResponse {
			return fmt.Errorf("--reply has %d bytes; the limit is 4 KiB", len(reply))
		}
		return nil
	})
	return cmd
}

type jsonNotice struct {
	jsonMessage
	Lost bool `json:"lost"` // It stands for notices that may have been missed, and has no message.
}

var noticeJSON jsonLines[jsonNotice]

// printNotice takes nil for a gap.
func (a *app) printNotice(ctx context.Context, n *librados.Notice) error {
	switch {
	case n == nil && a.json:
		return noticeJSON.write(stdout{ctx}, jsonNotice{Lost: true})
	case n == nil:
		notef("notices may have been missed; still watching")
		return nil
	case a.json:
		return noticeJSON.write(stdout{ctx}, jsonNotice{jsonMessage: messageOf(n.Payload)})
	}
	_, err := fmt.Fprintln(stdout{ctx}, display(string(n.Payload)))
	return err
}

func (a *app) notify() *cobra.Command {
	wait := duration(10 * time.Second)
	cmd := a.jsonFlag(responsesJSON, a.onObject(&cobra.Command{
		Use:   "notify POOL/NAME MESSAGE",
		Short: "Send a message to a name's watchers, and print their answers",
		Long: `Send a message to everybody who watches a name, and print their answers. The exit
status is 1 if a watcher does not answer in time.`,
		Example: "  shoal notify jobs/queue reload",
	}, func(c call, pool *librados.Pool, name string) error {
		c.dog.pause() // Waiting for watchers is no stall, so the limit starts after that.
		defer time.AfterFunc(time.Duration(wait), c.dog.resume).Stop()
		responses, err := pool.Notify(c.ctx, name, []byte(c.args[1]), librados.NotifyTimeout(time.Duration(wait)))
		if err != nil {
			return err
		}
		var verdict error
		for _, r := range responses {
			if r.Silent {
				verdict = fmt.Errorf("not every watcher answered within %v; to wait longer, give --wait", &wait)
			}
		}
		return cmp.Or(a.printResponses(c.args[0], responses), verdict)
	}))
	cmd.Flags().Var(&wait, "wait", "how long to wait for answers")
	return cmd
}

type jsonResponse struct {
	Watcher string `json:"watcher"`
	Silent  bool   `json:"silent"`
	jsonMessage
}

var responsesJSON jsonDoc[[]jsonResponse]

func (a *app) printResponses(name string, responses []librados.Response) error {
	if a.json {
		var rows []jsonResponse
		for _, r := range responses {
			rows = append(rows, jsonResponse{hexID(r.Watcher), r.Silent, messageOf(r.Payload)})
		}
		return responsesJSON.print(rows)
	}
	if len(responses) == 0 {
		notef("nobody watches %s", display(name))
		return nil
	}
	t := newTable(os.Stdout)
	fmt.Fprintln(t, "WATCHER\tANSWERED\tMESSAGE")
	for _, r := range responses {
		fmt.Fprintf(t, "%s\t%s\t%s\n", hexID(r.Watcher), yesNo(!r.Silent), display(string(r.Payload)))
	}
	return t.Flush()
}
