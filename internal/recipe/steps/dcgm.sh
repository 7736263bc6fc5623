# shellcheck shell=bash
# Installs DCGM, what gives containers their GPUs, and the NVML headers that Slurm is built with.
cuda=12 headers=12-8 processor=x86_64
((DRIVER < 580)) || cuda=13 headers=13-0
[[ $ARCH == amd64 ]] || processor=sbsa
download "https://developer.download.nvidia.com/compute/cuda/repos/$(release ID)$(release VERSION_ID | tr -d .)/$processor/cuda-keyring_1.1-1_all.deb" keyring.deb
add ./keyring.deb
refresh
add "datacenter-gpu-manager-4-cuda$cuda" "cuda-nvml-dev-$headers"
has nvidia-ctk || add nvidia-container-toolkit
hold 'datacenter-gpu-manager-*'
systemctl enable nvidia-dcgm.service
