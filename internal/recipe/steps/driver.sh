# shellcheck shell=bash
# Installs NVIDIA's driver, unless the base has that branch for the image's kernel.
present=$(find /usr/lib -maxdepth 4 -type f -name 'libnvidia-ml.so.[0-9][0-9][0-9].*' -printf '%f\n' | cut -d. -f3 | sort -u)
if [[ -n $present && $present != "$DRIVER" ]]; then
	die "the base has driver $present and the recipe asks for $DRIVER; use a base with that driver, or with none"
elif [[ -n $present ]] && modinfo -k "$(kernel)" nvidia >/dev/null 2>&1; then
	say "the base has driver $DRIVER"
elif [[ $(release ID) != ubuntu ]]; then
	die "muster installs a driver only on Ubuntu; use an Ubuntu base, or one that has driver $DRIVER"
else
	# The module and the libraries must be of one release, so they move together.
	installed 'libnvidia-*' 'nvidia-*' 'linux-modules-nvidia-*' | xargs --no-run-if-empty apt-mark unhold
	add dkms "linux-headers-$(kernel)" "nvidia-dkms-$DRIVER-server-open" "nvidia-driver-$DRIVER-server-open" "libnvidia-nscq-$DRIVER"
	dkms autoinstall -k "$(kernel)"
	modinfo -k "$(kernel)" nvidia >/dev/null
fi
if [[ $HOOK == imex ]] && ! has nvidia-imex; then
	add "nvidia-imex-$DRIVER"
fi
hold 'libnvidia-*' 'nvidia-*' 'linux-modules-nvidia-*'
