package controlplane

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// UserKubeconfig writes a kubeconfig file for a user and returns its path. The
// user has only the permissions that RBAC gives to that name and those groups.
func (cp *ControlPlane) UserKubeconfig(name string, groups ...string) (string, error) {
	pair, err := cp.ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return "", err
	}
	return cp.writeKubeconfig(&clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}, "default")
}

// ServiceAccountKubeconfig writes a kubeconfig file with a token for an
// existing ServiceAccount and returns its path.
func (cp *ControlPlane) ServiceAccountKubeconfig(ctx context.Context, namespace, name string) (string, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(validity.Seconds()))},
	}
	token, err := cp.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("request a token for %s/%s: %w", namespace, name, err)
	}
	return cp.writeKubeconfig(&clientcmdapi.AuthInfo{Token: token.Status.Token}, namespace)
}

// ServingCertificate issues a certificate for a server on ip, such as an
// admission webhook that is registered by URL with CABundle.
func (cp *ControlPlane) ServingCertificate(ip net.IP) (KeyPair, error) {
	return cp.ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: ip.String()},
		IPAddresses: []net.IP{ip},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// CABundle returns, as PEM, the authority behind every certificate issued here.
func (cp *ControlPlane) CABundle() []byte { return cp.ca.certPEM }

func (cp *ControlPlane) writeKubeconfig(user *clientcmdapi.AuthInfo, namespace string) (string, error) {
	const name = "holdfast-test"
	file, err := os.CreateTemp(cp.Dir, "kubeconfig-")
	if err != nil {
		return "", err
	}
	if err := file.Close(); err != nil {
		return "", err
	}
	return file.Name(), clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + cp.apiAddr, CertificateAuthorityData: cp.ca.certPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, file.Name())
}
