package cloud

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const computeBase = "/compute/v1/projects/{project}"

// A collection describes one kind of Compute resource, from which its routes
// follow.
type collection struct {
	name string
	// within is the pattern of the resource that it lies within, if any, and ends
	// with a slash.
	within string
	// kind is the singular in "compute#instance".
	kind   string
	levels []string
	// list and aggregated are the types of its list replies. A global
	// collection has no aggregated list.
	list, aggregated proto.Message
	// keys and load are set when it is not simply its table. keys gets a ref with
	// no name, and with no scope for an aggregated list; load returns nil for
	// what does not exist.
	keys func(ref) []string
	load func(ref) proto.Message
	// wrap, if set, makes the reply to a get from the resource.
	wrap func(proto.Message) proto.Message

	insert, remove mutation
	// methods are its other writes, by the end of their pattern: "POST /stop",
	// or "PATCH " for the resource itself.
	methods map[string]mutation
	// query lists further parameters, by the same key.
	query map[string][]string
}

// A mutation checks a write to a resource and says what it would change. For an
// insert, the ref has no name.
type mutation func(*call, ref) (*change, error)

func (c *Cloud) collections() []collection {
	return []collection{
		{
			name: networks, kind: "network", levels: []string{global}, list: &computepb.NetworkList{},
			load: c.showNetwork, insert: c.insertNetwork, remove: c.deleteNetwork,
		},
		{
			name: subnetworks, kind: "subnetwork", levels: []string{regional},
			list: &computepb.SubnetworkList{}, aggregated: &computepb.SubnetworkAggregatedList{},
			insert: c.insertSubnetwork, remove: c.deleteSubnetwork,
			methods: map[string]mutation{"POST /setPrivateIpGoogleAccess": c.setPrivateGoogleAccess},
		},
		{
			name: routers, kind: "router", levels: []string{regional},
			list: &computepb.RouterList{}, aggregated: &computepb.RouterAggregatedList{},
			insert: c.insertRouter, remove: c.deleteUnused, methods: map[string]mutation{"PATCH ": c.patchRouter},
		},
		{
			name: firewalls, kind: "firewall", levels: []string{global}, list: &computepb.FirewallList{},
			insert: c.insertFirewall, remove: c.deleteUnused, methods: map[string]mutation{"PATCH ": c.patchFirewall, "PUT ": c.updateFirewall},
		},
		c.addressCollection(), c.diskCollection(), c.imageCollection(), c.commitmentCollection(),
		{
			name: instances, kind: "instance", levels: []string{zonal},
			list: &computepb.InstanceList{}, aggregated: &computepb.InstanceAggregatedList{},
			insert: c.insertInstance, remove: c.deleteInstance,
			methods: map[string]mutation{
				"POST /setLabels": c.setLabels, "POST /setMetadata": c.setMetadata, "POST /setTags": c.setTags,
				"POST /setDeletionProtection": c.setDeletionProtection,
				"POST /addAccessConfig":       c.addAccessConfig, "POST /deleteAccessConfig": c.deleteAccessConfig,
				"POST /attachDisk": c.attachDiskLater, "POST /detachDisk": c.detachDisk,
				"POST /start": c.startInstance, "POST /stop": c.stopInstance, "POST /reset": c.resetInstance,
				"POST /performMaintenance": c.performMaintenance, "POST /reportHostAsFaulty": c.reportHostAsFaulty,
			},
			query: map[string][]string{
				"POST /attachDisk": {"forceAttach"}, "POST /detachDisk": {"deviceName"},
				"DELETE ": {"noGracefulShutdown"}, "POST /stop": {"discardLocalSsd", "noGracefulShutdown"},
				"POST /setDeletionProtection": {"deletionProtection"},
				"POST /addAccessConfig":       {"networkInterface"}, "POST /deleteAccessConfig": {"networkInterface", "accessConfig"},
			},
		},
		profileCollection(), c.policyCollection(), c.reservationCollection(), c.blockCollection(), c.subBlockCollection(),
		c.templateCollection(), c.groupCollection(), c.resizeCollection(),
		{
			name: machineTypes, kind: "machineType", levels: []string{zonal},
			list: &computepb.MachineTypeList{}, aggregated: &computepb.MachineTypeAggregatedList{},
			keys: c.machineTypeKeys, load: c.showMachineType,
		},
		{name: diskTypes, kind: "diskType", levels: []string{zonal}, list: &computepb.DiskTypeList{}, keys: diskTypeKeys, load: showDiskType},
		{
			name: operations, kind: "operation", levels: []string{global, regional, zonal},
			list: &computepb.OperationList{}, aggregated: &computepb.OperationAggregatedList{},
		},
	}
}

func (c *Cloud) routeCompute() {
	for _, col := range c.collections() {
		c.routeCollection(col)
	}
	for _, level := range []string{global, regional, zonal} {
		c.addRead("POST /{name}/wait", level, operations, nil, c.waitOperation)
	}
	c.addWrite("POST /bulkInsert", zonal, instances, nil, c.bulkInsert)
	c.addRead("GET /{name}/serialPort", zonal, instances, []string{"port", "start"}, c.readConsole)
	c.addRead("GET /family/{name}", global, images, nil, c.getImageFamily)
	c.addRead("GET /{name}", zonal, "imageFamilyViews", nil, c.getImageFamilyView)
	c.addRead("POST /{name}/listManagedInstances", zonal, groups, listParameters, c.listManagedInstances)
	c.add(route{service: computeService, pattern: "GET " + computeBase + "/getXpnHost", handle: c.getXpnHost})
	c.routeLocations()
}

