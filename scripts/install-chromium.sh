#!/usr/bin/env bash
# Gives the console's tests a browser. Only root on Debian can be given one, so
# anyone else is told how.
set -euo pipefail

if [ -n "${CHROMIUM:-}" ] || command -v chromium >/dev/null; then
	exit 0
fi
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
	echo 'The console is tested in Chromium; install it, or name its program in CHROMIUM.' >&2
	exit 0
fi
echo 'Installing Chromium with apt.' >&2
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qqy -o DPkg::Lock::Timeout=300 install --no-install-recommends chromium fonts-dejavu-core >/dev/null
