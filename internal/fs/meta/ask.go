package meta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

const (
	askTimeout = time.Second
	maxAnswers = 256 // At once. One that is dropped is asked again.
)

func mailbox(id MountID) string { return fmt.Sprintf("mount.%016x", uint64(id)) }

// Ask puts a question to another mount. The answer is nil if none came within a second.
func (s *Store) Ask(ctx context.Context, to MountID, question []byte) ([]byte, error) {
	responses, err := cmp.Or(s.talk.Load(), s.pool).Notify(ctx, mailbox(to), question, librados.NotifyTimeout(askTimeout))
	for _, r := range responses {
		if !r.Silent {
			return append([]byte{}, r.Payload...), nil
		}
	}
	return nil, err
}

// ping reports whether a mount answers.
func (s *Store) ping(ctx context.Context, id MountID) (bool, error) {
	answer, err := s.Ask(ctx, id, []byte{0}) // No question starts so, and its answer is empty.
	return answer != nil, err
}

func (s *Store) answer(m *Member) {
	ms := &s.membership
	busy := make(chan struct{}, maxAnswers)
	for {
		notice, err := m.watch.Next(ms.life)
		if errors.Is(err, librados.ErrWatchLost) {
			continue
		} else if err != nil {
			return
		}
		select {
		case busy <- struct{}{}:
			ms.workers.Go(func() {
				defer func() { <-busy }()
				_ = notice.Respond(ms.life, ms.Answer(ms.life, notice.Payload)) // It is asked again.
			})
		default:
		}
	}
}
