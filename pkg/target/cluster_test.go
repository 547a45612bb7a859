package target

import (
	"context"
	"net/http"
	"net/http/httptest"
	"runtime"
	"weak"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

var _ = It("frees a connection that is closed", func(ctx context.Context) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	cluster, err := Connect(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, Options{})
	Expect(err).NotTo(HaveOccurred())
	cluster.AwaitProbe(ctx)
	cluster.Close()
	closed := weak.Make(cluster)
	Eventually(func() bool { runtime.GC(); return closed.Value() == nil }, "10s").Should(BeTrue())
})
