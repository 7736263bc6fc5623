package console

import (
	"context"
	"errors"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
)

type scaleInput struct {
	Pool string `json:"pool"`
	Size int    `json:"size" minimum:"0" maximum:"1000000"`
}

type imageInput struct {
	Image   string   `json:"image" minLength:"1" doc:"A recipe's name, or an image's or a family's path."`
	Pools   []string `json:"pools,omitempty" doc:"With no pool, head or login named, every pool gets it."`
	Head    bool     `json:"head,omitempty"`
	Login   bool     `json:"login,omitempty"`
	Resolve bool     `json:"resolve,omitempty" doc:"Write the image that a family stands for now."`
}

type keysInput struct {
	User      string `json:"user"`
	Operation string `json:"operation" enum:"add,replace,remove"`
	Label     string `json:"label,omitempty" doc:"The key to replace or remove, or the label of the one to add."`
	Key       string `json:"key,omitempty" doc:"One line of a .pub file."`
}

type instancesInput struct {
	Pool            string   `json:"pool"`
	Instances       []string `json:"instances" minItems:"1" maxItems:"1000" doc:"Names of existing instances."`
	DeleteOnRemoval bool     `json:"deleteOnRemoval,omitempty"`
}

type removalInput struct {
	Nodes []string `json:"nodes" minItems:"1" maxItems:"1000"`
}

type labelsInput struct {
	Nodes  []string          `json:"nodes" minItems:"1" maxItems:"1000"`
	Set    map[string]string `json:"set,omitempty" maxProperties:"16"`
	Remove []string          `json:"remove,omitempty" maxItems:"16"`
}

type volumeInput struct {
	Name       string `json:"name"`
	Kind       string `json:"kind" enum:"filestore,lustre,bucket,hyperdisk-ml,nfs,scratch"`
	MountPath  string `json:"mountPath"`
	Tier       string `json:"tier,omitempty"`
	SizeGiB    int64  `json:"sizeGiB,omitempty"`
	Throughput int    `json:"throughput,omitempty"`
	Existing   string `json:"existing,omitempty"`
	Source     string `json:"source,omitempty"`
	ReadOnly   *bool  `json:"readOnly,omitempty"`
	Account    string `json:"account,omitempty" doc:"Sets gcp.nodeServiceAccount, which a bucket needs. A change replaces the machines."`
}

type nameInput struct {
	Name string `json:"name"`
}

type networkInput struct {
	Network string `json:"network" doc:"An existing VPC, or empty for one of the cluster's own."`
	Subnet  string `json:"subnet,omitempty"`
	CIDR    string `json:"cidr,omitempty"`
}

type addressInput struct {
	External bool   `json:"external"`
	Name     string `json:"name,omitempty" doc:"An existing address. With none, muster reserves one."`
}

type ruleInput struct {
	Name  string   `json:"name"`
	From  []string `json:"from" minItems:"1"`
	Allow []string `json:"allow" minItems:"1"`
	To    string   `json:"to,omitempty" enum:"login,head,workers,all"`
}

type sourceInput struct {
	Name  string `json:"name"`
	Range string `json:"range" minLength:"1"`
}

type commitInput struct {
	Pool     string `json:"pool"`
	Term     string `json:"term" enum:"1y,3y"`
	Machines int    `json:"machines,omitempty" minimum:"1" doc:"The default is the pool's size."`
}

type terminateInput struct {
	Force bool `json:"force,omitempty" doc:"End the running jobs, in place of waiting for them."`
}

type emptyInput struct{}

// editing registers an action that becomes a pull request.
func editing[Body any](c *Console, api huma.API, a action, request func(subject, Body) edit.Request) {
	act(c, api, a, func(ctx context.Context, d deed, s subject, in Body) (proposal, error) {
		return c.propose(ctx, d, request(s, in))
	})
}

