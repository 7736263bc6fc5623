# shellcheck shell=bash
# Installs GPUDirect-TCPXO, for A3 Mega: a kernel module, the plugin and its manager.
repository tcpxo "$REGISTRY_KEY" "https://us-apt.pkg.dev/projects/gce-ai-infra gpudirect-tcpxo-apt main"
add dkms "linux-headers-$(kernel)"
apt_get download dmabuf-import-helper
dpkg-deb --extract dmabuf-import-helper_*.deb helper
source=$(echo helper/usr/src/dmabuf-import-helper-*)
# Linux 6.13 made a symbol namespace a string.
if dpkg --compare-versions "$(kernel)" ge 6.13; then
	sed -i 's/MODULE_IMPORT_NS(DMA_BUF)/MODULE_IMPORT_NS("DMA_BUF")/' "$source/import-helper.c"
fi
cp -r "$source" /usr/src/
dkms install -m dmabuf-import-helper -v "${source##*-}" -k "$(kernel)"
put /etc/modules-load.d/muster-tcpxo.conf <<<import-helper

gpudirect tcpxo v1.0.15 v1.0.21
echo 'export NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY=/dev/aperture_devices' >>/var/lib/tcpxo/lib64/nccl-env-profile.sh
