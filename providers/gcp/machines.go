package gcp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// imageWord is where a machine's description keeps the image as the config
// named it. Its disk knows only the image that a family stood for.
const imageWord = "image"

// osLoginField is a word of the description too, which spares listing the metadata.
const (
	osLoginField = "osLogin"
	accountField = "nodeServiceAccount"
)

// expandMachines returns the head, the login node, and for each pool a template and
// the instances that it adopts.
func (e expansion) expandMachines() []plan.Resource {
	service := func(role wire.Role, name, machineType, image string, disk schema.Disk) plan.Resource {
		r := e.machine(role, "", schema.Pool{
			MachineType: machineType, Image: image, BootDisk: disk, Capacity: schema.Capacity{Model: schema.ModelOnDemand},
		}, name)
		r.Path, r.Needs = string(role), append(r.Needs, e.address(name))
		return r
	}
	head := service(wire.RoleHead, e.HeadName(), e.Head.MachineType, e.Head.Image, e.Head.BootDisk)
	head.Needs = append(head.Needs, e.stateDisk(), e.access())
	resources := []plan.Resource{head}
	if e.LoginName() != "" {
		login := service(wire.RoleLogin, e.LoginName(), e.Login.MachineType, e.Login.Image, e.Login.BootDisk)
		if e.Login.ExternalIP != nil {
			e.expose(&login)
		}
		resources = append(resources, login)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Pools)) {
		template := e.machine(wire.RoleWorker, name, e.Pools[name], "")
		template.Path = "pools." + name
		t, model := e.MachineTypes[e.Pools[name].MachineType], e.Pools[name].Capacity.Model
		template.Batched, template.Together = true, model == schema.ModelFlexStart
		// Google takes reports of the hosts that have a fabric: A3 High with eight GPUs, and newer.
		template.Reportable = t.Fabric != nil && model != schema.ModelSpot
		if template.Domain = t.DomainSize; t.DomainSize > 0 {
			template.Fields[placementField] = gpuTopology(t)
		}
		template.Busy = e.survey.running[tag(*e.bulkID(name))]
		resources = append(append(resources, template), e.expandAdoptions(template)...)
	}
	return resources
}

func (e expansion) machine(role wire.Role, pool string, shape schema.Pool, name string) plan.Resource {
	if shape.Capacity.Project == e.GCP.Project {
		shape.Capacity.Project = ""
	}
	if e.Kubernetes != nil {
		shape.Labels = nil // They are the nodes', in a spelling that Google does not take.
	}
	if shape.Subnet == e.subnet().Name {
		shape.Subnet = ""
	}
	recipe := machineRecipe{
		site: e.site, role: role, pool: pool, shape: shape, survey: e.survey, dualStack: e.findSubnet(e.poolSubnet(shape)).GetStackType() == dualStackType,
		headAddress: e.find(e.address(e.HeadName())).Address, address: e.find(e.address(name)).Address,
	}
	recipe.reservation, recipe.unusable = e.claim(shape)
	r := plan.Resource{
		Ref: e.zonal(plan.Machine, name), Pool: pool, Fields: machineFields(shape, e.GCP.OSLogin, e.nodeAccount(role)),
		Needs:   append(e.networkNeeds(), e.address(e.HeadName())),
		InPlace: map[string]plan.Disruption{"labels": plan.None, externalField: plan.None, tagsField: plan.None},
		Scarce:  e.MachineTypes[shape.MachineType].GPUs > 0 && shape.Capacity.Model != schema.ModelReservation,
	}
	if shape.Subnet != "" {
		r.Needs = append(r.Needs, e.poolSubnet(shape))
	}
	if pool != "" && e.State != schema.StateTerminated {
		for _, rail := range e.rails(shape.MachineType) {
			r.Needs = append(r.Needs, rail.needs()...)
		}
	}
	// A new cluster pays for no machine until its volumes exist, which can take
	// an hour, nor until its head can start. Later, a new volume holds back nothing.
	if !slices.ContainsFunc(e.actual, func(r plan.Resource) bool { return r.Kind == plan.Machine }) {
		r.Needs = append(r.Needs, e.stateDisk(), e.access())
		for _, key := range slices.Sorted(maps.Keys(e.Volumes)) {
			r.Needs = append(r.Needs, e.volume(key))
		}
	}
	r.Needs = append(r.Needs, e.imageNeeds(shape)...)
	recipe.disks = e.attachVolumes(&r)
	if reason := e.unusableImage(e.nextImage(r), shape); reason != "" {
		e.absent(&r, "%s", reason)
	} else if recipe.unusable != nil {
		e.absent(&r, "%s", recipe.unusable)
	} else if account := e.nodeAccount(role); e.lacksAccount(account) {
		e.absent(&r, "%s", noAccount(account))
	}
	r.Native = recipe
	return r
}

