# shellcheck shell=bash
# Removes what each machine must have of its own.
# A new kernel would lack the modules that were built for this one.
hold 'linux-gcp*' 'linux-image-*' 'linux-headers-*'
for unit in munge slurmctld slurmd slurmdbd nvidia-imex; do
	systemctl disable "$unit.service" 2>/dev/null || true
done
apt_get clean
! has cloud-init || cloud-init clean --logs
rm -f /etc/munge/munge.key /etc/ssh/ssh_host_* /var/lib/dbus/machine-id /var/lib/systemd/random-seed
: >/etc/machine-id
