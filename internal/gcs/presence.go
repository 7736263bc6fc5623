package gcs

import (
	"context"
	"sync"
	"time"
)

// A presence learns that the bucket exists from any read that succeeds. A pass
// reads several objects at once, some of which are usually missing, and each of
// those would otherwise cost a further call and a round trip.
type presence struct {
	mu       sync.Mutex
	inFlight int
	// proof is closed by the next read that succeeds.
	proof chan struct{}
}

// begin notes a read, and returns the proof that it or a later answer will give.
func (p *presence) begin() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inFlight++; p.proof == nil {
		p.proof = make(chan struct{})
	}
	return p.proof
}

// end notes how a read ended, and reports whether others are still in flight.
func (p *presence) end(err error) (others bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inFlight--; err == nil && p.proof != nil {
		close(p.proof)
		p.proof = nil
	}
	return p.inFlight > 0
}

// proofWait is how long a read waits for others to show that the bucket exists.
const proofWait = time.Second

// confirm returns nil if the bucket has existed at some time since proof was handed out.
func (b *Bucket) confirm(ctx context.Context, proof <-chan struct{}, others bool) error {
	if others {
		select {
		case <-proof:
		case <-ctx.Done():
		case <-time.After(proofWait):
		}
	}
	select {
	case <-proof:
		return nil
	default:
	}
	b.presence.begin()
	_, err := b.api.Objects.List(b.name).MaxResults(1).Fields("items/name").Context(ctx).Do()
	b.presence.end(err)
	return err
}
