package harness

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
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/graft/graft/test/controlplane"
)

const (
	// The shared graft's --cluster-id, its --sync-period, and its name in both audit logs.
	SharedClusterID  = "e2e"
	SharedSyncPeriod = 5 * time.Second
	SharedUser       = "graft"
)

// The context of all requests, the two shared clusters, and the shared graft.
var (
	Ctx    = context.Background()
	Source *Cluster
	Target *Cluster
	Shared SharedState
)

// SharedState is what the first ginkgo process, which owns the servers, tells the others.
type SharedState struct {
	SourceDir, TargetDir string
	ThirdURL             string // Starts the third cluster on the first request, and answers with its folder.
	Binary, Log          string
	MetricsURL           string
}

// StartShared starts the shared servers and graft, in the first ginkgo process. Its result is for AttachShared.
func StartShared() []byte {
	return Must(json.Marshal(startShared()))
}

// AttachShared sets Source, Target and Shared, in every ginkgo process.
func AttachShared(data []byte) {
	ctrllog.SetLogger(GinkgoLogr)
	ResetEventuallyTimeout()
	SetDefaultEventuallyPollingInterval(150 * time.Millisecond)
	SetDefaultConsistentlyDuration(time.Second)
	SetDefaultConsistentlyPollingInterval(150 * time.Millisecond)

	Expect(json.Unmarshal(data, &Shared)).To(Succeed())
	Source = ClusterOf(Must(controlplane.Attach(Shared.SourceDir)))
	Target = ClusterOf(Must(controlplane.Attach(Shared.TargetDir)))
}

// ResetEventuallyTimeout undoes a change of how long Eventually waits.
func ResetEventuallyTimeout() {
	SetDefaultEventuallyTimeout(Must(time.ParseDuration(cmp.Or(os.Getenv("GOMEGA_DEFAULT_EVENTUALLY_TIMEOUT"), "90s"))))
}

// Cleanups that the first process registers here run once all processes have finished.
func startShared() SharedState {
	startSource, startTarget := inBackground(controlplane.Options{Audit: true}), inBackground(sharedOptions)
	binary := Must(controlplane.GraftBinary())
	sourcePlane, targetPlane := Must(startSource()), Must(startTarget())

	log := Must(os.Create(filepath.Join(sourcePlane.Dir, "graft.log")))
	DeferCleanup(log.Close)
	graft := Must(controlplane.StartGraft(controlplane.GraftOptions{Output: log, Flags: []string{
		"--kubeconfig=" + Must(sourcePlane.NewUser(SharedUser, controlplane.Masters)).Kubeconfig,
		"--target-kubeconfig=" + Must(targetPlane.NewUser(SharedUser, controlplane.Masters)).Kubeconfig,
		"--cluster-id=" + SharedClusterID,
		"--sync-period=" + SharedSyncPeriod.String(),
		"--install-crds",
	}}))
	DeferCleanup(func() {
		Expect(graft.Terminate()).To(BeZero(), "the shared graft did not stop cleanly:\n%s", controlplane.Tail(graft.Logs(), 100))
	})
	Expect(graft.WaitReady()).To(Succeed())
	// Only now that graft has installed its CRDs: a garbage collector takes up to 30 s to notice later ones.
	Expect(sourcePlane.StartControllers(controlplane.DefaultControllers...)).To(Succeed())
	showSettings(ClusterOf(sourcePlane))

	return SharedState{
		SourceDir: sourcePlane.Dir, TargetDir: targetPlane.Dir, ThirdURL: serveThird(),
		Binary: binary, Log: log.Name(), MetricsURL: graft.MetricsURL,
	}
}

// showSettings has the shared graft serve a ManagedResource that is listed before all others. No graft here has a
// Lease to tell it by, so a plan in a new namespace would otherwise take the settings of some other spec's graft.
func showSettings(source *Cluster) {
	const namespace = "0-shared"
	ResetEventuallyTimeout()
	source.CreateNamespace(namespace)
	DraftBundle(namespace, "settings").In(source).Create().WaitApplied()
}

var sharedOptions = controlplane.Options{Controllers: controlplane.DefaultControllers, Audit: true}

// inBackground starts a shared control plane, and returns the function that waits for it.
func inBackground(options controlplane.Options) func() (*controlplane.ControlPlane, error) {
	start := sync.OnceValues(func() (*controlplane.ControlPlane, error) { return controlplane.Start(options) })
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

// Third returns one more shared cluster, which is started only if a spec asks for it.
var Third = sync.OnceValue(func() *Cluster {
	return ClusterOf(Must(controlplane.Attach(HTTPGet(Shared.ThirdURL))))
})

// HTTPGet returns the body at url, and fails the spec unless the answer is 200.
func HTTPGet(url string) string {
	GinkgoHelper()
	response, err := http.Get(url)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	Expect(response).To(HaveHTTPStatus(http.StatusOK))
	return string(Must(io.ReadAll(response.Body)))
}

// Must fails the spec on an error. Inside Eventually, use the Gomega that it passes instead.
func Must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
