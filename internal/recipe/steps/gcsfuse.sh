# shellcheck shell=bash
repository gcsfuse "$GOOGLE_KEY" "https://packages.cloud.google.com/apt gcsfuse-$(release VERSION_CODENAME) main"
add gcsfuse fuse3
