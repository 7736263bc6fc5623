package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/lustre/apiv1/lustrepb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	// lustreService is also the first segment of its paths. At Google they are
	// Filestore's very paths, on another host.
	lustreService = "lustre"
	// lustrePrefix keeps its keys apart from Filestore's, for the same reason.
	lustrePrefix = lustreService + "/"
	lustreDir    = "lustre"
	lustreBits   = 24
)

// lustreSteps gives each throughput's least size and step, in GiB, from
// https://docs.cloud.google.com/managed-lustre/docs/performance-tiers.
var lustreSteps = map[int64]int64{1000: 9000, 500: 18000, 250: 36000, 125: 72000}

var filesystemPattern = regexp.MustCompile(`^[A-Za-z0-9]{1,8}$`)

const lustreUpdating = lustrepb.Instance_UPDATING //nolint:staticcheck // Google names no state in its place.

func (c *Cloud) routeLustre() {
	const base = " /" + lustreService + "/v1/projects/{project}/locations/{location}/"
	add := func(method, path string, handle func(*call) (any, error), query ...string) {
		rt := route{service: lustreService, pattern: method + base + path, query: query, handle: handle}
		if method != http.MethodGet {
			rt.operation, rt.query, rt.handle = true, slices.Concat(query, []string{"requestId"}), c.onceByRequestID(handle)
		}
		c.add(rt)
	}
	add(http.MethodPost, "instances", c.createLustre, "instanceId")
	add(http.MethodGet, "instances", c.listLustres, "pageSize", "pageToken")
	add(http.MethodGet, "instances/{name}", func(q *call) (any, error) {
		inst, _, err := c.findLustre(q)
		return showLustre(inst), err
	})
	add(http.MethodPatch, "instances/{name}", c.patchLustre, "updateMask")
	add(http.MethodDelete, "instances/{name}", c.deleteLustre, "force")
	add(http.MethodGet, "operations/{name}", func(q *call) (any, error) {
		return c.findFileOperation(lustrePrefix + q.fileName(operations, q.PathValue("name")))
	})
}

// onceByRequestID answers a repeated write with the operation of the first.
func (c *Cloud) onceByRequestID(handle func(*call) (any, error)) func(*call) (any, error) {
	return func(q *call) (any, error) {
		id := q.query.Get("requestId")
		if id == "" {
			return handle(q)
		}
		if parsed, err := uuid.Parse(id); err != nil || parsed == uuid.Nil {
			return nil, invalidField("requestId", id, "Must be a UUID, and not the zero one.")
		}
		for _, key := range c.fileOperations.keys(lustrePrefix + "projects/" + q.PathValue("project") + "/") {
			if c.fileOperations.get(key).RequestID == id {
				return c.showFileOperation(key), nil
			}
		}
		return handle(q)
	}
}

func decodeLustre(body []byte) (*lustrepb.Instance, error) {
	inst := &lustrepb.Instance{}
	if err := protojson.Unmarshal(body, inst); err != nil {
		return nil, badPayload(err)
	}
	return inst, nil
}

func checkLustre(inst *lustrepb.Instance) error {
	step := lustreSteps[inst.PerUnitStorageThroughput]
	switch {
	case !filesystemPattern.MatchString(inst.Filesystem):
		return invalidField("filesystem", inst.Filesystem, "It has one to eight letters and digits.")
	case step == 0:
		return invalidField("perUnitStorageThroughput", inst.PerUnitStorageThroughput, "Must be 125, 250, 500 or 1000.")
	case inst.CapacityGib < step || inst.CapacityGib%step != 0:
		return invalidField("capacityGib", inst.CapacityGib, "At that throughput it must be a multiple of %d.", step)
	}
	return cmp.Or(checkLabels(inst.Labels), checkDescription(inst.Description),
		refuseFields(inst, "kmsKey", "placementPolicy", "accessRulesOptions", "maintenancePolicy", "dynamicTierOptions", "targetVersion"))
}

func (c *Cloud) createLustre(q *call) (any, error) {
	id := q.query.Get("instanceId")
	inst, err := decodeLustre(q.body)
	if err := cmp.Or(checkProject(q.PathValue("project")), checkZone(q.PathValue("location")), checkName("instanceId", id), err); err != nil {
		return nil, err
	}
	if err := checkLustre(inst); err != nil {
		return nil, err
	}
	inst.Name = q.fileName(instances, id)
	if c.lustres.get(lustrePrefix+inst.Name) != nil {
		return nil, alreadyExists(inst.Name)
	}
	network, _, err := follow[*computepb.Network](c, ref{}, "network", inst.Network, networks)
	if err != nil || network.key() != inst.Network {
		return nil, invalidField("network", inst.Network, "It must be an existing network, as projects/PROJECT/global/networks/NAME.")
	}
	prefix, uses, err := c.allocate(network, lustreBits)
	if err != nil {
		return nil, err
	}
	inst.Uid, inst.State, inst.CreateTime = uuid.NewString(), lustrepb.Instance_CREATING, timestamppb.New(c.opts.Now())
	inst.MountPoint = fmt.Sprintf("%s@tcp:/%s", prefix.Addr().Next().Next(), inst.Filesystem)
	return c.operateOnLustre(q, "create", inst, claims{Uses: uses}), nil
}

