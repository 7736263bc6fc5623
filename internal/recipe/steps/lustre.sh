# shellcheck shell=bash
# Installs Managed Lustre's client, where Google has built it for the image's kernel.
if [[ $(release ID) == ubuntu ]]; then
	suite=lustre-client-ubuntu-$(release VERSION_CODENAME)
	repository lustre "$REGISTRY_KEY" "https://us-apt.pkg.dev/projects/lustre-client-binaries $suite main"
fi
if offered "lustre-client-modules-$(kernel)"; then
	add "lustre-client-modules-$(kernel)" lustre-client-utils
elif offered lustre-client-modules-dkms && [[ $ARCH == amd64 && $PLUGIN != tcpx ]]; then
	add "linux-headers-$(kernel)" lustre-client-modules-dkms lustre-client-utils
else
	say "there is no Lustre client for kernel $(kernel), so this image cannot mount Lustre"
fi
