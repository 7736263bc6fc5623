#!/bin/bash
# Runs the steps of the default recipe that need neither a GPU nor Google's and
# NVIDIA's repositories, in a minimal Debian root, and checks what they installed.
#
# Usage: internal/recipe/clean-root.sh ROOT
#
# It needs root, debootstrap, `make build`, and minutes to compile Slurm. ROOT is
# made unless it is there, and is kept. With SOURCES, a directory of Git
# repositories such as SchedMD/slurm takes GitHub's place. SKIP names further
# steps to leave out.
set -euo pipefail

repo=$(cd "$(dirname "$0")/../.." && pwd)
muster=${MUSTER:-$repo/bin/muster}
die() { echo "clean-root: $*" >&2; exit 1; }
(($# == 1)) || die "name the directory of the root"
[ "$(id -u)" = 0 ] || die "debootstrap needs root"
[ -x "$muster" ] || die "there is no $muster; run make build"
root=$(realpath -m "$1")
[ "$root" != / ] || die "that is this computer's own root"

if [ -z "$(ls -A "$root" 2>/dev/null)" ]; then
	unshare --mount debootstrap --variant=minbase --include=curl,ca-certificates bookworm "$root"
	touch "$root/.clean-root"
fi
[ -e "$root/.clean-root" ] || die "$root is neither empty nor a root that this script made"

# The root's packages start no daemon, and cannot write to the computer's kernel.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
inside() {
	# shellcheck disable=SC2016 # The inner shell expands them.
	unshare --mount --pid --uts --ipc --fork bash -ec 'mount -t proc -o ro proc "$0/proc"; exec chroot "$0" env -i "$@"' "$root" "$@"
}

if [ -n "${SOURCES:-}" ]; then
	rm -rf "$root/srv/git"
	cp -rL "$SOURCES" "$root/srv/git"
	printf '[url "file:///srv/git/"]\ninsteadOf = https://github.com/\n[protocol "file"]\nallow = always\n' >"$root/etc/gitconfig"
fi

config=$root/srv/config
mkdir -p "$config/clusters/lab"
printf 'package clusters\nfleet: name: "clean"\n' >"$config/clusters/fleet.cue"
cat >"$config/clusters/lab/cluster.cue" <<'END'
package clusters

cluster: gcp: {project: "acme-ml", zone: "us-central1-b"}
cluster: pools: train: {machineType: "a4-highgpu-8g", size: 1, capacity: model: "spot"}
END
"$muster" -C "$config" images script lab train >"$root/srv/build.sh"

rm -rf "$root/var/tmp/muster-build" "$root/etc/muster/image"
inside "MUSTER_BUILD_SKIP=driver dcgm gcsfuse lustre gib nccl ${SKIP:-}" bash /srv/build.sh

# shellcheck disable=SC2016 # The inner shell expands them.
inside PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root bash -ec '
	slurmctld -V
	slurmd -V
	enroot version
	for program in slurmdbd munged mount.nfs sshd; do command -v "$program"; done
	printf "ClusterName=x\nSlurmctldHost=localhost\nPlugStackConfig=/etc/slurm/plugstack.conf\n" >/srv/slurm.conf
	SLURM_CONF=/srv/slurm.conf srun --help >/srv/help
	grep -e --container-image= /srv/help
	test ! -e /etc/munge/munge.key'
echo "The recipe's steps ran in a clean root, and srun loads pyxis."
