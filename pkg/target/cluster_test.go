package target

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"weak"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

var _ = It("frees a connection that is closed with a request open", func() {
	GinkgoT().Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "1") // The timer of the ping, which holds a closed connection once more.
	asked := make(chan struct{}, 100)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/version" {
			return
		}
		w.(http.Flusher).Flush()
		asked <- struct{}{}
		<-request.Context().Done()
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	var closed []weak.Pointer[connection]
	for range 20 {
		cluster, err := Connect(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, Options{})
		Expect(err).NotTo(HaveOccurred())
		<-asked
		cluster.dialer.CloseAll() // The connection ends before its request, as it may under a watch.
		cluster.Close()
		closed = append(closed, weak.Make(cluster.connection))
	}
	Eventually(func() int {
		runtime.GC()
		closed = slices.DeleteFunc(closed, func(c weak.Pointer[connection]) bool { return c.Value() == nil })
		return len(closed)
	}, "20s").Should(BeZero())
})
