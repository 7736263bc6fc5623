package cloud

import (
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// proxyRange is where Identity-Aware Proxy's connections come from.
var proxyRange = netip.MustParsePrefix("35.235.240.0/20")

type proxiedKey struct{}

// Proxy answers CONNECT INSTANCE:PORT with a tunnel. The proxy's user and password
// are the instance's project and zone.
func (c *Cloud) Proxy(w http.ResponseWriter, r *http.Request) {
	project, zone, _ := (&http.Request{Header: http.Header{"Authorization": r.Header.Values("Proxy-Authorization")}}).BasicAuth()
	instance, port, _ := net.SplitHostPort(r.Host)
	tunnel := r.Clone(context.WithValue(r.Context(), proxiedKey{}, true))
	tunnel.Method, tunnel.URL = http.MethodGet, &url.URL{
		Path: "/sandbox/v1/tunnel", RawQuery: url.Values{"project": {project}, "zone": {zone}, "instance": {instance}, "port": {port}}.Encode(),
	}
	tunnel.Body = http.NoBody
	tunnel.Header.Set("Upgrade", control.TunnelProtocol)
	c.ServeHTTP(w, tunnel)
}

func (c *Cloud) openTunnel(q *call) (any, error) {
	r := ref{q.query.Get("project"), "zones/" + q.query.Get("zone"), instances, q.query.Get("instance")}
	inst := peek[*computepb.Instance](c, r)
	port, _, err := q.number("port")
	switch {
	case err != nil || port < 1 || port > math.MaxUint16:
		return nil, invalidField("port", q.query.Get("port"), "Must be between 1 and 65535.")
	case !strings.EqualFold(q.Header.Get("Upgrade"), control.TunnelProtocol):
		return nil, invalid("a tunnel needs the header Upgrade: %s", control.TunnelProtocol)
	case inst == nil:
		return nil, notFound(r.key())
	case inst.GetStatus() != running:
		return nil, invalid("the machine is %s", inst.GetStatus())
	case !c.admits(inst, proxyRange, uint64(port)):
		return nil, refuse(http.StatusForbidden, "forbidden", "no firewall rule admits %s to TCP port %d of %s", proxyRange, port, r.name)
	case c.opts.Runner == nil:
		return nil, invalid("this sandbox runs no machines")
	}
	return later(func() (any, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			far, err := c.opts.Runner.Dial(req.Context(), machineID(inst), int(port))
			if err != nil {
				writeError(w, controlService, refuse(http.StatusBadGateway, "backendError", "%v", err))
				return
			}
			defer far.Close()
			reply := "101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + control.TunnelProtocol
			if req.Context().Value(proxiedKey{}) != nil {
				reply = "200 OK"
			}
			c.splice(w, far, reply)
		}), nil
	}), nil
}

// splice carries bytes both ways until both ends have finished, either breaks,
// or the cloud closes.
func (c *Cloud) splice(w http.ResponseWriter, far net.Conn, reply string) {
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		writeError(w, controlService, err)
		return
	}
	defer near.Close()
	if _, err := io.WriteString(near, "HTTP/1.1 "+reply+"\r\n\r\n"); err != nil {
		return
	}
	halfClosed := make(chan bool, 2)
	carry := func(dst net.Conn, src io.Reader) {
		_, err := io.Copy(dst, src)
		half, ok := dst.(interface{ CloseWrite() error })
		halfClosed <- err == nil && ok && half.CloseWrite() == nil
	}
	go carry(far, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), near))
	go carry(near, far)
	for range 2 {
		select {
		case ok := <-halfClosed:
			if !ok {
				return
			}
		case <-c.closing:
			return
		}
	}
}
