#!/bin/bash
# Runs the receive-data-path manager of GPUDirect-TCPX or TCPXO while a job of
# several nodes is on this one. Written by muster's recipe.
set -euo pipefail
readonly name=muster-rxdm state=/run/muster-hooks
mkdir -p "$state/rxdm"
exec 9>"$state/rxdm.lock"
flock 9

if [[ $0 == */epilog.d/* ]]; then
	[[ -e $state/rxdm/$SLURM_JOB_ID ]] || exit 0
	rm "$state/rxdm/$SLURM_JOB_ID"
	# Jobs that share the node share the manager, which the last of them stops.
	[[ -n $(ls "$state/rxdm") ]] || docker stop "$name" >/dev/null || true
	exit
fi

[[ $(scontrol show hostnames "$SLURM_JOB_NODELIST") == *$'\n'* ]] || exit 0
kind=$(docker images --format '{{.Tag}}' "$name")
# Without its kernel TCPX cannot run, and NCCL uses plain TCP.
[[ $kind == tcpxo || $(uname -r) == *tcpx* ]] || exit 0
touch "$state/rxdm/$SLURM_JOB_ID"
running() { [[ $(docker inspect --format '{{.State.Running}}' "$name" 2>/dev/null) == true ]]; }
! running || exit 0
docker rm --force "$name" >/dev/null 2>&1 || true

run=(docker run --detach --name "$name" --privileged --network host --gpus all --ulimit memlock=-1
	--env LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu)
if [[ $kind == tcpx ]]; then
	"${run[@]}" --volume /run/tcpx:/run/tcpx --entrypoint /tcpgpudmarxd/build/app/tcpgpudmarxd "$name:tcpx" \
		--gpu_nic_preset a3vm --gpu_shmem_type fd --uds_path /run/tcpx --setup_param '--verbose 128 2 0'
	# It says nothing when it is ready.
	sleep 10
	! running || exit 0
else
	# The plugin reaches the network cards' memory through these devices.
	for device in /sys/bus/pci/devices/*; do
		[[ $(cat "$device/vendor" "$device/device" 2>/dev/null) == $'0x1ae0\n0x0084' ]] || continue
		aperture=/dev/aperture_devices/${device##*/}
		mkdir -p "$aperture"
		mountpoint -q "$aperture" || mount --bind "$device" "$aperture"
		chmod 666 "$aperture"/resource*
	done
	"${run[@]}" --volume /dev/dmabuf_import_helper:/dev/dmabuf_import_helper "$name:tcpxo" \
		--num_hops=2 --num_nics=8 --uid= --alsologtostderr
	for _ in {1..120}; do
		[[ $(docker logs "$name" 2>&1) != *'Buffer manager initialization complete'* ]] || exit 0
		running || break
		sleep 1
	done
fi
echo "the receive-data-path manager did not start:"
docker logs --tail 10 "$name"
docker stop "$name" >/dev/null
exit 1
