# shellcheck shell=bash
# What the steps share. Above this stand the recipe's values: IMAGE, ARCH, DRIVER,
# SLURM and PLUGIN, and the arrays of its secrets and scripts.
set -euo pipefail
umask 022
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 GIT_TERMINAL_PROMPT=0

readonly WORK=/var/tmp/muster-build
readonly GOOGLE_KEY=https://packages.cloud.google.com/apt/doc/apt-key.gpg
readonly REGISTRY_KEY=https://us-apt.pkg.dev/doc/repo-signing-key.gpg

say() { echo "muster: $*"; }
die() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

# release prints a field of os-release(5).
# shellcheck source=/dev/null
release() { (. /etc/os-release && echo "${!1}"); }

# A new machine's own updates may hold dpkg's lock for minutes.
apt_get() { apt-get -qqy -o DPkg::Lock::Timeout=600 -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 "$@"; }
add() { apt_get --no-install-recommends install "$@"; }
offered() { [[ $(apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

# refresh tries again, since the lock on apt's lists cannot be waited for.
refresh() {
	for _ in {1..11}; do
		apt_get --error-on=any update && return
		sleep 10
	done
	apt_get --error-on=any update
}

# installed prints the installed packages that match any of the patterns.
installed() {
	{ dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true; } | sed -n 's/^installed //p'
}

hold() { installed "$@" | xargs --no-run-if-empty apt-mark hold; }

download() { curl --fail --silent --show-error --location --retry 3 --output "$2" "$1"; }

# repository NAME KEY_URL SOURCE adds an apt source, whose key vouches for it alone.
repository() {
	download "$2" "$WORK/$1.key"
	gpg --batch --yes --dearmor --output "/usr/share/keyrings/muster-$1.gpg" "$WORK/$1.key"
	echo "deb [signed-by=/usr/share/keyrings/muster-$1.gpg] $3" >"/etc/apt/sources.list.d/muster-$1.list"
	refresh
}

# checkout OWNER/NAME TAG enters a fresh copy of a project's source.
checkout() {
	git -c advice.detachedHead=false clone --quiet --depth 1 --branch "$2" "https://github.com/$1" "$WORK/${1#*/}"
	cd "$WORK/${1#*/}"
}

compile() { make --silent --no-print-directory --jobs "$(nproc)" "$@"; }

# put PATH [MODE] writes standard input to a file.
put() {
	mkdir -p "${1%/*}"
	cat >"$1"
	chmod "${2:-644}" "$1"
}

# kernel prints the release that the image will boot, which need not be the one that runs.
kernel() {
	local all=(/boot/vmlinuz-*tcpx*)
	[[ -e ${all[0]} ]] || all=(/boot/vmlinuz-*)
	printf '%s\n' "${all[@]#/boot/vmlinuz-}" | sort -V | tail -n 1
}

# gpudirect KIND PLUGIN_TAG MANAGER_TAG installs the NCCL plugin in /var/lib/KIND,
# and keeps the receive-data-path manager's container, so that no job waits for a download.
gpudirect() {
	local registry=us-docker.pkg.dev/gce-ai-infra/gpudirect-$1
	has docker || add docker.io
	systemctl enable --now docker.service
	docker pull --quiet "$registry/tcpgpudmarxd-dev:$3"
	docker tag "$registry/tcpgpudmarxd-dev:$3" "muster-rxdm:$1"
	docker run --rm --volume /var/lib:/var/lib "$registry/nccl-plugin-gpudirecttcpx-dev:$2" install --install-nccl
	docker rmi "$registry/nccl-plugin-gpudirecttcpx-dev:$2" >/dev/null
}