// routeEdits registers what changes the desired state.
func (c *Console) routeEdits(api huma.API) {
	anywhere := func(name, summary string) action {
		return action{name: name, summary: summary, role: operator, bars: needs(notEnded)}
	}
	cloud := func(name, summary string) action {
		return action{name: name, summary: summary, role: operator, bars: needs(notEnded, inCloud)}
	}
	editing(c, api, cloud("scale", "Set a pool's size"), func(s subject, in scaleInput) edit.Request { return edit.Scale(s.Name, in.Pool, in.Size) })
	act(c, api, cloud("update-image", "Set what machines boot"), c.updateImage)
	editing(c, api, anywhere("update-keys", "Add, replace or remove a user's SSH key"), func(s subject, in keysInput) edit.Request {
		switch in.Operation {
		case "add":
			return edit.AddKeys(s.Name, in.User, in.Label, in.Key)
		case "replace":
			return edit.ReplaceKey(s.Name, in.User, in.Key, edit.KeyOptions{Label: in.Label})
		}
		return edit.RemoveKeys(s.Name, in.User, []string{in.Label}, edit.KeyOptions{})
	})
	editing(c, api, anywhere("create-pool", "Add a pool"), func(s subject, in poolInput) edit.Request {
		return edit.CreatePool(s.Name, in.Name, in.over(edit.NewPool{}))
	})
	editing(c, api, cloud("add-instances", "Have a pool adopt existing instances"), func(s subject, in instancesInput) edit.Request {
		return edit.AddNodes(s.Name, in.Pool, in.Instances, in.DeleteOnRemoval)
	})
	editing(c, api, anywhere("delete-nodes", "Take workers out of their pools, each once it is empty"), func(s subject, in removalInput) edit.Request {
		return edit.RemoveNodes(s.ClusterStatus, in.Nodes)
	})
	editing(c, api, anywhere("label-nodes", "Set or remove workers' labels"), func(s subject, in labelsInput) edit.Request {
		labels := map[string]*string{}
		for _, key := range in.Remove {
			labels[key] = nil
		}
		for key, value := range in.Set {
			labels[key] = &value
		}
		return edit.LabelNodes(s.ClusterStatus, in.Nodes, labels)
	})
	editing(c, api, anywhere("attach-volume", "Mount a volume, new or existing"), func(s subject, in volumeInput) edit.Request {
		return edit.AttachVolume(s.Name, in.Name, edit.NewVolume{
			Kind: in.Kind, MountPath: in.MountPath, Tier: in.Tier, SizeGiB: in.SizeGiB, Throughput: in.Throughput, Existing: in.Existing, Source: in.Source,
			ReadOnly: in.ReadOnly, Account: in.Account,
		})
	})
	editing(c, api, anywhere("detach-volume", "Unmount a volume, and keep its data"), func(s subject, in nameInput) edit.Request { return edit.DetachVolume(s.Name, in.Name) })
	editing(c, api, cloud("set-network", "Name the VPC, subnet and range, which a cluster that exists cannot change"), func(s subject, in networkInput) edit.Request {
		return edit.SetNetwork(s.Name, in.Network, in.Subnet, in.CIDR)
	})
	editing(c, api, cloud("set-address", "Give the login node a reserved external address, or take it away"), func(s subject, in addressInput) edit.Request {
		if !in.External {
			return edit.SetAddress(s.Name, nil)
		}
		return edit.SetAddress(s.Name, &schema.ExternalIP{Name: in.Name})
	})
	editing(c, api, cloud("set-firewall-rule", "Add or change a firewall rule"), func(s subject, in ruleInput) edit.Request {
		return edit.SetFirewallRule(s.Name, in.Name, &schema.FirewallRule{From: in.From, Allow: in.Allow, To: in.To})
	})
	editing(c, api, cloud("remove-firewall-rule", "Remove a firewall rule"), func(s subject, in nameInput) edit.Request { return edit.SetFirewallRule(s.Name, in.Name, nil) })
	editing(c, api, cloud("set-ssh-source", "Let a range reach sshd"), func(s subject, in sourceInput) edit.Request { return edit.SetSSHSource(s.Name, in.Name, in.Range) })
	editing(c, api, cloud("remove-ssh-source", "Stop a range reaching sshd"), func(s subject, in nameInput) edit.Request { return edit.SetSSHSource(s.Name, in.Name, "") })

	editing(c, api, action{name: "commit", summary: "Describe a commitment for a pool, and buy nothing", role: admin, bars: needs(notEnded, inCloud)},
		func(s subject, in commitInput) edit.Request {
			return edit.Commit(s.Name, in.Pool, in.Term, in.Machines)
		})
	// One that is terminating may be told to stop waiting for its jobs.
	editing(c, api, action{name: "terminate", summary: "Release a cluster's machines for good, and keep its volumes", role: admin, bars: needs(notTerminated, described), typed: true},
		func(s subject, in terminateInput) edit.Request { return edit.Terminate(s.Name, in.Force) })
	editing(c, api, action{name: "delete", summary: "Remove a terminated or failed cluster's directory and records", role: admin, bars: needs(deletable), typed: true},
		func(s subject, _ emptyInput) edit.Request { return edit.Delete(s.ClusterStatus, false) })
	c.routeCreation(api)
}

func (c *Console) updateImage(ctx context.Context, d deed, s subject, in imageInput) (proposal, error) {
	options := edit.ImageOptions{Pools: in.Pools, Head: in.Head, Login: in.Login}
	if in.Resolve {
		r, _, err := c.backend.Connect(ctx)
		if err != nil {
			return proposal{}, err
		}
		var resolves bool
		if options.Resolver, resolves = r.Provider.(providers.ImageResolver); !resolves {
			return proposal{}, errors.New("this provider has no families of images")
		}
	}
	return c.propose(ctx, d, edit.SetImage(s.Name, in.Image, options))
}
