package externalgrpc

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// maxReply has room for a group of a few hundred thousand machines.
const maxReply = 32 << 20

// config is Cluster Autoscaler's file for this provider.
type config struct {
	Address string          `json:"address"`
	Key     string          `json:"key"`
	Cert    string          `json:"cert"`
	CACert  string          `json:"cacert"`
	Timeout metav1.Duration `json:"grpc_timeout"`
}

func parseConfig(text []byte) (config, error) {
	c := config{Timeout: metav1.Duration{Duration: 5 * time.Second}}
	if err := yaml.UnmarshalStrict(text, &c); err != nil {
		return c, err
	}
	if _, _, err := net.SplitHostPort(c.Address); err != nil && !strings.Contains(c.Address, ":/") {
		return c, fmt.Errorf("address must be HOST:PORT, not %q", c.Address)
	}
	if (c.Cert == "") != (c.Key == "") {
		return c, errors.New("cert and key go together")
	}
	if c.Timeout.Duration <= 0 {
		return c, errors.New("grpc_timeout must be positive")
	}
	return c, nil
}

func (c config) plain() bool { return c.Cert == "" && c.CACert == "" }

func (c config) dial() (*grpc.ClientConn, error) {
	transport, err := c.credentials()
	if err != nil {
		return nil, err
	}
	// No write is safe to repeat, whatever a service config may ask for.
	return grpc.NewClient(c.Address, grpc.WithTransportCredentials(transport), grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(passThrough{}), grpc.MaxCallRecvMsgSize(maxReply)))
}

func (c config) credentials() (credentials.TransportCredentials, error) {
	if c.plain() {
		return insecure.NewCredentials(), nil
	}
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CACert != "" {
		pem, err := os.ReadFile(c.CACert)
		if err != nil {
			return nil, fmt.Errorf("cacert: %w", err)
		}
		settings.RootCAs = x509.NewCertPool()
		if !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacert: %s holds no PEM certificate", c.CACert)
		}
	}
	if c.Cert != "" {
		// The pair is read for each connection, so that a renewed one needs no restart.
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
			return &pair, err
		}
		if _, err := settings.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
	}
	return credentials.NewTLS(settings), nil
}
