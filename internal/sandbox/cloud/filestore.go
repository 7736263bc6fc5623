package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	file "google.golang.org/api/file/v1"
)

// everywhere stands for all locations, or any project, in a resource's name.
const everywhere = "-"

// A filestore is a Filestore instance, keyed by its full name.
type filestore struct {
	// ID names the directory behind its share.
	ID       string
	Instance *file.Instance
	Claims   claims
}

func (c *Cloud) routeFilestore() {
	const base = " /v1/projects/{project}/locations/{location}/"
	add := func(method, path string, handle func(*call) (any, error), query ...string) {
		c.add(route{service: fileService, pattern: method + base + path, query: query, operation: method != http.MethodGet, handle: handle})
	}
	add(http.MethodPost, "instances", c.createFilestore, "instanceId")
	add(http.MethodGet, "instances", c.listFilestores, "filter", "pageSize", "pageToken")
	add(http.MethodGet, "instances/{name}", c.getFilestore)
	add(http.MethodPatch, "instances/{name}", c.patchFilestore, "updateMask")
	add(http.MethodDelete, "instances/{name}", c.deleteFilestore, "force")
	add(http.MethodGet, "operations", c.listFileOperations, "filter", "pageSize", "pageToken", "returnPartialSuccess")
	add(http.MethodGet, "operations/{name}", c.getFileOperation)
}

// fileName returns the full name of something in the call's location.
func (q *call) fileName(collection, name string) string {
	return ref{q.PathValue("project"), "locations/" + q.PathValue("location"), collection, name}.key()
}

func fileHolds(name string, inst *file.Instance) map[string]int64 {
	r, size := refOf(name), inst.FileShares[0].CapacityGb
	return holding(r.project, r.region(), tiers[inst.Tier].bandFor(size).quota, size)
}

func (c *Cloud) checkFileQuota(holds, already map[string]int64) error {
	if e := c.checkHolds(holds, already); e != nil {
		return refuse(http.StatusTooManyRequests, "quotaExceeded", "Quota limit '%s' has been exceeded. Limit: %d in region %s.", e.Quota.ID, e.Quota.Limit, e.Quota.Dimensions["region"])
	}
	return nil
}

func (c *Cloud) createFilestore(q *call) (any, error) {
	inst, project, id := &file.Instance{}, q.PathValue("project"), q.query.Get("instanceId")
	if err := cmp.Or(checkProject(project), checkName("instanceId", id), decodeJSON(q.body, inst)); err != nil {
		return nil, err
	}
	if err := checkFilestore(inst, q.PathValue("location")); err != nil {
		return nil, err
	}
	name := q.fileName(instances, id)
	if c.filestores.get(name) != nil {
		return nil, refuse(http.StatusConflict, "alreadyExists", "Resource '%s' already exists", name)
	}
	uses, err := c.connectFilestore(project, inst)
	holds := fileHolds(name, inst)
	if err := cmp.Or(err, c.checkFileQuota(holds, nil)); err != nil {
		return nil, err
	}
	b := tiers[inst.Tier].bandFor(inst.FileShares[0].CapacityGb)
	inst.Name, inst.State, inst.CreateTime, inst.Protocol = name, "CREATING", utcTime(c.opts.Now()), cmp.Or(inst.Protocol, "NFS_V3")
	inst.MinCapacityGb, inst.MaxCapacityGb, inst.CapacityStepSizeGb = b.least, b.most, b.step
	return c.operateOnFilestore(q, "create", filestore{
		ID: strconv.FormatUint(newID(), 10), Instance: inst, Claims: claims{Holds: holds, Uses: uses},
	}), nil
}

func (c *Cloud) findFilestore(q *call) (*filestore, error) {
	name := q.fileName(instances, q.PathValue("name"))
	if f := c.filestores.get(name); f != nil {
		return f, nil
	}
	return nil, notFound(name)
}

func (c *Cloud) getFilestore(q *call) (any, error) {
	f, err := c.findFilestore(q)
	if err != nil {
		return nil, err
	}
	return f.show(), nil
}

// show leaves out the address of an instance that is not ready yet.
func (f *filestore) show() *file.Instance {
	inst := *f.Instance
	if inst.State == "CREATING" {
		network := *inst.Networks[0]
		network.IpAddresses = nil
		inst.Networks = []*file.NetworkConfig{&network}
	}
	return &inst
}

// idleFilestore returns a copy of the call's instance, which must have no
// unfinished operation.
func (c *Cloud) idleFilestore(q *call) (filestore, error) {
	f, err := c.findFilestore(q)
	if err != nil {
		return filestore{}, err
	}
	if c.busy[f.Instance.Name] != "" {
		return filestore{}, anotherInProgress(f.Instance.Name)
	}
	return filestore{ID: f.ID, Instance: new(*f.Instance), Claims: f.Claims}, nil
}

