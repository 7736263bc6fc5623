# shellcheck shell=bash
# Installs GPUDirect-TCPX, for A3 High: the plugin and its manager.
gpudirect tcpx v3.1.12 v2.0.15
