package cloud

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/servicenetworking/v1"
)

const (
	peeringService = "servicenetworking"
	peeringParent  = "services/servicenetworking.googleapis.com"
	peeringName    = "servicenetworking-googleapis-com"
	peeringPrefix  = "peering/"
)

// A connection is a network's private service access.
type connection struct {
	// Network is a key, and Ranges are the names of its project's global addresses.
	Network string
	Ranges  []string
	Ready   bool
}

func connectionKey(network ref) string { return peeringPrefix + network.key() }

func (n *connection) claims() claims {
	cl := claims{Uses: []string{n.Network}}
	for _, name := range n.Ranges {
		cl.Uses = append(cl.Uses, refOf(n.Network).sibling(addresses, name).key())
	}
	return cl
}

func (n *connection) show() *servicenetworking.Connection {
	network := refOf(n.Network)
	network.project = strconv.FormatUint(projectNumber(network.project), 10)
	return &servicenetworking.Connection{Network: network.key(), ReservedPeeringRanges: n.Ranges, Peering: peeringName, Service: peeringParent}
}

func rangeOf(a *computepb.Address) netip.Prefix {
	return netip.PrefixFrom(netip.MustParseAddr(a.GetAddress()), int(a.GetPrefixLength()))
}

// peeringRanges returns the ranges that a network has set aside for services.
func (c *Cloud) peeringRanges(network ref) (taken []netip.Prefix) {
	for _, a := range usersIn[*computepb.Address](c, network, addresses) {
		taken = append(taken, rangeOf(a))
	}
	return taken
}

// reserveRange checks a new global address, and returns what stores it.
func (c *Cloud) reserveRange(r ref, a *computepb.Address) (func(*pending) *apiError, error) {
	if a.GetAddressType() != "INTERNAL" || a.GetPurpose() != "VPC_PEERING" {
		return nil, notModelled("global addresses other than ranges for VPC_PEERING")
	}
	network, _, err := follow[*computepb.Network](c, r, "resource.network", a.GetNetwork(), networks)
	if err != nil {
		return nil, err
	}
	bits := int(a.GetPrefixLength())
	if network.project != r.project || bits < 8 || bits > 24 {
		return nil, invalidField("resource.prefixLength", bits, "The range is a /8 to a /24, in a network of the address's project.")
	}
	taken := c.rangesIn(network)
	if a.GetAddress() == "" {
		a.Address = new(firstFree(netip.MustParsePrefix("10.0.0.0/8"), bits, taken).Addr().String())
	}
	if _, err := freeRange("resource.address", a.GetAddress()+"/"+strconv.Itoa(bits), taken); err != nil {
		return nil, err
	}
	a.Network = new(network.link())
	return c.insertion(r, a, claims{Uses: []string{network.key()}}).begin, nil
}

// firstFree returns the lowest part of a range that is clear of those taken, or
// an invalid one.
func firstFree(within netip.Prefix, bits int, taken []netip.Prefix) netip.Prefix {
	first := binary.BigEndian.Uint32(within.Addr().AsSlice())
	for i := uint32(0); bits >= within.Bits() && i < 1<<(bits-within.Bits()); i++ {
		var start [4]byte
		binary.BigEndian.PutUint32(start[:], first+i<<(32-bits))
		part := netip.PrefixFrom(netip.AddrFrom4(start), bits)
		if !slices.ContainsFunc(taken, part.Overlaps) {
			return part
		}
	}
	return netip.Prefix{}
}

// allocate cuts an instance's addresses from a network's private service access,
// and returns what the instance then uses.
func (c *Cloud) allocate(network ref, bits int) (prefix netip.Prefix, uses []string, err error) {
	key := connectionKey(network)
	n := c.connections.get(key)
	if n == nil || !n.Ready {
		return prefix, nil, invalid("The network '%s' has no private service access connection.", network.key()).withRPC("FAILED_PRECONDITION")
	}
	// Each instance takes a whole /24, which no tier exceeds, so that one key says it.
	for _, name := range n.Ranges {
		within := rangeOf(peek[*computepb.Address](c, network.sibling(addresses, name)))
		var taken []netip.Prefix
		for block := firstFree(within, 24, nil); block.IsValid(); block = firstFree(within, 24, taken) {
			if held := key + " " + block.String(); !c.ledger.inUse(held) {
				return netip.PrefixFrom(block.Addr(), bits), []string{network.key(), key, held}, nil
			}
			taken = append(taken, block)
		}
	}
	return prefix, nil, invalid("The allocated ranges of network '%s' have no free block.", network.key()).withRPC("FAILED_PRECONDITION")
}