// filePage returns a page of the call's location, or of all that can be reached.
func filePage[T any](q *call, keys func(prefix string) []string, collection string, load func(key string) T) (items []T, next string, err error) {
	location := q.PathValue("location")
	prefix := q.fileName(collection, "")
	if location == everywhere {
		prefix = "projects/" + q.PathValue("project") + "/"
	} else if checkRegion(regionOf(location)) != nil {
		return nil, "", invalidField("location", location, "Unknown location.")
	}
	matches, err := parseFilter(q.query.Get("filter"), func(m mask) error { return m.checkType(reflect.TypeFor[T]()) })
	if err != nil {
		return nil, "", err
	}
	return page(q, "pageSize", 1000, keys(prefix), func(key string) (T, bool) {
		item := load(key)
		tree, _ := toTree(item)
		return item, !slices.Contains(q.harm.unreachable, refOf(key).location()) && matches(func(path []string) []string { return treeValues(tree, path) })
	})
}

func (c *Cloud) listFilestores(q *call) (any, error) {
	items, next, err := filePage(q, c.filestores.keys, instances, func(key string) *file.Instance { return c.filestores.get(key).show() })
	return &file.ListInstancesResponse{Instances: items, NextPageToken: next, Unreachable: q.harm.unreachable}, err
}

func (c *Cloud) patchFilestore(q *call) (any, error) {
	req := &file.Instance{}
	f, err := c.idleFilestore(q)
	if err := cmp.Or(decodeJSON(q.body, req), err); err != nil {
		return nil, err
	}
	inst := f.Instance
	for path := range strings.SplitSeq(q.query.Get("updateMask"), ",") {
		switch path {
		case "description":
			inst.Description = req.Description
		case "labels":
			inst.Labels = req.Labels
		case "performance_config", "performanceConfig":
			inst.PerformanceConfig = req.PerformanceConfig
		case "deletion_protection_enabled", "deletionProtectionEnabled":
			inst.DeletionProtectionEnabled = req.DeletionProtectionEnabled
		case "deletion_protection_reason", "deletionProtectionReason":
			inst.DeletionProtectionReason = req.DeletionProtectionReason
		case "file_shares", "fileShares":
			if err := checkResize(inst, req.FileShares); err != nil {
				return nil, err
			}
			inst.FileShares = req.FileShares
		default:
			return nil, invalidField("updateMask", path, "It must name fields that can be updated.")
		}
	}
	holds := fileHolds(inst.Name, inst)
	if err := cmp.Or(checkLabels(inst.Labels), checkDescription(inst.Description), c.checkFileQuota(holds, f.Claims.Holds)); err != nil {
		return nil, err
	}
	f.Claims.Holds = holds
	return c.operateOnFilestore(q, "update", f), nil
}

func checkResize(inst *file.Instance, shares []*file.FileShareConfig) error {
	old, t := inst.FileShares[0], tiers[inst.Tier]
	if len(shares) != 1 || shares[0] == nil || shares[0].Name != old.Name {
		return invalid("The instance must keep its one file share, %s.", old.Name)
	}
	if t.basic && shares[0].CapacityGb < old.CapacityGb {
		return invalid("An instance of tier %s cannot shrink.", inst.Tier)
	}
	return t.bandFor(old.CapacityGb).check(shares[0].CapacityGb)
}

func (c *Cloud) deleteFilestore(q *call) (any, error) {
	f, err := c.idleFilestore(q)
	if err != nil {
		return nil, err
	}
	if inst := f.Instance; inst.DeletionProtectionEnabled {
		return nil, invalid("The instance '%s' is protected from deletion. %s", inst.Name, inst.DeletionProtectionReason).withRPC("FAILED_PRECONDITION")
	}
	f.Instance.State = "DELETING"
	return c.operateOnFilestore(q, "delete", f), nil
}

func (c *Cloud) filestoresIn(network ref) (found []*filestore) {
	for _, key := range c.ledger.usersOf(network.key()) {
		if f := c.filestores.get(key); f != nil {
			found = append(found, f)
		}
	}
	return found
}

// share is machine.Spec.Share for the machines of a network.
func (c *Cloud) share(network ref, addr netip.Addr, export string) (dir string, err error) {
	err = c.locked(func() error {
		for _, f := range c.filestoresIn(network) {
			inst := f.Instance
			if inst.State != "READY" || inst.Networks[0].IpAddresses[0] != addr.String() {
				continue
			}
			if name := inst.FileShares[0].Name; strings.Trim(export, "/") != name {
				return fmt.Errorf("%s exports /%s, not %s", addr, name, export)
			}
			dir = c.path(sharesDir, f.ID)
			return os.MkdirAll(dir, 0o755)
		}
		return fmt.Errorf("no Filestore instance is ready at %s in network %s", addr, network.name)
	})
	return dir, err
}
