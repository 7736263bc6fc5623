//go:build linux

package kubelet

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// The kubelet's files are JSON, which is YAML too, and in which text stays text.
type object = map[string]any

func encode(value any) []byte {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		panic(err) // It holds only text, numbers and lists of them.
	}
	return text
}

func kubeletConfig(join wire.Join) []byte {
	authentication := object{"anonymous": object{"enabled": false}, "webhook": object{"enabled": true}}
	if len(join.Authority) > 0 {
		authentication["x509"] = object{"clientCAFile": authorityPath}
	}
	config := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"authentication": authentication, "authorization": object{"mode": "Webhook"},
		"registerNode": false, "rotateCertificates": true, "failSwapOn": false,
		"containerRuntimeEndpoint": "unix://" + runtimeSocket, "cgroupDriver": "cgroupfs", "clusterDomain": "cluster.local",
	}
	if host.Systemd() {
		config["cgroupDriver"] = "systemd"
	}
	if join.ClusterDNS != "" {
		config["clusterDNS"] = []string{join.ClusterDNS}
	}
	// The usual file then names a resolver that no pod can reach.
	const upstream = "/run/systemd/resolve/resolv.conf"
	if _, err := os.Stat(upstream); err == nil {
		config["resolvConf"] = upstream
	}
	return encode(config)
}

func bootstrapConfig(join wire.Join, token string) []byte {
	cluster := object{"server": join.Server}
	if len(join.Authority) > 0 {
		cluster["certificate-authority"] = authorityPath
	}
	return encode(object{
		"apiVersion": "v1", "kind": "Config", "current-context": "bootstrap",
		"clusters": []object{{"name": "cluster", "cluster": cluster}},
		"users":    []object{{"name": "bootstrap", "user": object{"token": token}}},
		"contexts": []object{{"name": "bootstrap", "context": object{"cluster": "cluster", "user": "bootstrap"}}},
	})
}

// runtimeConfig uses NVIDIA's runtime wherever that is installed, since its device
// plugin needs it as the default. A JSON string is a TOML one too.
func runtimeConfig(join wire.Join) string {
	const cri = `plugins."io.containerd.grpc.v1.cri"`
	text := host.Banner + "version = 2\n\n[" + cri + "]\n"
	if join.SandboxImage != "" {
		text += fmt.Sprintf("sandbox_image = %s\n", encode(join.SandboxImage))
	}
	text += "\n[" + cri + ".cni]\nbin_dir = \"/opt/cni/bin\"\n"
	text += "\n[" + cri + ".containerd.runtimes.runc]\nruntime_type = \"io.containerd.runc.v2\"\n"
	text += fmt.Sprintf("\n[%s.containerd.runtimes.runc.options]\nSystemdCgroup = %t\n", cri, host.Systemd())
	if program, err := exec.LookPath("nvidia-container-runtime"); err == nil {
		text += fmt.Sprintf("BinaryName = %s\n", encode(program))
	}
	return text
}
