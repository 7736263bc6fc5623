# shellcheck shell=bash
# Installs asapd-lite, Google's daemon that sets up bare metal's RDMA interfaces at each boot.
container=us-docker.pkg.dev/gce-ai-infra/asapd-lite/asapd-lite:v0.0.8
has docker || add docker.io
systemctl enable --now docker.service
docker pull --quiet "$container"
mounts="--volume /lib/modules:/lib/modules:ro"
for path in /dev /proc /sys /etc/systemd/system /etc/udev/rules.d /run/{asapd-lite,systemd,udev} /usr/lib/libcuda /var/{lib,log}/google/asapd-lite; do
	mounts+=" --volume $path:$path"
done
for path in bin lib64; do
	mounts+=" --volume /var/lib/nvidia/$path:/usr/local/nvidia/$path"
done
put /etc/systemd/system/asapd-lite.service <<-END
	[Unit]
	Description=Set up the RDMA interfaces
	Requires=docker.service
	After=docker.service network-online.target
	[Service]
	Restart=always
	ExecStartPre=-/usr/bin/docker rm --force %n
	ExecStart=/usr/bin/docker run --name %n --privileged --network host $mounts $container bash -c "/usr/local/bin/run_asapd_lite.sh && wait"
	ExecStop=/usr/bin/docker stop %n
	[Install]
	WantedBy=multi-user.target
END
systemctl enable asapd-lite.service