func (c *Cloud) operateOnLustre(q *call, verb string, inst *lustrepb.Instance, cl claims) any {
	target := lustrePrefix + inst.Name
	return c.startFileOperation(q, lustrePrefix+q.fileName(operations, operationName(c.opts.Now())), verb, target, func() {
		c.lustres.put(target, &resource{msg: inst, Claims: cl})
	})
}

// finishLustre returns the operation's response.
func (c *Cloud) finishLustre(op *fileOperation) []byte {
	res := c.lustres.get(op.Target)
	inst := shallowCopy(res.msg.(*lustrepb.Instance))
	if op.Verb == "delete" {
		c.lustres.put(op.Target, nil)
		c.trash = append(c.trash, c.path(lustreDir, inst.Uid))
		return nil
	}
	inst.State, inst.UpdateTime = lustrepb.Instance_ACTIVE, timestamppb.New(c.opts.Now())
	c.lustres.put(op.Target, &resource{msg: inst, Claims: res.Claims})
	return packedMessage(inst)
}

// showLustre leaves out the address of an instance that is not ready yet.
func showLustre(inst *lustrepb.Instance) proto.Message {
	if inst.GetState() == lustrepb.Instance_CREATING {
		inst = shallowCopy(inst)
		inst.MountPoint = ""
	}
	return inst
}

// findLustre returns a copy of the call's instance. For a write it must have no
// unfinished operation.
func (c *Cloud) findLustre(q *call) (*lustrepb.Instance, claims, error) {
	name := q.fileName(instances, q.PathValue("name"))
	res := c.lustres.get(lustrePrefix + name)
	if res == nil {
		return nil, claims{}, notFound(name)
	}
	if q.writes() && c.busy[lustrePrefix+name] != "" {
		return nil, claims{}, anotherInProgress(name)
	}
	return shallowCopy(res.msg.(*lustrepb.Instance)), res.Claims, nil
}

func (c *Cloud) listLustres(q *call) (any, error) {
	prefix := q.fileName(instances, "")
	if location := q.PathValue("location"); location == everywhere {
		prefix = "projects/" + q.PathValue("project") + "/"
	} else if err := checkZone(location); err != nil {
		return nil, err
	}
	items, next, err := page(q, "pageSize", 1000, c.lustres.keys(lustrePrefix+prefix), func(key string) (*lustrepb.Instance, bool) {
		inst := showLustre(c.lustres.get(key).msg.(*lustrepb.Instance)).(*lustrepb.Instance)
		return inst, !slices.Contains(q.harm.unreachable, refOf(inst.Name).location())
	})
	return &lustrepb.ListInstancesResponse{Instances: items, NextPageToken: next, Unreachable: q.harm.unreachable}, err
}

func (c *Cloud) patchLustre(q *call) (any, error) {
	req, decodeErr := decodeLustre(q.body)
	inst, cl, err := c.findLustre(q)
	if err := cmp.Or(decodeErr, err); err != nil {
		return nil, err
	}
	for path := range strings.SplitSeq(q.query.Get("updateMask"), ",") {
		switch path {
		case "description":
			inst.Description = req.Description
		case "labels":
			inst.Labels = req.Labels
		case "capacity_gib", "capacityGib":
			if req.CapacityGib < inst.CapacityGib {
				return nil, invalidField("capacityGib", req.CapacityGib, "An instance cannot shrink.")
			}
			inst.CapacityGib, inst.State = req.CapacityGib, lustreUpdating
		default:
			return nil, invalidField("updateMask", path, "It must name fields that can be updated.")
		}
	}
	if err := checkLustre(inst); err != nil {
		return nil, err
	}
	return c.operateOnLustre(q, "update", inst, cl), nil
}

func (c *Cloud) deleteLustre(q *call) (any, error) {
	inst, cl, err := c.findLustre(q)
	if err != nil {
		return nil, err
	}
	inst.State = lustrepb.Instance_DELETING
	return c.operateOnLustre(q, "delete", inst, cl), nil
}
