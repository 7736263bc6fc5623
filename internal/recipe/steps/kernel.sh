# shellcheck shell=bash
# Installs the kernel that TCPX needs, from an archive that Google gives access to.
if [[ -z ${TCPX_KERNEL_LOGIN:-} || -z ${TCPX_KERNEL_PASSWORD:-} || -z ${TCPX_KERNEL_KEY:-} ]]; then
	say "the TCPX kernel is skipped, so NCCL will use plain TCP between machines;" \
		"it needs the secrets TCPX_KERNEL_LOGIN, TCPX_KERNEL_PASSWORD and TCPX_KERNEL_KEY"
	exit 0
fi
archive=https://private-ppa.launchpadcontent.net/canonical-kernel-gcp-tcpx/release/ubuntu
# /run is memory, so the credentials never reach the disk.
(
	umask 077
	printf 'machine %s\nlogin %s\npassword %s\n' "$archive" "$TCPX_KERNEL_LOGIN" "$TCPX_KERNEL_PASSWORD" >/run/muster-tcpx.conf
)
ln -sf /run/muster-tcpx.conf /etc/apt/auth.conf.d/muster-tcpx.conf
repository tcpx "https://keyserver.ubuntu.com/pks/lookup?op=get&search=0x${TCPX_KERNEL_KEY#0x}" "$archive $(release VERSION_CODENAME) main"
add dkms gcc-12 linux-gcp-tcpx
rm /run/muster-tcpx.conf /etc/apt/auth.conf.d/muster-tcpx.conf /etc/apt/sources.list.d/muster-tcpx.list
hold 'linux-*gcp-tcpx'
# Modules must be built with the kernel's own compiler.
update-alternatives --install /usr/bin/gcc gcc /usr/bin/gcc-12 120
# GRUB boots the highest version, which would be the ordinary kernel's.
put /etc/default/grub.d/99-muster-tcpx.cfg <<<'GRUB_FLAVOUR_ORDER="gcp-tcpx"'
update-grub
[[ $(grep -m1 -o 'vmlinuz-[^ ]*' /boot/grub/grub.cfg) == *tcpx* ]] || die "GRUB would not boot the TCPX kernel"
