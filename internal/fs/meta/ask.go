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

// No other question is askPing. The answer is empty, or else answerCutOff.
const askPing, answerCutOff = "\x00", "\x01"

// ping reports whether a mount answers, and can reach the tree.
func (s *Store) ping(ctx context.Context, id MountID) (bool, error) {
	answer, err := s.Ask(ctx, id, []byte(askPing))
	return answer != nil && string(answer) != answerCutOff, err
}

func (s *Store) answerTo(question []byte) []byte {
	switch {
	case string(question) != askPing:
		return s.membership.Answer(s.membership.life, question)
	case s.cutOff():
		return []byte(answerCutOff)
	}
	return nil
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
				_ = notice.Respond(ms.life, s.answerTo(notice.Payload)) // It is asked again.
			})
		default:
		}
	}
}
