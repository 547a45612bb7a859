package controlplane

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	caCertFile      = "ca.crt"
	caKeyFile       = "ca.key"
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
)

// authority signs the certificates of one control plane's servers and users.
type authority struct {
	cert    *x509.Certificate
	certPEM []byte
	key     crypto.PrivateKey
}

// keyPair is a certificate and its key, as PEM.
type keyPair struct{ cert, key []byte }

func createAuthority(dir string) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: filepath.Base(dir)}, key)
	if err != nil {
		return nil, err
	}
	pair, err := encode(ca.Raw, key)
	if err != nil {
		return nil, err
	}
	return &authority{cert: ca, certPEM: pair.cert, key: key}, errors.Join(
		os.WriteFile(filepath.Join(dir, caCertFile), pair.cert, 0o600),
		os.WriteFile(filepath.Join(dir, caKeyFile), pair.key, 0o600),
	)
}

func loadAuthority(dir string) (*authority, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, caCertFile), filepath.Join(dir, caKeyFile))
	if err != nil {
		return nil, err
	}
	certPEM, err := cert.EncodeCertificates(pair.Leaf)
	return &authority{cert: pair.Leaf, certPEM: certPEM, key: pair.PrivateKey}, err
}

// issue makes a certificate that identifies a user, or a server on loopback.
func (a *authority) issue(name string, groups ...string) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    a.cert.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames:    []string{"localhost"},
	}, a.cert, key.Public(), a.key)
	if err != nil {
		return keyPair{}, err
	}
	return encode(der, key)
}

func (a *authority) issueTLS(name string, groups ...string) (tls.Certificate, error) {
	pair, err := a.issue(name, groups...)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(pair.cert, pair.key)
}

func (a *authority) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.cert)
	return pool
}

func encode(der []byte, key crypto.PrivateKey) (keyPair, error) {
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: certPEM, key: keyPEM}, errors.Join(certErr, keyErr)
}
