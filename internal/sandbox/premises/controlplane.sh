#!/bin/bash
# Boots a Kubernetes control plane that lets kubelets join as kubeadm's does.
set -eu
mkdir -p /etc/kubernetes
cd /etc/kubernetes
for file in ca-crt ca-key server-crt server-key admin-crt admin-key kubeconfig; do
	curl --fail --silent --header 'Metadata-Flavor: Google' --output "$file" "http://$GCE_METADATA_HOST/computeMetadata/v1/instance/attributes/$file"
done
keep() {
	while :; do
		"$@" >>"/var/log/$1.log" 2>&1 || echo "$1 has ended: $(tail -n 1 "/var/log/$1.log")"
		sleep 1
	done &
}
keep etcd --data-dir /var/lib/etcd --unsafe-no-fsync
keep kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$(hostname -i)" --service-cluster-ip-range=10.96.0.0/16 \
	--tls-cert-file=server-crt --tls-private-key-file=server-key --client-ca-file=ca-crt \
	--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth \
	--service-account-issuer=https://kubernetes.default.svc --service-account-key-file=ca-key --service-account-signing-key-file=ca-key \
	--kubelet-client-certificate=admin-crt --kubelet-client-key=admin-key --kubelet-preferred-address-types=InternalIP
until kubectl --kubeconfig kubeconfig get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done
keep kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --controllers='*,tokencleaner' \
	--service-account-private-key-file=ca-key --root-ca-file=ca-crt --cluster-signing-cert-file=ca-crt --cluster-signing-key-file=ca-key
keep kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
