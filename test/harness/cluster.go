package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// Scheme has the built-in kinds and graft's.
var Scheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(resourcesv1alpha1.AddToScheme(scheme))
	utilruntime.Must(graftv1alpha1.AddToScheme(scheme))
	return scheme
}()

// Cluster is a control plane with its administrator's uncached client.
type Cluster struct {
	*controlplane.ControlPlane
	client.Client
}

// ClusterOf gives a control plane its client.
func ClusterOf(plane *controlplane.ControlPlane) *Cluster {
	GinkgoHelper()
	return &Cluster{plane, Must(client.New(plane.Config, client.Options{Scheme: Scheme, FieldOwner: "e2e"}))}
}

// NewCluster starts a control plane for this spec alone. It costs seconds of CPU.
func NewCluster(opts controlplane.Options) *Cluster {
	GinkgoHelper()
	plane := Must(controlplane.Start(opts))
	DeferCleanup(plane.Stop)
	return ClusterOf(plane)
}

// UniqueName is for what no namespace keeps apart: classes, users, API groups and cluster-scoped objects.
func UniqueName(prefix string) string { return prefix + "-" + rand.String(6) }

// NewNamespace makes a namespace of one fresh name in the source, the target and any further clusters.
// If the spec fails, it shows that namespace's ManagedResources and what the shared graft logged about it.
func NewNamespace(further ...*Cluster) string {
	GinkgoHelper()
	name := UniqueName("e2e")
	for _, c := range append([]*Cluster{Source, Target}, further...) {
		c.CreateNamespace(name)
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
	for _, kind := range []string{"TargetDiscovery", "ManagedResourceSet", "ManagedResource", "Target"} {
		all := Source.Object(kind, name, "").Stub()
		_ = Source.DeleteAllOf(Ctx, all, client.InNamespace(name)) // The spec's verdict does not hang on tidying up.
	}
}

func describeNamespace(name string) {
	var list resourcesv1alpha1.ManagedResourceList
	Expect(Source.List(Ctx, &list, client.InNamespace(name))).To(Succeed())
	for _, mr := range list.Items {
		GinkgoWriter.Println(DescribeResource(&mr))
	}
	log := string(Must(os.ReadFile(Shared.Log)))
	log, crash, _ := strings.Cut(log, "\npanic: ")
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(log)), func(line string) bool { return !strings.Contains(line, name) })
	GinkgoWriter.Printf("The shared graft's log about %s:\n%s\n%s", name, controlplane.Tail(strings.Join(lines, ""), 40), crash)
}

func (c *Cluster) CreateNamespace(name string) {
	GinkgoHelper()
	Expect(c.Create(Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
}

// CreateObjects makes objects by hand, as the field manager "e2e", and returns the last. $NS stands for namespace.
func (c *Cluster) CreateObjects(namespace string, manifests ...string) *Object {
	GinkgoHelper()
	return c.CreateObjectsAs("e2e", namespace, manifests...)
}

// CreateObjectsAs is create with another field manager, such as "kubectl-create".
func (c *Cluster) CreateObjectsAs(manager, namespace string, manifests ...string) (last *Object) {
	GinkgoHelper()
	for _, u := range ParseManifests(JoinManifests(namespace, manifests...)) {
		Expect(c.Create(Ctx, u, client.FieldOwner(manager))).To(Succeed())
		last = c.Object(u.GetAPIVersion()+"/"+u.GetKind(), u.GetNamespace(), u.GetName())
	}
	return last
}

// RequestsBy returns what the audit log shows of one user in one namespace; "" means everywhere.
// It leaves out the one probe that names an object, which comes by the clock.
func (c *Cluster) RequestsBy(user, namespace string) []controlplane.Request {
	GinkgoHelper()
	var matching []controlplane.Request
	for _, r := range Must(c.Requests()) {
		if r.User == user && (namespace == "" || r.Namespace == namespace) && !r.IsReadBack() {
			matching = append(matching, r)
		}
	}
	return matching
}

// WritesBy is requests without reads and dry runs. Refused writes count.
func (c *Cluster) WritesBy(user, namespace string) []controlplane.Request {
	GinkgoHelper()
	return slices.DeleteFunc(c.RequestsBy(user, namespace), func(r controlplane.Request) bool { return !r.IsWrite() })
}

// AdminKubeconfig returns the file of an all-powerful user, whose name tells it apart in the audit log.
func (c *Cluster) AdminKubeconfig(user string) string {
	GinkgoHelper()
	return Must(c.NewUser(user, controlplane.Masters)).Kubeconfig
}

// SharedPath returns a path under ../shared, which is no part of the repository, or skips the spec.
func SharedPath(elements ...string) string {
	GinkgoHelper()
	path := filepath.Join(Must(controlplane.RepositoryRoot()), "..", "shared", filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		Skip("needs third-party files that are kept outside the repository: " + err.Error())
	}
	return path
}

// EverythingStamped searches every kind that the cluster serves.
func (c *Cluster) EverythingStamped(origin string) (found []string) {
	GinkgoHelper()
	lister := metadata.NewForConfigOrDie(c.Config)
	// Discovery lags behind the deletion of an APIService or a CRD.
	Eventually(func(g Gomega) {
		found = nil
		lists, err := discovery.NewDiscoveryClientForConfigOrDie(c.Config).ServerPreferredResources()
		g.Expect(err).NotTo(HaveOccurred())
		lists = discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists)
		for _, list := range lists {
			for _, resource := range list.APIResources {
				objects, err := lister.Resource(Must(schema.ParseGroupVersion(list.GroupVersion)).WithResource(resource.Name)).List(Ctx, metav1.ListOptions{})
				g.Expect(err).NotTo(HaveOccurred())
				for _, item := range objects.Items {
					if item.Annotations[resourcesv1alpha1.Origin] == origin {
						found = append(found, resource.Kind+" "+item.Namespace+"/"+item.Name)
					}
				}
			}
		}
	}).Should(Succeed())
	return found
}
