# shellcheck shell=bash
add nfs-common
