// Package premises puts in a sandbox what a team has before muster comes: servers
// that run only sshd, and a Kubernetes control plane. They are instances on one
// network, and keep their keys in their metadata, so every call can be repeated.
package premises

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/schema"
)

// Network is the name of the machines' network, and of its subnet.
const Network = "premises"

// A Site is a zone of a project in a sandbox.
type Site struct{ URL, Project, Zone string }

type object = map[string]any

var errNotFound = errors.New("not found")

// call is one of Compute's, by a path below the project.
func (s Site) call(ctx context.Context, method, resource string, body, reply any) error {
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body) // It holds only text and lists.
	}
	req, err := http.NewRequestWithContext(ctx, method, s.URL+"/compute/v1/projects/"+s.Project+"/"+resource, bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return json.NewDecoder(resp.Body).Decode(reply)
	} else if resp.StatusCode == http.StatusNotFound && method == http.MethodGet {
		return errNotFound
	}
	var refusal struct{ Error struct{ Message string } }
	_ = json.NewDecoder(resp.Body).Decode(&refusal) // The status will do without it.
	return errors.New(cmp.Or(refusal.Error.Message, resp.Status))
}

// ensure makes a resource, unless its collection has one of that name.
func (s Site) ensure(ctx context.Context, collection, name string, fields object) error {
	if err := s.call(ctx, http.MethodGet, collection+"/"+name, nil, &struct{}{}); !errors.Is(err, errNotFound) {
		return err
	}
	var operation struct {
		Name, Status string
		Error        struct{ Errors []struct{ Message string } }
	}
	fields["name"] = name
	err := s.call(ctx, http.MethodPost, collection, fields, &operation)
	for err == nil && operation.Status != "DONE" {
		err = s.call(ctx, http.MethodPost, path.Dir(collection)+"/operations/"+operation.Name+"/wait", nil, &operation)
	}
	if failures := operation.Error.Errors; err == nil && len(failures) > 0 {
		err = errors.New(failures[0].Message)
	}
	if err != nil {
		return fmt.Errorf("make %s: %w", name, err)
	}
	return nil
}

func (s Site) region() string { return "regions/" + schema.GCP{Zone: s.Zone}.Region() }

// prepare makes the network.
func (s Site) prepare(ctx context.Context) error {
	const network, subnet = "global/networks/" + Network, "10.77.0.0/16"
	if info, err := control.New(s.URL).Info(ctx); err != nil {
		return err
	} else if info.Machines != "real" {
		return errors.New("the sandbox's machines are hollow, and run nothing; start one with --machines real")
	}
	if err := s.ensure(ctx, "global/networks", Network, object{"autoCreateSubnetworks": false}); err != nil {
		return err
	}
	if err := s.ensure(ctx, s.region()+"/subnetworks", Network, object{"network": network, "ipCidrRange": subnet, "privateIpGoogleAccess": true}); err != nil {
		return err
	}
	return s.ensure(ctx, "global/firewalls", Network, object{
		"network": network, "sourceRanges": []string{"10.0.0.0/8", "35.235.240.0/20"}, "allowed": []object{{"IPProtocol": "all"}},
	})
}

func (s Site) instances() string { return "zones/" + s.Zone + "/instances" }

// start makes an instance, unless it exists. An empty address is chosen for it.
func (s Site) start(ctx context.Context, name, machineType, address string, metadata map[string]string) error {
	var items []object
	for key, value := range metadata {
		items = append(items, object{"key": key, "value": value})
	}
	nic := object{"subnetwork": s.region() + "/subnetworks/" + Network}
	if address != "" {
		nic["networkIP"] = address
	}
	return s.ensure(ctx, s.instances(), name, object{
		"machineType": "zones/" + s.Zone + "/machineTypes/" + machineType, "metadata": object{"items": items}, "networkInterfaces": []object{nic},
		"scheduling": object{"onHostMaintenance": "TERMINATE"},
		"disks":      []object{{"boot": true, "autoDelete": true, "initializeParams": object{"sourceImage": "projects/debian-cloud/global/images/family/debian-12"}}},
	})
}

// metadata returns that of each of the zone's instances, by name.
func (s Site) metadata(ctx context.Context) (map[string]map[string]string, error) {
	var list struct {
		Items []struct {
			Name     string
			Metadata struct{ Items []struct{ Key, Value string } }
		}
	}
	err := s.call(ctx, http.MethodGet, s.instances(), nil, &list)
	all := map[string]map[string]string{}
	for _, instance := range list.Items {
		all[instance.Name] = map[string]string{}
		for _, item := range instance.Metadata.Items {
			all[instance.Name][item.Key] = item.Value
		}
	}
	return all, err
}
