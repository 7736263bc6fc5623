//go:build linux

package kubelet

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Devices returns, by NAMESPACE/POD, the indexes of the GPUs that the kubelet has
// handed out. Indexes maps the IDs that a device plugin may use to them.
func Devices(ctx context.Context, indexes map[string]int) (map[string][]int, error) {
	conn, err := grpc.NewClient("unix:///var/lib/kubelet/pod-resources/kubelet.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	list, err := podresources.NewPodResourcesListerClient(conn).List(ctx, &podresources.ListPodResourcesRequest{})
	var devices map[string][]int
	for _, pod := range list.GetPodResources() {
		var held []int
		for _, container := range pod.GetContainers() {
			for _, some := range container.GetDevices() {
				for _, id := range some.GetDeviceIds() {
					// A GPU that is shared in time has a suffix for each share.
					id, _, _ = strings.Cut(id, "::")
					if index, known := indexes[id]; known && strings.HasSuffix(some.GetResourceName(), "/gpu") {
						held = append(held, index)
					}
				}
			}
		}
		if slices.Sort(held); len(held) > 0 {
			if devices == nil {
				devices = map[string][]int{}
			}
			devices[pod.GetNamespace()+"/"+pod.GetName()] = slices.Compact(held)
		}
	}
	return devices, err
}