// hasPool reports whether one of the cluster's pools passes a test.
func (s site) hasPool(test func(schema.Pool, schema.MachineType) bool) bool {
	for _, pool := range s.Pools {
		if test(pool, s.MachineTypes[pool.MachineType]) {
			return true
		}
	}
	return false
}

func machineFields(shape schema.Pool, osLogin bool, account string) map[string]string {
	fields := map[string]string{
		"machineType":      shape.MachineType,
		"image":            shape.Image,
		"bootDisk.type":    shape.BootDisk.Type,
		"bootDisk.sizeGiB": itoa(shape.BootDisk.SizeGiB),
		"capacity.model":   shape.Capacity.Model,
	}
	for name, value := range map[string]string{
		"bootDisk.replicaZones": strings.Join(slices.Sorted(slices.Values(shape.BootDisk.ReplicaZones)), ", "),
		"capacity.reservation":  shape.Capacity.Reservation,
		"capacity.project":      shape.Capacity.Project,
		"capacity.block":        shape.Capacity.Block,
		"capacity.subBlock":     shape.Capacity.SubBlock,
		osLoginField:            flag(osLogin),
		accountField:            account,
		subnetField:             shape.Subnet,
		"minCpuPlatform":        strings.TrimPrefix(shape.MinCPUPlatform, "Automatic"),
		"soleTenant":            flag(shape.SoleTenant),
		"confidential":          flag(shape.Confidential),
	} {
		if value != "" {
			fields[name] = value
		}
	}
	addLabelFields(fields, shape.Labels)
	return fields
}

func (s *survey) listMachines(ctx context.Context) error {
	const fields = "name,id,zone,status,description,machineType,labels,labelFingerprint,tags,minCpuPlatform," +
		"networkInterfaces(networkIP,network,subnetwork,accessConfigs),disks(boot,source,deviceName,mode),scheduling(provisioningModel,nodeAffinities,terminationTime)," +
		"reservationAffinity,confidentialInstanceConfig,creationTimestamp,guestAccelerators(acceleratorCount),serviceAccounts(email),resourcePolicies," +
		"resourceStatus(physicalHostTopology,upcomingMaintenance,scheduling,reservationConsumptionInfo)"
	it := s.instances.AggregatedList(maskedAggregate(ctx, "instances", fields), &computepb.AggregatedListInstancesRequest{Project: s.project})
	fetch := func(size int, token string) (scopes []compute.InstancesScopedListPair, next string, err error) {
		page := func() { scopes, next, err = it.InternalFetch(size, token) }
		if token == "" {
			s.afterQueues(ctx, page)
		} else {
			page()
		}
		return scopes, next, err
	}
	adopted := s.adoptedNames()
	return pages(s, fetch, &it.Response, func(scope compute.InstancesScopedListPair) {
		for _, instance := range scope.Value.GetInstances() {
			ref := s.ref(plan.Machine, instance.GetZone(), instance.GetName())
			s.countMachine(instance)
			candidate := adopted[instance.GetName()]
			if candidate {
				s.candidates = append(s.candidates, instance)
			}
			switch {
			case s.owns(instance.GetLabels()) && instance.GetLabels()[labelBuilds] != "":
				s.builders = append(s.builders, instance)
			case s.owns(instance.GetLabels()):
				s.machines = append(s.machines, instance)
			case !candidate:
				s.add(nil, plan.Resource{Ref: ref})
			}
			for i, nic := range instance.GetNetworkInterfaces() {
				if s.lodge(nic.GetSubnetwork(), instance.GetLabels(), ref, ""); i > 0 {
					s.lodge(nic.GetNetwork(), instance.GetLabels(), ref, "")
				}
			}
			for _, policy := range instance.GetResourcePolicies() {
				s.lodge(policy, instance.GetLabels(), ref, "")
			}
		}
	})
}

