// Package e2e tests the built binary against real control planes.
//
// All specs, in however many ginkgo processes, share one source, one target and
// one graft, and keep apart by namespace. That keeps the suite within minutes on
// two cores; the price is that a spec that changes a whole cluster needs its own.
package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/graft/graft/test/controlplane"
)

const (
	// The shared graft's --cluster-id, its --sync-period, and its name in both audit logs.
	sharedClusterID  = "e2e"
	sharedSyncPeriod = 5 * time.Second
	sharedUser       = "graft"
)

var (
	ctx            = context.Background()
	source, target *cluster
	shared         sharedState
)

// sharedState is what the first ginkgo process, which owns the servers, tells the others.
type sharedState struct {
	SourceDir, TargetDir string
	ThirdURL             string // Starts the third cluster on the first request, and answers with its folder.
	Binary, Log          string
	MetricsURL           string
}

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "graft")
}

var _ = SynchronizedBeforeSuite(func() []byte {
	return must(json.Marshal(startShared()))
}, func(data []byte) {
	ctrllog.SetLogger(GinkgoLogr)
	resetEventuallyTimeout()
	SetDefaultEventuallyPollingInterval(150 * time.Millisecond)
	SetDefaultConsistentlyDuration(time.Second)
	SetDefaultConsistentlyPollingInterval(150 * time.Millisecond)

	Expect(json.Unmarshal(data, &shared)).To(Succeed())
	source = clusterOf(must(controlplane.Attach(shared.SourceDir)))
	target = clusterOf(must(controlplane.Attach(shared.TargetDir)))
})

func resetEventuallyTimeout() {
	SetDefaultEventuallyTimeout(must(time.ParseDuration(cmp.Or(os.Getenv("GOMEGA_DEFAULT_EVENTUALLY_TIMEOUT"), "90s"))))
}

// Cleanups that the first process registers here run once all processes have finished.
func startShared() sharedState {
	startSource, startTarget := inBackground(), inBackground()
	binary := must(controlplane.GraftBinary())
	sourcePlane, targetPlane := must(startSource()), must(startTarget())

	log := must(os.Create(filepath.Join(sourcePlane.Dir, "graft.log")))
	DeferCleanup(log.Close)
	graft := must(controlplane.StartGraft(controlplane.GraftOptions{Output: log, Flags: []string{
		"--kubeconfig=" + must(sourcePlane.NewUser(sharedUser, controlplane.Masters)).Kubeconfig,
		"--target-kubeconfig=" + must(targetPlane.NewUser(sharedUser, controlplane.Masters)).Kubeconfig,
		"--cluster-id=" + sharedClusterID,
		"--sync-period=" + sharedSyncPeriod.String(),
		"--install-crds",
	}}))
	DeferCleanup(func() {
		Expect(graft.Terminate()).To(BeZero(), "the shared graft did not stop cleanly:\n%s", controlplane.Tail(graft.Logs(), 100))
	})
	Expect(graft.WaitReady()).To(Succeed())

	return sharedState{
		SourceDir: sourcePlane.Dir, TargetDir: targetPlane.Dir, ThirdURL: serveThird(),
		Binary: binary, Log: log.Name(), MetricsURL: graft.MetricsURL,
	}
}

var sharedOptions = controlplane.Options{Controllers: controlplane.DefaultControllers, Audit: true}

// inBackground starts a shared control plane, and returns the function that waits for it.
func inBackground() func() (*controlplane.ControlPlane, error) {
	start := sync.OnceValues(func() (*controlplane.ControlPlane, error) { return controlplane.Start(sharedOptions) })
	go start() //nolint:errcheck // The caller gets the same result.
	DeferCleanup(func() error {
		plane, err := start()
		if err != nil {
			return err
		}
		return plane.Stop()
	})
	return start
}

func serveThird() string {
	var (
		mu    sync.Mutex
		plane *controlplane.ControlPlane
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if plane == nil {
			var err error
			if plane, err = controlplane.Start(sharedOptions); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
		}
		_, _ = io.WriteString(w, plane.Dir) // The asker reports a broken answer.
	}))
	DeferCleanup(func() {
		server.Close()
		if plane != nil {
			Expect(plane.Stop()).To(Succeed())
		}
	})
	return server.URL
}

// third returns one more shared cluster, which is started only if a spec asks for it.
var third = sync.OnceValue(func() *cluster {
	return clusterOf(must(controlplane.Attach(httpGet(shared.ThirdURL))))
})

func httpGet(url string) string {
	GinkgoHelper()
	response, err := http.Get(url)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	Expect(response).To(HaveHTTPStatus(http.StatusOK))
	return string(must(io.ReadAll(response.Body)))
}

// must fails the spec on an error. Inside Eventually, use the Gomega that it passes instead.
func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