var listParameters = []string{"filter", "maxResults", "orderBy", "pageToken", "returnPartialSuccess"}

func (c *Cloud) routeCollection(col collection) {
	if col.keys == nil {
		col.keys = c.storedKeys
	}
	if col.load == nil {
		col.load = func(r ref) proto.Message { return peek[proto.Message](c, r) }
	}
	if col.wrap == nil {
		col.wrap = func(m proto.Message) proto.Message { return m }
	}
	path := col.within + col.name
	for _, level := range col.levels {
		c.addRead("GET /{name}", level, path, col.query["GET "], func(_ *call, r ref) (any, error) {
			if m := col.load(r); m != nil {
				return col.wrap(m), nil
			}
			return nil, notFound(r.key())
		})
		c.addRead("GET ", level, path, listParameters, func(q *call, r ref) (any, error) {
			if outer := r.outermost(); outer != r && c.stored(outer) == nil {
				return nil, notFound(outer.key())
			}
			return col.serveList(q, r)
		})
		if col.insert != nil {
			c.addWrite("POST ", level, path, col.query["POST "], col.insert)
		}
		if col.remove != nil {
			c.addWrite("DELETE /{name}", level, path, col.query["DELETE "], col.remove)
		}
		for method, mutate := range col.methods {
			c.addWrite(strings.Replace(method, " ", " /{name}", 1), level, path, col.query[method], mutate)
		}
	}
	if col.aggregated != nil {
		c.addRead("GET ", aggregated, col.name, append(slices.Clone(listParameters), "includeAllScopes"), col.serveAggregated)
	}
}

func (c *Cloud) storedKeys(r ref) []string {
	if r.scope == "" {
		return c.compute[r.collection].keys(r.scopeKey())
	}
	return c.compute[r.collection].keys(r.key())
}

// aggregated takes the place of a level in the path of an aggregated list.
const aggregated = "aggregated"

// computeRoute makes a route whose pattern is the collection's, followed by
// what method has after its HTTP method.
func computeRoute(method, level, collection string, query []string, handle func(*call, ref) (any, error)) route {
	method, suffix, _ := strings.Cut(method, " ")
	scope := level
	if level == regional || level == zonal {
		scope += "/{location}"
	}
	return route{
		service: computeService, query: query,
		pattern: method + " " + computeBase + "/" + scope + "/" + collection + suffix,
		handle: func(q *call) (any, error) {
			r, err := q.scope(level)
			if err != nil {
				return nil, err
			}
			segments := strings.Split(collection, "/")
			for ; len(segments) > 1; segments = segments[2:] {
				name := q.PathValue(strings.Trim(segments[1], "{}"))
				if err := checkName(segments[0], name); err != nil && segments[0] != blocks {
					return nil, err
				}
				r = r.sibling(segments[0], name).child("", "")
			}
			return handle(q, r.sibling(segments[0], q.PathValue("name")))
		},
	}
}

// scope reads the project and location in a Compute path.
func (q *call) scope(level string) (ref, error) {
	r, location := ref{project: q.PathValue("project")}, q.PathValue("location")
	var err error
	switch level {
	case global:
		r.scope = global
	case regional:
		r.scope, err = level+"/"+location, checkRegion(location)
	case zonal:
		r.scope, err = level+"/"+location, checkZone(location)
	}
	return r, cmp.Or(checkProject(r.project), err)
}

func (c *Cloud) addRead(method, level, collection string, query []string, handle func(*call, ref) (any, error)) {
	c.add(computeRoute(method, level, collection, query, handle))
}

func (c *Cloud) addWrite(method, level, collection string, query []string, mutate mutation) {
	rt := computeRoute(method, level, collection, append(slices.Clone(query), "requestId"), func(q *call, r ref) (any, error) {
		return c.operate(q, r, mutate)
	})
	rt.operation = true
	c.add(rt)
}

func (c *Cloud) deleteUnused(_ *call, r ref) (*change, error) {
	if _, err := ready[proto.Message](c, r); err != nil {
		return nil, err
	}
	if users := c.ledger.usersOf(r.key()); len(users) > 0 {
		return nil, inUse(r.key(), users[0])
	}
	return &change{target: r, verb: "delete"}, nil
}

// setLabels serves every collection, since their requests have the same fields.
func (c *Cloud) setLabels(q *call, r ref) (*change, error) {
	req := &computepb.ZoneSetLabelsRequest{}
	if err := decodeMessage(q.body, req); err != nil {
		return nil, err
	}
	m, err := ready[interface {
		proto.Message
		GetLabelFingerprint() string
	}](c, r)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkLabels(req.Labels), checkFingerprint("label", req.GetLabelFingerprint(), m.GetLabelFingerprint())); err != nil {
		return nil, err
	}
	return alteration(c, r, "setLabels", func(m proto.Message, _ *resource) {
		switch m := m.(type) {
		case *computepb.Instance:
			m.Labels, m.LabelFingerprint, m.Fingerprint = req.Labels, fingerprint(req.Labels), freshFingerprint()
		case *computepb.Disk:
			m.Labels, m.LabelFingerprint = req.Labels, fingerprint(req.Labels)
		case *computepb.Address:
			m.Labels, m.LabelFingerprint = req.Labels, fingerprint(req.Labels)
		}
	}), nil
}

func zoneDown(zone string) *apiError {
	return refuse(http.StatusServiceUnavailable, "backendError", "The zone '%s' is currently unavailable.", zone)
}
