package metal

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	plugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// podGPUsVariable names a container's GPUs, as NVIDIA's plugin sets it.
const podGPUsVariable = "NVIDIA_VISIBLE_DEVICES"

// devicePlugin offers the machine's GPUs to the kubelet, by index, for ever.
func devicePlugin([]string) error {
	socket := filepath.Join(plugin.DevicePluginPath, "nvidia.sock")
	for ; ; time.Sleep(200 * time.Millisecond) {
		// A kubelet that starts removes every plugin's socket.
		if _, err := os.Stat(socket); err == nil {
			continue
		}
		listener, err := net.Listen("unix", socket)
		if err != nil {
			continue
		}
		server := grpc.NewServer()
		plugin.RegisterDevicePluginServer(server, gpuOffer{})
		go func() { _ = server.Serve(listener) }()
		if registerPlugin(filepath.Base(socket)) != nil {
			server.Stop()
		}
	}
}

func registerPlugin(endpoint string) error {
	conn, err := grpc.NewClient("unix://"+plugin.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, err = plugin.NewRegistrationClient(conn).Register(ctx, &plugin.RegisterRequest{Version: plugin.Version, Endpoint: endpoint, ResourceName: "nvidia.com/gpu"})
	return err
}

type gpuOffer struct {
	plugin.UnimplementedDevicePluginServer
}

func (gpuOffer) GetDevicePluginOptions(context.Context, *plugin.Empty) (*plugin.DevicePluginOptions, error) {
	return &plugin.DevicePluginOptions{}, nil
}

func (gpuOffer) ListAndWatch(_ *plugin.Empty, stream plugin.DevicePlugin_ListAndWatchServer) error {
	var list plugin.ListAndWatchResponse
	paths, _ := filepath.Glob("/dev/nvidia[0-9]*")
	for _, path := range paths {
		list.Devices = append(list.Devices, &plugin.Device{ID: strings.TrimPrefix(path, "/dev/nvidia"), Health: plugin.Healthy})
	}
	if err := stream.Send(&list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (gpuOffer) Allocate(_ context.Context, request *plugin.AllocateRequest) (*plugin.AllocateResponse, error) {
	var reply plugin.AllocateResponse
	for _, container := range request.GetContainerRequests() {
		ids := strings.Join(container.GetDevicesIds(), ",")
		reply.ContainerResponses = append(reply.ContainerResponses, &plugin.ContainerAllocateResponse{
			Envs: map[string]string{podGPUsVariable: ids, "CUDA_VISIBLE_DEVICES": ids},
		})
	}
	return &reply, nil
}
