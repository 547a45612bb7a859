package credentials

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

var _ = Describe("a plugin", func() {
	DescribeTable("fails without a word of its output",
		func(ctx context.Context, script, cause string) {
			plugin, _ := scriptPlugin(script, "")
			Expect(plugin.run(ctx, Credential{})).Error().To(MatchError(And(ContainSubstring(cause), Not(ContainSubstring("hush")))))
		},
		Entry(nil, "answer hush; echo hush >&2; exit 3", "exit status 3"),
		Entry(nil, "true", "no ExecCredential"),
		Entry(nil, "echo hush", "no ExecCredential"),
		Entry(nil, "yes hush", "more than 1 MiB"),
		Entry(nil, "answer", "neither a token nor"),
		Entry(nil, "echo '{apiVersion: hush, status: {token: hush}}'", "not of the provider's apiVersion"),
		Entry(nil, "echo '{apiVersion: "+v1+", status: {clientCertificateData: hush}}'", "not a matching pair"),
		Entry(nil, "echo '{apiVersion: "+v1+", status: {token: hush, expirationTimestamp: hush}}'", "no ExecCredential"),
		Entry(nil, "echo '{apiVersion: "+v1+`, status: {token: hush, expirationTimestamp: "2020-01-01T00:00:00Z"}}'`, "expired already"),
		Entry(nil, `printf %s '{apiVersion: `+v1+`, status: {token: "hush\n"}}'`, "line break"),
	)

	It("is told of the cluster as by client-go", func(ctx context.Context) {
		plugin, dir := scriptPlugin(`echo "$KUBERNETES_EXEC_INFO" > $DIR/info; answer one`, "")
		Expect(plugin.run(ctx, Credential{})).To(HaveField("Token", "one"))
		Expect(os.ReadFile(filepath.Join(dir, "info"))).To(MatchJSON(`{"kind": "ExecCredential", "apiVersion": "` + v1 + `",
			"spec": {"interactive": false, "cluster": {"server": "https://127.0.0.1:6443", "config": {"clusterName": "eu"}}}}`))
	})

	It("is ended at its deadline, with its children", func(ctx context.Context) {
		plugin, dir := scriptPlugin("while echo >> $DIR/beats; do sleep 0.02; done & wait", "timeout: 1s")
		Expect(plugin.run(ctx, Credential{})).Error().To(MatchError(ContainSubstring("did not end within 1s")))
		beats := func() []byte { return must(os.ReadFile(filepath.Join(dir, "beats"))) }
		Consistently(beats, "200ms").Should(Equal(beats()))
	})

	It("does not wait for its turn without end", func(ctx context.Context) {
		plugin, _ := scriptPlugin("answer one", "maxConcurrent: 1, timeout: 50ms")
		plugin.provider.slots <- struct{}{}
		Expect(plugin.run(ctx, Credential{})).Error().To(MatchError(ContainSubstring("no turn within 100ms")))
	})

	It("runs only so often at once", func(ctx context.Context) {
		plugin, dir := scriptPlugin("touch $DIR/run-$$; until [ -e $DIR/go ]; do sleep 0.02; done; answer one", "maxConcurrent: 2")
		started := func() ([]string, error) { return filepath.Glob(filepath.Join(dir, "run-*")) }
		var runs sync.WaitGroup
		for range 5 {
			runs.Go(func() {
				defer GinkgoRecover()
				must(plugin.run(ctx, Credential{}))
			})
		}
		Eventually(started, "20s").Should(HaveLen(2))
		Consistently(started, "200ms").Should(HaveLen(2))
		Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(Succeed())
		runs.Wait()
		Expect(started()).To(HaveLen(5))
	})
})

var _ = Describe("a request with a plugin's token", func() {
	// The plugin's nth token is the number n.
	connect := func(handle http.HandlerFunc) (post func() (int, error), runs func() int) {
		server := httptest.NewServer(handle)
		DeferCleanup(server.Close)
		plugin, dir := scriptPlugin("echo >> $DIR/runs; answer $(wc -l < $DIR/runs)", "")
		login := NewLogin(func() {})
		DeferCleanup(login.Close)
		login.UsePlugin(plugin)
		client := &http.Client{Transport: must(login.Transport(&rest.Config{Host: server.URL}))}
		post = func() (int, error) {
			response, err := client.Post(server.URL, "text/plain", strings.NewReader("body"))
			if err != nil {
				return 0, err
			}
			return response.StatusCode, response.Body.Close()
		}
		return post, func() int { return len(must(os.ReadFile(filepath.Join(dir, "runs")))) }
	}

	It("is sent again, whole, with a new one after a 401", func() {
		post, runs := connect(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); r.Header.Get("Authorization") != "Bearer 2" || string(body) != "body" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		Expect([]int{must(post()), must(post()), runs()}).To(Equal([]int{http.StatusOK, http.StatusOK, 2}))
	})

	It("does not run the plugin for each 401", func() {
		post, runs := connect(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
		start := time.Now()
		for range 50 {
			Expect(post()).To(Equal(http.StatusUnauthorized))
		}
		Expect(runs()).To(BeNumerically("<=", 2+time.Since(start)/firstRetry))
	})

	It("follows no redirect to another server", func() {
		var reached atomic.Bool
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
		defer other.Close()
		post, _ := connect(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		})
		Expect(post()).Error().To(MatchError(errRedirected))
		Expect(reached.Load()).To(BeFalse())
	})
})
