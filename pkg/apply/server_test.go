package apply

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/apis"
	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
	"github.com/graft/graft/test/controlplane"
)

// One API server is both source and target. No controller manager runs, so a
// foreground delete ends only when a spec says so.
var (
	ctx     = context.Background()
	plane   *controlplane.ControlPlane
	relay   *controlplane.Relay
	admin   client.Client
	cluster *target.Cluster
)

var startServer = sync.OnceFunc(func() {
	plane = must(controlplane.Start(controlplane.Options{}))
	relay = must(plane.StartRelay())
	scheme := runtime.NewScheme()
	Expect(corev1.AddToScheme(scheme)).To(Succeed())
	Expect(resourcesv1alpha1.AddToScheme(scheme)).To(Succeed())
	Expect(graftv1alpha1.AddToScheme(scheme)).To(Succeed())
	admin = must(client.New(plane.Config, client.Options{Scheme: scheme}))
	for _, file := range must(fs.Glob(apis.CRDs, "crds/*.yaml")) {
		define(string(must(apis.CRDs.ReadFile(file))))
	}
	cluster = must(target.Connect(must(relay.NewUser("graft", controlplane.Masters)).Config, target.Options{ManagedBy: resourcesv1alpha1.DefaultManagedBy}))
	Expect(cluster.AwaitProbe(ctx).Err).To(Succeed())
})

var _ = AfterSuite(func() {
	if cluster != nil {
		cluster.Close()
		relay.Stop()
	}
	if plane != nil {
		Expect(plane.Stop()).To(Succeed())
	}
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func eventually(actual any) AsyncAssertion {
	return Eventually(actual, time.Minute, 50*time.Millisecond)
}

// define creates or updates a CustomResourceDefinition, and waits for its kind.
func define(manifest string) {
	GinkgoHelper()
	definition := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal([]byte(manifest), definition)).To(Succeed())
	Expect(admin.Apply(ctx, client.ApplyConfigurationFromUnstructured(definition), client.FieldOwner("test"))).To(Succeed())
	eventually(func() error {
		_, err := admin.RESTMapper().RESTMapping(plan.DefinedKind(definition))
		return err
	}).Should(Succeed())
}

// fixture is a ManagedResource in a namespace of its own. Between passes it has
// only its stored inventory, as after a restart.
type fixture struct {
	ns       string
	mr       *resourcesv1alpha1.ManagedResource
	settings plan.Settings
	peers    func(*Peers)
	options  Options
	dryRun   bool
	inSource bool
	// losesOutcome stores what is recorded before a pass but not its outcome, as a crash does.
	losesOutcome bool

	mu       sync.Mutex
	requests []controlplane.Request
	hook     controlplane.Hook
}

func newFixture() *fixture {
	GinkgoHelper()
	startServer()
	f := &fixture{ns: "ns-" + rand.String(8), settings: plan.DefaultSettings(), peers: func(*Peers) {}}
	f.mr = &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Namespace: f.ns, Name: "app"}}
	f.create("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}")
	relay.SetHook(func(e *controlplane.Exchange) {
		f.mu.Lock()
		hook := f.hook
		if e.Resource != "" && !e.IsProbe() {
			f.requests = append(f.requests, e.Request)
		}
		f.mu.Unlock()
		if hook != nil {
			defer GinkgoRecover()
			hook(e)
		}
	})
	return f
}

func (f *fixture) intercept(hook controlplane.Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// failing answers every request for a resource with that code.
func failing(resource string, code int) controlplane.Hook {
	return func(e *controlplane.Exchange) {
		if e.Resource == resource {
			e.Fail(code)
		}
	}
}

// sent returns the requests of the last pass that are chosen, as "delete configmaps/a".
func (f *fixture) sent(chosen func(controlplane.Request) bool) (lines []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.requests {
		if chosen(request) {
			lines = append(lines, request.Verb+" "+request.Resource+"/"+request.Name)
		}
	}
	return lines
}

func (f *fixture) writes() []string { return f.sent(controlplane.Request.IsWrite) }

func (f *fixture) parse(manifest string) *unstructured.Unstructured {
	GinkgoHelper()
	object := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "$NS", f.ns)), object)).To(Succeed())
	if object.GetNamespace() == "" {
		object.SetNamespace(f.ns)
	}
	return object
}

func (f *fixture) create(manifests ...string) {
	GinkgoHelper()
	for _, manifest := range manifests {
		Expect(admin.Create(ctx, f.parse(manifest))).To(Succeed())
	}
}

// live returns the object that a manifest names, or nil.
func (f *fixture) live(manifest string) *unstructured.Unstructured {
	GinkgoHelper()
	object := f.parse(manifest)
	err := admin.Get(ctx, client.ObjectKeyFromObject(object), object)
	if Expect(client.IgnoreNotFound(err)).To(Succeed()); err != nil {
		return nil
	}
	return object
}