func (c *Cloud) routeConnections() {
	const base = " /v1/" + peeringParent + "/connections"
	c.add(route{service: peeringService, pattern: "POST" + base, operation: true, handle: c.createConnection})
	c.add(route{service: peeringService, pattern: "GET" + base, query: []string{"network"}, handle: c.listConnections})
	c.add(route{service: peeringService, pattern: "POST" + base + "/" + peeringName, operation: true, handle: c.deleteConnection})
	c.add(route{service: peeringService, pattern: "GET /v1/operations/{name}", handle: func(q *call) (any, error) {
		return c.findFileOperation(peeringPrefix + "operations/" + q.PathValue("name"))
	}})
}

// numberedNetwork finds a network that is named by its project's number, as this
// API requires.
func (c *Cloud) numberedNetwork(field, name string) (ref, error) {
	for _, key := range c.compute[networks].keys("") {
		network := refOf(key)
		if name == strings.Replace(key, "/"+network.project+"/", "/"+strconv.FormatUint(projectNumber(network.project), 10)+"/", 1) {
			return network, nil
		}
	}
	return ref{}, invalidField(field, name, "It must be an existing network, as projects/NUMBER/global/networks/NAME.")
}

func (c *Cloud) listConnections(q *call) (any, error) {
	network, err := c.numberedNetwork("network", q.query.Get("network"))
	reply := &servicenetworking.ListConnectionsResponse{}
	if n := c.connections.get(connectionKey(network)); n != nil && (n.Ready || c.busyWith(connectionKey(network)) != "create") {
		reply.Connections = append(reply.Connections, n.show())
	}
	return reply, err
}

func (c *Cloud) createConnection(q *call) (any, error) {
	req := &servicenetworking.Connection{}
	if err := decodeJSON(q.body, req); err != nil {
		return nil, err
	}
	network, err := c.numberedNetwork("network", req.Network)
	if err != nil {
		return nil, err
	}
	if len(req.ReservedPeeringRanges) == 0 {
		return nil, required("reservedPeeringRanges")
	}
	for _, name := range req.ReservedPeeringRanges {
		if a, err := ready[*computepb.Address](c, network.sibling(addresses, name)); err != nil || a.GetNetwork() != network.link() {
			return nil, invalidField("reservedPeeringRanges", name, "Allocated IP range not found in the network.")
		}
	}
	old := c.connections.get(connectionKey(network))
	if old != nil && !slices.Equal(old.Ranges, req.ReservedPeeringRanges) {
		return nil, invalid("Cannot modify allocated ranges in CreateConnection. Please use UpdateConnection.").withRPC("FAILED_PRECONDITION")
	}
	return c.operateOnConnection(q, "create", cmp.Or(old, &connection{Network: network.key(), Ranges: req.ReservedPeeringRanges}))
}

func (c *Cloud) deleteConnection(q *call) (any, error) {
	req := &servicenetworking.DeleteConnectionRequest{}
	if err := decodeJSON(q.body, req); err != nil {
		return nil, err
	}
	network, err := c.numberedNetwork("consumerNetwork", req.ConsumerNetwork)
	if err != nil {
		return nil, err
	}
	n := c.connections.get(connectionKey(network))
	if n == nil {
		return nil, notFound(req.ConsumerNetwork + "/peerings/" + peeringName)
	}
	if c.ledger.inUse(connectionKey(network)) {
		return nil, invalid("Failed to delete connection; Producer services are still using this connection.").withRPC("FAILED_PRECONDITION")
	}
	return c.operateOnConnection(q, "delete", &connection{Network: n.Network, Ranges: n.Ranges})
}

func (c *Cloud) operateOnConnection(q *call, verb string, n *connection) (any, error) {
	target := connectionKey(refOf(n.Network))
	if c.busy[target] != "" {
		return nil, anotherInProgress(n.Network)
	}
	return c.startFileOperation(q, peeringPrefix+"operations/"+operationName(c.opts.Now()), verb, target, func() { c.connections.put(target, n) }), nil
}

// finishConnection returns the operation's response.
func (c *Cloud) finishConnection(op *fileOperation) []byte {
	if op.Verb == "delete" {
		c.connections.put(op.Target, nil)
		return nil
	}
	n := *c.connections.get(op.Target)
	n.Ready = true
	c.connections.put(op.Target, &n)
	return packed("google.cloud.servicenetworking.v1.Connection", n.show())
}
