package grpctest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/neap/neap/internal/expect"
)

// certify writes cert.pem and key.pem into dir: one self-signed pair that serves as the authority,
// the server and the client. It returns the settings of a server that demands it.
func certify(t testing.TB, dir string) *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	expect.Must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	expect.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	expect.Must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	expect.Must(t, os.WriteFile(filepath.Join(dir, "cert.pem"), certPEM, 0o600))
	expect.Must(t, os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(certPEM)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: clients,
	}
}
