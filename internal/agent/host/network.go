//go:build linux

package host

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Listening returns an error unless something listens on the TCP port, in the
// calling thread's network. It does not connect, which a daemon would log as a
// broken request.
func Listening(port int) error {
	const listen = "0A"
	suffix := fmt.Sprintf(":%04X", port)
	for _, path := range []string{"/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"} {
		table, _ := os.ReadFile(path)
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); len(fields) > 3 && strings.HasSuffix(fields[1], suffix) && fields[3] == listen {
				return nil
			}
		}
	}
	return fmt.Errorf("nothing listens on port %d", port)
}

// Answers returns an error unless something accepts connections on a Unix socket.
func Answers(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Download copies what a URL serves, up to most bytes of it.
func Download(ctx context.Context, limit time.Duration, url string, w io.Writer, most int64) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", filepath.Base(url), resp.Status)
	}
	_, err = io.Copy(w, io.LimitReader(resp.Body, most))
	return err
}
