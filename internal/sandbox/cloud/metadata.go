package cloud

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// A directory of the metadata server holds directories and values: strings,
// which it serves as they are, and anything else, which it serves as JSON.
type directory map[string]any

func (g *guest) serveMetadata(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Metadata-Flavor", "Google")
	w.Header().Set("Content-Type", "application/text")
	if r.URL.Path == "/" {
		fmt.Fprintln(w, "computeMetadata/")
		return
	}
	if r.Header.Get("Metadata-Flavor") != "Google" || r.Header.Get("X-Forwarded-For") != "" {
		http.Error(w, "Requests need the header Metadata-Flavor: Google, and no X-Forwarded-For.", http.StatusForbidden)
		return
	}
	if r.Method != http.MethodGet {
		http.Error(w, "Metadata can only be read.", http.StatusMethodNotAllowed)
		return
	}
	if endpoint, ok := strings.CutPrefix(r.URL.Path, "/computeMetadata/v1/oslogin/"); ok {
		g.serveOSLogin(w, r, endpoint)
		return
	}
	for name := range r.URL.Query() {
		if name != "scopes" {
			http.Error(w, notModelled("the metadata server's parameter "+name).Message, http.StatusBadRequest)
			return
		}
	}
	g.cloud.mu.Lock()
	inst, id := g.self()
	g.cloud.mu.Unlock()

	var entry any
	if inst != nil {
		entry = directory{"computeMetadata": directory{"v1": metadataTree(inst, id)}}
	}
	for name := range strings.SplitSeq(strings.Trim(r.URL.Path, "/"), "/") {
		dir, _ := entry.(directory)
		entry = dir[name]
	}
	switch entry := entry.(type) {
	case nil:
		http.NotFound(w, r)
	case string:
		fmt.Fprint(w, entry)
	case directory:
		for _, name := range sortedKeys(entry) {
			if _, isDir := entry[name].(directory); isDir {
				name += "/"
			}
			fmt.Fprintln(w, name)
		}
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(entry)
	}
}

func metadataTree(inst *computepb.Instance, id *identity) directory {
	r := refOf(inst.GetSelfLink())
	number := fmt.Sprint(projectNumber(r.project))
	attributes, interfaces, accounts := directory{}, directory{}, directory{}
	for key, value := range metadataOf(inst) {
		attributes[key] = value
	}
	for i, nic := range inst.NetworkInterfaces {
		interfaces[fmt.Sprint(i)] = directory{
			"ip": nic.GetNetworkIP(), "network": "projects/" + number + "/networks/" + refOf(nic.GetNetwork()).name,
		}
	}
	for _, account := range inst.ServiceAccounts {
		accounts["default"] = directory{
			"email": account.GetEmail(), "scopes": strings.Join(account.Scopes, "\n") + "\n",
			"token": map[string]any{"access_token": id.Token, "expires_in": 3599, "token_type": "Bearer"},
		}
		accounts[account.GetEmail()] = accounts["default"]
	}
	return directory{
		"project": directory{"project-id": r.project, "numeric-project-id": number, "attributes": directory{}},
		"instance": directory{
			"id": machineID(inst), "name": r.name, "zone": "projects/" + number + "/" + r.scope,
			"hostname":     cmp.Or(inst.GetHostname(), r.name+"."+r.location()+".c."+r.project+".internal"),
			"machine-type": "projects/" + number + "/machineTypes/" + refOf(inst.GetMachineType()).name,
			"tags":         append([]string{}, inst.GetTags().GetItems()...),
			"attributes":   attributes, "network-interfaces": interfaces, "service-accounts": accounts,
		},
	}
}
