# shellcheck shell=bash
# Builds nccl-tests for muster check, unless the plugin has brought them. Jobs do
# not need them, so the image is worth having even if this fails.
[[ ! -x /usr/local/gib/bin/all_gather_perf ]] || return 0
toolkit=12-8
((DRIVER < 580)) || toolkit=13-0
(
	add "cuda-nvcc-$toolkit" "cuda-cudart-dev-$toolkit" libopenmpi-dev openmpi-bin
	# NCCL is unpacked only to link with. The tests run with the plugin's.
	version=$(apt-cache madison libnccl2 | awk -v cuda="+cuda${toolkit/-/.}" '!found && index($3, cuda) { print $3; found = 1 }')
	apt_get download "libnccl2=$version" "libnccl-dev=$version"
	for package in libnccl*.deb; do dpkg-deb --extract "$package" nccl; done
	ln -s "$WORK/nccl/usr/lib/$(uname -m)-linux-gnu" nccl/usr/lib64
	checkout NVIDIA/nccl-tests v2.16.9
	LIBRARY_PATH=$WORK/nccl/usr/lib64 CPATH=$WORK/nccl/usr/include \
		compile MPI=1 "MPI_HOME=/usr/lib/$(uname -m)-linux-gnu/openmpi" "CUDA_HOME=/usr/local/cuda-${toolkit/-/.}"
	install -D --target-directory /opt/nccl-tests/build build/*_perf
) &
wait $! || say "nccl-tests could not be built, so muster check --nccl will not run on this image"
