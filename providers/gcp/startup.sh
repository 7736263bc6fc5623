#!/bin/bash
# Installs muster's agent, if the machine has none, and keeps it running. This
# runs as root at every boot. It is the same for every machine and holds no
# secret. From then on the agent upgrades itself.
set -euo pipefail
umask 022
export PATH="${PATH:+$PATH:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

readonly lib=/var/lib/muster
readonly agent=$lib/agent

say() { echo "muster: $*" >&2; }

if [[ -n ${MUSTER_SANDBOX:-} && -z ${GCE_METADATA_HOST:-} ]]; then
	say "MUSTER_SANDBOX is set and GCE_METADATA_HOST is not; set both or neither"
	exit 1
fi

get() { curl --fail --silent --show-error --connect-timeout 3 --speed-limit 1024 --speed-time 150 "$@"; }

metadata() {
	get --noproxy '*' --header 'Metadata-Flavor: Google' \
		"http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/instance/$1"
}

# fetch SUM FILE takes the agent from the bucket on the head, and from the head elsewhere.
fetch() {
	local role bucket token head
	role=$(metadata attributes/muster-role) || return
	if [[ $role == head ]]; then
		bucket=$(metadata attributes/muster-mailbox) || return
		token=$(metadata service-accounts/default/token) || return
		[[ $token =~ \"access_token\"[[:space:]]*:[[:space:]]*\"([^\"]+)\" ]] || return
		# The token goes by standard input, since every user can read arguments.
		get --header @- --output "$2" \
			"${MUSTER_SANDBOX:-https://storage.googleapis.com}/storage/v1/b/$bucket/o/agents%2F$1?alt=media" \
			<<<"Authorization: Bearer ${BASH_REMATCH[1]}"
	else
		head=$(metadata attributes/muster-head) || return
		# The checksum vouches for the file, so the head's certificate need not.
		get --noproxy '*' --insecure --output "$2" "https://$head:721/agents/$1"
	fi
}

install_agent() {
	local sum
	if ! command -v curl >/dev/null; then
		apt-get -q update >&2 || true
		DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=600 --no-install-recommends install curl ca-certificates >&2 || return
	fi
	sum=$(metadata attributes/muster-agent) || return
	if [[ ! $sum =~ ^[0-9a-f]{64}$ ]]; then
		echo "instance metadata muster-agent is no SHA-256 checksum" >&2
		return 1
	fi
	mkdir -p "$lib/agents" && fetch "$sum" "$lib/download" || return
	sha256sum --check --quiet <<<"$sum  $lib/download" >&2 || return
	chmod 755 "$lib/download" && sync "$lib/download" && mv "$lib/download" "$lib/agents/$sum" && ln -sfn "$lib/agents/$sum" "$agent"
}

has() { metadata "attributes/$1" >/dev/null 2>&1; }

# An adopted instance still runs the script that it came with, or else its project's.
if { has muster-adopted || has muster-released; } &&
	earlier=$({ metadata attributes/muster-earlier-startup-script || metadata ../project/attributes/startup-script; } 2>/dev/null); then
	script=$(mktemp)
	printf '%s\n' "$earlier" >"$script" && chmod 700 "$script"
	{ "$script" || say "the earlier startup script failed"; rm -f "$script"; } &
	trap wait EXIT
fi
if [[ ! -x $agent ]] && has muster-released; then
	exit 0
fi

# The bucket, the head's access to it and the head itself are made at about the
# same time as this machine, so early failures are expected.
tries=0 said=
until [[ -x $agent ]] || cause=$(install_agent 2>&1); do
	cause=${cause##*$'\n'}
	[[ ${cause%% after *} == "$said" ]] || say "waiting for the agent: $cause"
	said=${cause%% after *}
	if ((++tries < 4)); then sleep 0.25; elif ((tries < 12)); then sleep 0.75; else sleep 2; fi
done

if [[ -d /run/systemd/system ]]; then
	# The unit lasts until the next boot, when this script runs again. Slurm's
	# daemons and jobs run inside it, so stopping it must end the agent alone.
	cat >/run/systemd/system/muster-agent.service <<-UNIT
		[Unit]
		Description=muster agent
		After=network-online.target
		StartLimitIntervalSec=0

		[Service]
		ExecStart=$agent
		Restart=always
		RestartSec=1
		KillMode=process
		OOMPolicy=continue
		Delegate=yes
		TasksMax=infinity
		LimitMEMLOCK=infinity
		LimitNOFILE=131072
		LimitSTACK=infinity
		StandardOutput=journal+console
		${GCE_METADATA_HOST:+Environment=GCE_METADATA_HOST=$GCE_METADATA_HOST}
		${MUSTER_SANDBOX:+Environment=MUSTER_SANDBOX=$MUSTER_SANDBOX}
	UNIT
	systemctl daemon-reload
	systemctl start --no-block muster-agent.service
else
	# The lock keeps a second run of this script from starting a second loop.
	mkdir -p /run/muster
	# shellcheck disable=SC2016 # The inner shell expands $0.
	setsid --fork flock --nonblock --close /run/muster/supervisor.lock \
		bash -c 'while [[ -x $0 ]]; do "$0"; sleep 1; done' "$agent" </dev/null
fi