// intact reports whether an object exists and is not being deleted.
func (f *fixture) intact(manifest string) bool {
	GinkgoHelper()
	live := f.live(manifest)
	return live != nil && live.GetDeletionTimestamp() == nil
}

func (f *fixture) patch(manifest, patch string, manager ...string) {
	GinkgoHelper()
	Expect(admin.Patch(ctx, f.parse(manifest), client.RawPatch(types.MergePatchType, must(yaml.YAMLToJSON([]byte(patch)))),
		client.FieldOwner(append(manager, "kubectl-edit")[0]))).To(Succeed())
}

func (f *fixture) finishDeleting(manifest string) { f.patch(manifest, "metadata: {finalizers: null}") }

func (f *fixture) policy(name, value string) {
	metav1.SetMetaDataAnnotation(&f.mr.ObjectMeta, graftv1alpha1.Prefix+name, value)
}

func (f *fixture) stored() inventory.Inventory { return inventory.Read(f.mr.Status.Resources) }

func (f *fixture) store(entries inventory.Inventory) {
	if !f.dryRun {
		f.mr.Status.Resources = entries.References(inventory.Budget(f.mr))
	}
}

func (f *fixture) applier() *Applier {
	GinkgoHelper()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = nil
	peers := &Peers{Self: client.ObjectKeyFromObject(f.mr), Live: admin, Namespaces: []string{f.ns}, Locate: func(string, string) Place { return SameCluster }}
	f.peers(peers)
	return &Applier{Cluster: cluster, Owner: must(plan.NewOwner(f.mr, f.settings, f.inSource)), Peers: peers, DryRun: f.dryRun}
}

func (f *fixture) prepare(texts ...string) Change {
	GinkgoHelper()
	var manifests []bundle.Manifest
	for _, text := range texts {
		manifests = append(manifests, bundle.Manifest{Object: f.parse(text)})
	}
	return must(f.applier().Prepare(ctx, manifests, f.stored(), inventory.Budget(f.mr)))
}

// converge runs one pass over a bundle.
func (f *fixture) converge(texts ...string) Outcome {
	GinkgoHelper()
	change, applier, options := f.prepare(texts...), f.applier(), f.options
	applier.NoteEarlierRuns(ctx, change)
	f.store(change.Recorded)
	options.Changed = change.Changed
	outcome := applier.Converge(ctx, change.Desired, change.Recorded, options)
	if outcome.Complete() {
		plan.Settle(outcome.Inventory)
	}
	return f.finish(outcome)
}

// apply is converge for a pass that has to succeed.
func (f *fixture) apply(texts ...string) Outcome {
	GinkgoHelper()
	outcome := f.converge(texts...)
	Expect(outcome.Complete()).To(BeTrue(), "%v", outcome.Results)
	return outcome
}

// remove runs one pass over a ManagedResource that leaves the cluster.
func (f *fixture) remove() Outcome {
	GinkgoHelper()
	leaving := plan.Leave(f.stored())
	f.store(leaving)
	return f.finish(f.applier().Remove(ctx, leaving, f.options))
}

func (f *fixture) finish(outcome Outcome) Outcome {
	if !f.losesOutcome {
		f.store(outcome.Inventory)
	}
	return outcome
}

// verbs reads "delete a" for each result, or "hold a: Protected" where something is in the way.
func verbs(outcome Outcome) (lines []string) {
	for _, result := range outcome.Results {
		line := fmt.Sprint(result.Verb, " ", result.Name)
		if result.Cause != "" {
			line += ": " + string(result.Cause)
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// manifest takes the top-level fields, and then the annotations, in flow style.
func manifest(apiVersion, kind, name, fields string, annotations ...string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: '%s', annotations: {%s}}, %s}", apiVersion, kind, name, strings.Join(annotations, ", "), fields)
}

func configMap(name string, annotations ...string) string {
	return manifest("v1", "ConfigMap", name, "data: {key: a}", annotations...)
}

func labelled(manifest, labels string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {labels: {"+labels+"}, ", 1)
}

const claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"

func volumeClaim(name string, annotations ...string) string {
	return labelled(manifest("v1", "PersistentVolumeClaim", name, claimSpec, annotations...), "app: db")
}

// statefulSet mounts a claim template of each name.
func statefulSet(templates []string, annotations ...string) string {
	claims, mounts := slices.Clone(templates), slices.Clone(templates)
	for i, name := range templates {
		claims[i], mounts[i] = fmt.Sprintf("{metadata: {name: %s}, %s}", name, claimSpec), fmt.Sprintf("{name: %[1]s, mountPath: /%[1]s}", name)
	}
	return manifest("apps/v1", "StatefulSet", "db", fmt.Sprintf(`spec: {selector: {matchLabels: {app: db}}, volumeClaimTemplates: [%s],
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: i, volumeMounts: [%s]}]}}}`,
		strings.Join(claims, ", "), strings.Join(mounts, ", ")), annotations...)
}
