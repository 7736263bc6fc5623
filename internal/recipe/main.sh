# shellcheck shell=bash
# Runs the steps, and prints their log and the verdict as console.go reads them.

# read_secrets exports each secret, which it reads as the builder's account.
read_secrets() {
	local i token value
	((${#SECRET_NAMES[@]})) || return 0
	for i in "${SECRET_NAMES[@]}"; do
		! declare -p "$i" &>/dev/null || die "a secret cannot be called $i, which the build itself uses; rename it"
	done
	if [[ -n ${MUSTER_SANDBOX:-} ]]; then
		say "secrets are not read in the sandbox"
		return
	fi
	field() { python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"; }
	token=$(curl --fail --silent --show-error --retry 3 --noproxy '*' --header 'Metadata-Flavor: Google' \
		http://169.254.169.254/computeMetadata/v1/instance/service-accounts/default/token | field access_token) ||
		die "the builder has no token; give the recipe a serviceAccount"
	for i in "${!SECRET_NAMES[@]}"; do
		# The token goes by a pipe, since every user can read arguments.
		value=$(echo "Authorization: Bearer $token" |
			curl --fail --silent --show-error --retry 3 --header @- "https://secretmanager.googleapis.com/v1/${SECRET_VERSIONS[i]}:access" |
			python3 -c 'import base64, json, sys; sys.stdout.buffer.write(base64.b64decode(json.load(sys.stdin)["payload"]["data"]))' 2>/dev/null) ||
			die "cannot read ${SECRET_VERSIONS[i]}; it must exist, and the recipe's serviceAccount needs roles/secretmanager.secretAccessor on it"
		export "${SECRET_NAMES[i]}=$value"
	done
}

# log copies its input to the console, less each line of each secret.
log() {
	local name line hidden=() secret
	for name in "${SECRET_NAMES[@]}"; do
		mapfile -t -O "${#hidden[@]}" hidden <<<"${!name:-}"
	done
	while IFS= read -r line || [[ -n $line ]]; do
		for secret in "${hidden[@]%$'\r'}"; do
			[[ -z $secret ]] || line=${line//"$secret"/[secret]}
		done
		# A progress bar is one endless line, of which the end matters.
		line=${line%$'\r'} && line=${line##*$'\r'}
		echo "muster-build: | ${line:0:1000}"
	done
}

# skipped says why a step does not run, if it does not.
skipped() {
	if [[ " ${MUSTER_BUILD_SKIP:-} " == *" $1 "* ]]; then
		echo "MUSTER_BUILD_SKIP names it"
	elif [[ -n ${MUSTER_SANDBOX:-} && $1 != hooks && $1 != settings && $1 != scripts ]]; then
		echo "the sandbox has no route out, and keeps no image's files"
	fi
}

run_steps() {
	local step reason
	rm -rf "$WORK" && mkdir -p "$WORK"
	for step in "${STEPS[@]}"; do
		reason=$(skipped "$step")
		if [[ -n $reason ]]; then
			say "step $step is skipped: $reason"
			continue
		fi
		say "step $step"
		# A step in a condition would carry on after a failed command.
		set +e
		(
			set -e
			cd "$WORK"
			"step_$step"
		)
		reason=$?
		set -e
		((reason == 0)) || die "step $step failed with exit status $reason"
	done
	rm -rf "$WORK"
}

build() {
	exec 2>&1 </dev/null
	# The script runs at every boot, and nothing says how far the last one got.
	if [[ $(cat /etc/muster/image 2>/dev/null) == "$IMAGE" ]]; then
		return
	elif [[ -e $WORK ]]; then
		say "the builder restarted during the build; a recipe's scripts may not reboot it" | log
		return 1
	fi
	# The secrets must stay in this shell, so a failure is logged as it ends.
	notes=$(mktemp -p /run)
	trap 'log <"$notes" >&3; rm "$notes"' EXIT
	exec 3>&1
	read_secrets >"$notes" 2>&1
	log <"$notes" && : >"$notes"
	run_steps 2>&1 3>&- | log
	echo "$IMAGE" | put /etc/muster/image
}

set +e
(
	set -e
	build
)
status=$?
if ((status == 0)); then verdict=succeeded; else verdict=failed; fi
echo "muster-build: $IMAGE $verdict"
exit "$status"
