package e2e

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

var testScheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(resourcesv1alpha1.AddToScheme(scheme))
	utilruntime.Must(graftv1alpha1.AddToScheme(scheme))
	return scheme
}()

// cluster is a control plane with its administrator's uncached client.
type cluster struct {
	*controlplane.ControlPlane
	client.Client
}

func clusterOf(plane *controlplane.ControlPlane) *cluster {
	GinkgoHelper()
	return &cluster{plane, must(client.New(plane.Config, client.Options{Scheme: testScheme, FieldOwner: "e2e"}))}
}

// newCluster starts a control plane for this spec alone. It costs seconds of CPU.
func newCluster(opts controlplane.Options) *cluster {
	GinkgoHelper()
	plane := must(controlplane.Start(opts))
	DeferCleanup(plane.Stop)
	return clusterOf(plane)
}

// uniqueName is for what no namespace keeps apart: classes, users, API groups and cluster-scoped objects.
func uniqueName(prefix string) string { return prefix + "-" + rand.String(6) }

// newNamespace makes a namespace of one fresh name in the source, the target and any further clusters.
// If the spec fails, it shows that namespace's ManagedResources and what the shared graft logged about it.
func newNamespace(further ...*cluster) string {
	GinkgoHelper()
	name := uniqueName("e2e")
	for _, c := range append([]*cluster{source, target}, further...) {
		c.createNamespace(name)
	}
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			describeNamespace(name)
		}
		emptyNamespace(name)
	})
	return name
}

// emptyNamespace stops leftovers from keeping the shared graft busy. It does not
// wait, and it leaves the namespace, whose deletion costs a hundred requests.
func emptyNamespace(name string) {
	for _, kind := range []string{"ManagedResourceSet", "ManagedResource", "Target"} {
		all := source.object(kind, name, "").stub()
		_ = source.DeleteAllOf(ctx, all, client.InNamespace(name)) // The spec's verdict does not hang on tidying up.
	}
}

func describeNamespace(name string) {
	var list resourcesv1alpha1.ManagedResourceList
	Expect(source.List(ctx, &list, client.InNamespace(name))).To(Succeed())
	for _, mr := range list.Items {
		GinkgoWriter.Println(describe(&mr))
	}
	log := string(must(os.ReadFile(shared.Log)))
	log, crash, _ := strings.Cut(log, "\npanic: ")
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(log)), func(line string) bool { return !strings.Contains(line, name) })
	GinkgoWriter.Printf("The shared graft's log about %s:\n%s\n%s", name, controlplane.Tail(strings.Join(lines, ""), 40), crash)
}

func (c *cluster) createNamespace(name string) {
	GinkgoHelper()
	Expect(c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
}

// create makes objects by hand, as the field manager "e2e", and returns the last. $NS stands for namespace.
func (c *cluster) create(namespace string, manifests ...string) *object {
	GinkgoHelper()
	return c.createAs("e2e", namespace, manifests...)
}

// createAs is create with another field manager, such as "kubectl-create".
func (c *cluster) createAs(manager, namespace string, manifests ...string) (last *object) {
	GinkgoHelper()
	for _, u := range parseManifests(joinManifests(namespace, manifests...)) {
		Expect(c.Create(ctx, u, client.FieldOwner(manager))).To(Succeed())
		last = c.object(u.GetAPIVersion()+"/"+u.GetKind(), u.GetNamespace(), u.GetName())
	}
	return last
}

// requests returns what the audit log shows of one user in one namespace; "" means everywhere.
func (c *cluster) requests(user, namespace string) []controlplane.Request {
	GinkgoHelper()
	var matching []controlplane.Request
	for _, r := range must(c.Requests()) {
		if r.User == user && (namespace == "" || r.Namespace == namespace) {
			matching = append(matching, r)
		}
	}
	return matching
}

// writes is requests without reads and dry runs. Refused writes count.
func (c *cluster) writes(user, namespace string) []controlplane.Request {
	GinkgoHelper()
	return slices.DeleteFunc(c.requests(user, namespace), func(r controlplane.Request) bool { return !r.IsWrite() })
}

// adminKubeconfig returns the file of an all-powerful user, whose name tells it apart in the audit log.
func (c *cluster) adminKubeconfig(user string) string {
	GinkgoHelper()
	return must(c.NewUser(user, controlplane.Masters)).Kubeconfig
}

// newRelay returns a relay to the cluster, and the kubeconfig of an all-powerful user who goes through it.
func (c *cluster) newRelay(user string) (*controlplane.Relay, string) {
	GinkgoHelper()
	relay := must(c.StartRelay())
	DeferCleanup(relay.Stop)
	return relay, must(relay.NewUser(user, controlplane.Masters)).Kubeconfig
}

func parseManifests(text string) []*unstructured.Unstructured {
	GinkgoHelper()
	var objects []*unstructured.Unstructured
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		Expect(err).NotTo(HaveOccurred())
		u := &unstructured.Unstructured{}
		Expect(utilyaml.Unmarshal(document, &u.Object)).To(Succeed())
		if len(u.Object) > 0 {
			objects = append(objects, u)
		}
	}
}

// sharedPath returns a path under ../shared, which is no part of the repository, or skips the spec.
func sharedPath(elements ...string) string {
	GinkgoHelper()
	path := filepath.Join(must(controlplane.RepositoryRoot()), "..", "shared", filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		Skip("needs third-party files that are kept outside the repository: " + err.Error())
	}
	return path
}
