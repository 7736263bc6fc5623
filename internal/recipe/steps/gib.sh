# shellcheck shell=bash
# Installs gIB, the NCCL plugin of the families with RDMA.
repository gib "$GOOGLE_KEY" "https://packages.cloud.google.com/apt gpudirect-gib-apt main"
add rdma-core ibverbs-providers ibverbs-utils nccl-gib
hold 'nccl-gib*'
put /etc/profile.d/muster-nccl.sh <<-'END'
	if [ -n "$BASH_VERSION" ]; then . /usr/local/gib/scripts/set_nccl_env.sh; fi
	export LD_LIBRARY_PATH="/usr/local/gib/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
END
