#!/bin/bash
# Boots a server that has an administrator, sshd, and whatever is in /etc/rc2.d.
set -eu
attribute() {
	curl --fail --silent --header 'Metadata-Flavor: Google' "http://$GCE_METADATA_HOST/computeMetadata/v1/instance/attributes/$1"
}
if ! id admin >/dev/null 2>&1; then
	useradd --create-home --shell /bin/bash --password '*' admin
	install -d -o admin -m 700 ~admin/.ssh
	attribute admin-public-key >~admin/.ssh/authorized_keys
	mkdir -p /etc/sudoers.d /etc/default
	echo 'admin ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/admin
	(umask 077 && attribute host-key >/etc/ssh/ssh_host_ed25519_key)
	attribute host-public-key >/etc/ssh/ssh_host_ed25519_key.pub
	# A real server has /dev/kmsg and DCGM where the agent looks for them.
	env | grep -E '^(MUSTER_SANDBOX|GCE_METADATA_HOST)' >/etc/default/muster-agent
fi
mkdir -p /run/sshd
[ -e /run/sshd.pid ] || /usr/sbin/sshd
for service in /etc/rc2.d/S*; do
	[ ! -x "$service" ] || "$service" start
done
