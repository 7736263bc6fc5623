package premises

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	_ "embed"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

//go:embed controlplane.sh
var controlPlaneScript string

const (
	controlPlane        = "control-plane"
	controlPlaneAddress = "10.77.255.1"
	// Secret is the name of the kubeconfig in Secret Manager.
	Secret = "kubeconfig"
)

// Kubernetes starts a control plane, unless the site has one, and waits until it
// can run pods. An administrator's kubeconfig goes into Secret Manager and into
// dir, as head.kubeconfig. It returns the path of another, for this computer.
func (s Site) Kubernetes(ctx context.Context, dir string) (kubeconfig string, err error) {
	if err := s.prepare(ctx); err != nil {
		return "", err
	}
	all, err := s.metadata(ctx)
	if err != nil {
		return "", err
	}
	files := all[controlPlane]
	if files == nil {
		files = credentials{"startup-script": controlPlaneScript}.issue()
		if err := s.start(ctx, controlPlane, "n2-standard-4", controlPlaneAddress, files); err != nil {
			return "", err
		}
	}
	proxy, err := url.Parse(s.URL)
	if err != nil {
		return "", err
	}
	proxy.User = url.UserPassword(s.Project, s.Zone)
	if err := s.await(ctx, controlPlane, func() error { return credentials(files).ready(ctx, proxy) }); err != nil {
		return "", err
	}
	if kubeconfig, err = filepath.Abs(filepath.Join(dir, "kubeconfig")); err != nil {
		return "", err
	}
	return kubeconfig, errors.Join(
		control.New(s.URL).AddSecret(ctx, control.Secret{Project: s.Project, Name: Secret, Text: files["kubeconfig"]}),
		os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "head.kubeconfig"), []byte(files["kubeconfig"]), 0o600),
		os.WriteFile(kubeconfig, []byte(credentials(files).kubeconfig(controlPlane, proxy.String())), 0o600),
	)
}

// credentials are the control plane's files, by name.
type credentials map[string]string

func (c credentials) issue() credentials {
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "kubernetes"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	var signer *ecdsa.PrivateKey
	add := func(name string, template *x509.Certificate) {
		// None of these fails for such a key.
		key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if signer == nil {
			signer = key
		}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(10, 0, 0)
		certificate, _ := x509.CreateCertificate(rand.Reader, template, authority, key.Public(), signer)
		private, _ := x509.MarshalECPrivateKey(key)
		c[name+"-crt"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
		c[name+"-key"] = string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}))
	}
	add("ca", authority)
	add("server", &x509.Certificate{Subject: pkix.Name{CommonName: controlPlane}, DNSNames: []string{controlPlane}, IPAddresses: []net.IP{net.ParseIP(controlPlaneAddress)}})
	add("admin", &x509.Certificate{Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}})
	c["kubeconfig"] = c.kubeconfig(controlPlaneAddress, "")
	return c
}

func (c credentials) kubeconfig(host, proxy string) string {
	text, _ := json.MarshalIndent(object{
		"apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
		"clusters": []object{{"name": "sandbox", "cluster": object{"server": "https://" + host + ":6443", "proxy-url": proxy, "certificate-authority-data": []byte(c["ca-crt"])}}},
		"users":    []object{{"name": "admin", "user": object{"client-certificate-data": []byte(c["admin-crt"]), "client-key-data": []byte(c["admin-key"])}}},
		"contexts": []object{{"name": "sandbox", "context": object{"cluster": "sandbox", "user": "admin"}}},
	}, "", "  ") // It holds only text and lists.
	return string(text) + "\n"
}

// ready looks for the account that a pod needs, which the controller manager makes.
func (c credentials) ready(ctx context.Context, proxy *url.URL) error {
	admin, err := tls.X509KeyPair([]byte(c["admin-crt"]), []byte(c["admin-key"]))
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{admin}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(c["ca-crt"]))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+controlPlane+":6443/api/v1/namespaces/default/serviceaccounts/default", nil)
	if err != nil {
		return err
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: config, DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}
