// Command plugin is a credential plugin for tests. The file "mode" in $PLUGIN_DIR says what it does:
//
//	token         print the token in the file "token"
//	certificate   print a new certificate of $PLUGIN_USER, good for a few seconds, from the control plane in $PLUGIN_PLANE
//	fail          print the token to both streams, and fail
//	rubbish       print the token without an ExecCredential around it
//	hang          never end
//
// Each run adds its arguments and its environment to the file "runs" there.
package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"
)

const certificateLife = 6 * time.Second

type status struct {
	Token       string `json:"token,omitempty"`
	Certificate string `json:"clientCertificateData,omitempty"`
	Key         string `json:"clientKeyData,omitempty"`
}

func main() {
	runs := must(os.OpenFile(path("runs"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	must(fmt.Fprintln(runs, os.Args[1:], os.Environ()))
	switch mode := read("mode"); mode {
	case "token":
		answer(status{Token: read("token")})
	case "certificate":
		answer(newCertificate())
	case "fail":
		fmt.Println(read("token"))
		log.Fatal(read("token"))
	case "rubbish":
		fmt.Println(`{"status": ` + read("token"))
	case "hang":
		time.Sleep(10 * time.Minute)
	default:
		log.Fatalf("there is no mode %q", mode)
	}
}

func answer(s status) {
	var request struct{ APIVersion string }
	check(json.Unmarshal([]byte(os.Getenv("KUBERNETES_EXEC_INFO")), &request))
	fmt.Printf(`{"apiVersion": %q, "kind": "ExecCredential", "status": %s}`, request.APIVersion, must(json.Marshal(s)))
}

func newCertificate() status {
	plane := os.Getenv("PLUGIN_PLANE")
	ca := must(tls.LoadX509KeyPair(filepath.Join(plane, "ca.crt"), filepath.Join(plane, "ca.key")))
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(err)
	certificate := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: os.Getenv("PLUGIN_USER"), Organization: []string{"system:masters"}},
		NotBefore:   time.Now().Add(-time.Minute),
		NotAfter:    time.Now().Add(certificateLife),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, public, ca.PrivateKey))
	return status{
		Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		Key:         string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})),
	}
}

func path(name string) string { return filepath.Join(os.Getenv("PLUGIN_DIR"), name) }
func read(name string) string { return string(must(os.ReadFile(path(name)))) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
