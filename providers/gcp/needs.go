package gcp

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

// A need is an API that some clusters use, and a role with the permissions of it
// that muster calls for.
type need struct {
	api, role string
	// permissions is a list of RESOURCE:VERB,VERB words.
	permissions string
	// when is nil for what every cluster needs.
	when func(site) bool
}

var needs = []need{
	{"compute", "compute.instanceAdmin.v1", "compute.instances:create,delete,get,list,reset,start,setLabels,setMetadata,setServiceAccount,setTags,attachDisk,detachDisk " +
		"compute.disks:create,delete,get,list,resize,setLabels,use compute.images:get,useReadOnly compute.instanceTemplates:list " +
		"compute.machineTypes:get compute.regions:get compute.projects:get compute.reservations:get,list " +
		"compute.globalOperations:get,list compute.regionOperations:get compute.zoneOperations:get,list", nil},
	{"compute", "compute.networkAdmin", "compute.networks:create,delete,list,updatePolicy compute.subnetworks:create,delete,list,use " +
		"compute.routers:create,delete,list compute.addresses:createInternal,deleteInternal,list,useInternal", nil},
	{"compute", "compute.securityAdmin", "compute.firewalls:create,delete,list,update", nil},
	{"storage", "storage.admin", "storage.buckets:create,delete,list,getIamPolicy,setIamPolicy", nil},
	{"iam", "iam.serviceAccountAdmin", "iam.serviceAccounts:create,delete,list", nil},
	{"iam", "iam.serviceAccountUser", "iam.serviceAccounts:actAs", nil},
	{"cloudquotas", "cloudquotas.viewer", "cloudquotas.quotas:get", nil},
	{"iap", "", "", nil},
	{"compute", "compute.instanceAdmin.v1", "compute.images:create,delete,list,setLabels compute.instances:getSerialPortOutput,stop compute.disks:useReadOnly",
		func(c site) bool { return len(c.Builds) > 0 }},
	{"compute", "compute.instanceAdmin.v1", "compute.instanceTemplates:create,delete,useReadOnly compute.instanceGroupManagers:create,delete,get,list,update",
		site.usesFlexStart},
	{"compute", "compute.instanceAdmin.v1", "compute.resourcePolicies:create,delete,list,use", site.hasDomains},
	{"compute", "compute.instanceAdmin.v1", "compute.reservationBlocks:list", namesBlock},
	{"compute", "compute.viewer", "compute.commitments:list", site.commits},
	{"file", "file.editor", "file.instances:create,get,list,update file.operations:get", anyVolume(schema.VolumeFilestore)},
	{"lustre", "lustre.admin", "lustre.instances:create,get,list,update lustre.operations:get", anyVolume(schema.VolumeLustre)},
	{"servicenetworking", "compute.networkAdmin", "servicenetworking.services:addPeering,get", anyVolume(schema.VolumeLustre)},
	{"oslogin", "", "", func(c site) bool { return c.GCP.OSLogin }},
	{"secretmanager", "", "", func(c site) bool {
		for _, build := range c.Builds {
			if len(build.Secrets) > 0 {
				return true
			}
		}
		return false
	}},
}

func namesBlock(s site) bool {
	return s.hasPool(func(p schema.Pool, _ schema.MachineType) bool { return p.Capacity.Block != "" })
}

func anyVolume(kind string) func(site) bool {
	return func(s site) bool {
		return s.hasVolume(func(v schema.Volume) bool { return v.Kind == kind && inCloud(v) })
	}
}

// needsOf returns the APIs that the clusters use, and the role behind each permission.
func needsOf(clusters []schema.Cluster) (apis []string, roles map[string]string) {
	roles = map[string]string{}
	for _, n := range needs {
		if n.when != nil && !slices.ContainsFunc(clusters, func(c schema.Cluster) bool { return n.when(site{c}) }) {
			continue
		}
		apis = append(apis, n.api+".googleapis.com")
		for word := range strings.FieldsSeq(n.permissions) {
			resource, verbs, _ := strings.Cut(word, ":")
			for verb := range strings.SplitSeq(verbs, ",") {
				roles[resource+"."+verb] = "roles/" + n.role
			}
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis), roles
}