// addMachines joins the machines with their boot disks, once both are listed.
func (s *survey) addMachines() {
	for _, instance := range s.machines {
		var disk bootDisk
		for _, attached := range instance.GetDisks() {
			if attached.GetBoot() {
				disk = s.bootDisks[partial(attached.GetSource())]
			}
		}
		r := plan.Resource{
			Ref: s.ref(plan.Machine, instance.GetZone(), instance.GetName()), Pool: instance.GetLabels()[labelPool],
			ID: strconv.FormatUint(instance.GetId(), 10), Aliases: map[string]string{"image": disk.image},
			Fields: s.actualFields(instance, disk),
		}
		native := observed{collection: "instances", labels: instance.GetLabels(), labelFingerprint: instance.GetLabelFingerprint(), tags: instance.GetTags()}
		if interfaces := instance.GetNetworkInterfaces(); len(interfaces) > 0 {
			r.Address = interfaces[0].GetNetworkIP()
			for _, access := range interfaces[0].GetAccessConfigs() {
				r.External, native.accessConfig = access.GetNatIP(), access.GetName()
				r.Fields[externalField] = cmp.Or(s.externalNames[r.External], r.External, "ephemeral")
			}
		}
		if r.Native = native; mistagged(instance) {
			r.Fields[tagsField] = "altered"
		}
		s.noteVolumes(&r, instance)
		r.Created = timeOf(instance.GetCreationTimestamp())
		r.Scarce = len(instance.GetGuestAccelerators()) > 0 && s.capacity(instance).Model != schema.ModelReservation
		switch status := instance.GetStatus(); {
		case status != "RUNNING" && status != "TERMINATED" && status != "STOPPED":
			r.Busy = "the machine is " + status
		case disk.Type == "" && instance.GetLabels()[labelAdopted] == "":
			r.Busy = "its boot disk is not listed yet"
		case status != "RUNNING":
			r.Stopped = true
		}
		if noteHost(&r, instance); instance.GetLabels()[labelAdopted] != "" {
			describeAdopted(&r, instance)
		}
		s.add(instance.GetLabels(), r)
	}
	s.machines, s.bootDisks = nil, nil
}

func (s *survey) actualFields(instance *computepb.Instance, disk bootDisk) map[string]string {
	confidential, words, labels := instance.GetConfidentialInstanceConfig(), described(instance.GetDescription()), instance.GetLabels()
	account := ""
	if accounts := instance.GetServiceAccounts(); len(accounts) > 0 && instance.GetName() != (schema.Cluster{Name: labels[labelCluster]}).HeadName() {
		account = accounts[0].GetEmail()
	}
	fields := machineFields(schema.Pool{
		MachineType: last(instance.GetMachineType()), BootDisk: disk.Disk, Labels: labels, Subnet: words[subnetField],
		Image:          cmp.Or(words[imageWord], disk.image),
		MinCPUPlatform: instance.GetMinCpuPlatform(),
		SoleTenant:     len(instance.GetScheduling().GetNodeAffinities()) > 0,
		Confidential:   confidential.GetEnableConfidentialCompute() || confidential.GetConfidentialInstanceType() != "",
		Capacity:       s.capacity(instance),
	}, words[osLoginField] != "", account)
	if placement := s.placementOf(instance); placement != "" {
		fields[placementField] = placement
	}
	return fields
}

func (s *survey) capacity(instance *computepb.Instance) schema.Capacity {
	affinity := instance.GetReservationAffinity()
	switch model := instance.GetScheduling().GetProvisioningModel(); {
	case model == "SPOT":
		return schema.Capacity{Model: schema.ModelSpot}
	case model == "FLEX_START":
		return schema.Capacity{Model: schema.ModelFlexStart}
	case affinity.GetConsumeReservationType() == "SPECIFIC_RESERVATION" && len(affinity.GetValues()) > 0:
		return parseReservationPath(affinity.GetValues()[0], s.project)
	}
	return schema.Capacity{Model: schema.ModelOnDemand}
}
