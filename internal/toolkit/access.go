package toolkit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema/plan"
)

// firstNetwork returns the module of the nodesets' first interface, or nil.
func (im *Import) firstNetwork() *module {
	for _, m := range im.ofKind(kindController, kindNodeset) {
		if networks := im.used(m, "vpc", "pre-existing-vpc"); len(networks) > 0 {
			return networks[0]
		}
	}
	return nil
}

// networkName returns that of a VPC that Toolkit makes, or "" if it is not known.
func (im *Import) networkName(m *module) string {
	if v := im.peek(m, "network_name"); v.set() {
		name, ok := im.expand(v)
		if !ok {
			return ""
		}
		return strings.TrimSpace(name)
	}
	name, _ := im.expand(im.variable("deployment_name"))
	return strings.ReplaceAll(strings.TrimSpace(name), "_", "-") + "-net"
}

// convertNetwork joins a network that was there before Toolkit. One that Toolkit
// made would go when the deployment is destroyed.
func (im *Import) convertNetwork() {
	m := im.firstNetwork()
	if m == nil || m.kind != "pre-existing-vpc" {
		return
	}
	m.mark("region")
	network, subnet, host := im.setting(m, "network_name"), im.setting(m, "subnetwork_name"), im.setting(m, "project_id")
	name := cmp.Or(im.optional(network), "default")
	im.put("gcp.network", name, network.place())
	im.put("gcp.subnet", cmp.Or(im.optional(subnet), name), subnet.place())
	if project := im.optional(host); project != im.optional(im.variable("project_id")) {
		im.put("gcp.hostProject", project, host.place())
	}
}

const (
	noteOSLogin = "Logins go through OS Login, as they did in Toolkit, so files keep their owners. " +
		"To describe users in the config instead, remove gcp.osLogin and give each the UID that OS Login has for them."
	noteUIDs = "Toolkit's users had OS Login's UIDs, and this cluster has the config's. Before it mounts any of their files, " +
		"give each user the UID of gcloud compute os-login describe-profile, or take users out of the shared files and set gcp.osLogin."
)

func (im *Import) convertAccounts() {
	osLogin, account := true, value{}
	for _, m := range im.ofKind(kindController, kindLogin, kindNodeset) {
		osLogin = im.flag(im.setting(m, "enable_oslogin"), true) && osLogin
		v := im.peek(m, "service_account_email")
		if email, ok := im.expand(v); ok && email != "" && m.kind == kindNodeset && (!account.set() || email == im.optional(account)) {
			account = im.setting(m, v.name)
		}
	}
	if osLogin {
		im.add(field{path: []string{"gcp", "osLogin"}, value: true, comment: "As in Toolkit, so that users keep the UIDs that own their files."})
		im.note(noteOSLogin)
	} else {
		im.note("The deployment has OS Login off, and the project's SSH keys do not reach muster's machines. Describe each user under users, with the UID that owns their files.")
	}
	if account.set() {
		im.putText("gcp.nodeServiceAccount", account)
	} else {
		im.omit(place{}, "the machines' service account", "jobs cannot call Google's APIs or read a bucket until gcp.nodeServiceAccount names one")
	}
}

// convertSecrets leaves the references commented out, since neither the secrets
// nor the account exist until someone makes them.
func (im *Import) convertSecrets() {
	i := slices.IndexFunc(im.declared, func(v *variable) bool { return strings.HasPrefix(v.name, "tcpx_kernel_") })
	if i < 0 && !slices.ContainsFunc(im.fields, func(f field) bool { return f.value == any("a3-highgpu-8g") }) {
		return
	}
	var at place
	if i >= 0 {
		at = im.declared[i].place()
	}
	im.add(field{comment: fmt.Sprintf(`A3 High's TCPX kernel needs the credentials that Google gave you. Put them in
Secret Manager, let an account read them, and fill in and uncomment this.
recipes: default: {
	serviceAccount: "image-builder@%[1]s.iam.gserviceaccount.com"
	secrets: {
		TCPX_KERNEL_LOGIN:    "projects/%[1]s/secrets/tcpx-kernel-login"
		TCPX_KERNEL_PASSWORD: "projects/%[1]s/secrets/tcpx-kernel-password"
		TCPX_KERNEL_KEY:      "projects/%[1]s/secrets/keyserver-ubuntu-key"
	}
}`, im.optional(im.variable("project_id")))})
	im.find(plan.Warn, at, "the TCPX kernel's credentials are not written, and without them NCCL uses plain TCP between machines; "+
		"fill in the references to Secret Manager at the end of the cluster's file before the first apply")
}

var notAlphanumeric = regexp.MustCompile(`^[^a-z]*|[^a-z0-9]`)

// warnOfCollisions names what both clusters would call the same. Only a plan can
// tell whether Toolkit's still exist.
func (im *Import) warnOfCollisions() {
	deployment, _ := im.expand(im.variable("deployment_name"))
	slurmName := notAlphanumeric.ReplaceAllString(strings.ToLower(deployment), "")
	slurmName = slurmName[:min(len(slurmName), 10)]
	sources := []value{}
	if v := im.vars["slurm_cluster_name"]; v != nil {
		sources = append(sources, v.value)
	}
	for _, m := range im.ofKind(kindController) {
		sources = append(sources, im.peek(m, "slurm_cluster_name"))
	}
	for _, v := range sources {
		if name, ok := im.expand(v); ok {
			slurmName = strings.TrimSpace(name)
		}
	}
	var same []string
	for _, m := range im.ofKind(kindLogin) {
		if prefix, _ := im.expand(im.peek(m, "name_prefix")); slurmName+"-"+cmp.Or(prefix, m.id) == im.Name+"-login" {
			same = append(same, "the machine "+im.Name+"-login-001")
		}
	}
	for _, m := range im.ofKind("vpc") {
		if name := im.networkName(m); name == im.Name+"-net" || name == im.Name+"-net-1" {
			same = append(same, "the network "+name)
		}
	}
	if len(same) > 0 && load.CheckClusterName(im.Name) == "" {
		im.find(plan.Warn, im.vars["deployment_name"].placeIfSet(),
			"both Toolkit and muster would have %s, so muster plan refuses the cluster while Toolkit's is there; to run side by side, choose another name with --name",
			strings.Join(same, " and "))
	}
}
