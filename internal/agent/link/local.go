//go:build linux

package link

import "context"

// Local is the link of the head's own machine, which needs no network.
type Local struct{ Hub *Hub }

func (l Local) who() identity { return identity{l.Hub.config.Name, l.Hub.config.InstanceID} }

// Next waits for an assignment whose digest is not the given one.
func (l Local) Next(ctx context.Context, digest string) (*Assignment, error) {
	news, err := l.Hub.await(ctx, l.who(), digest)
	if err != nil {
		return nil, err
	}
	return news.parts.assemble(news.digest)
}

// Report records the machine's status.
func (l Local) Report(_ context.Context, status Status) error { return l.Hub.hear(l.who(), status) }

// Agent returns the path of the agent binary with that checksum.
func (l Local) Agent(ctx context.Context, sum string) (string, error) { return l.Hub.agent(ctx, sum) }
