package fleet

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// fleetExamples returns the Kubernetes objects in the files under a folder of example/, moved to one namespace.
func fleetExamples(folder, namespace string) (objects []*unstructured.Unstructured) {
	GinkgoHelper()
	root := filepath.Join(Must(controlplane.RepositoryRoot()), "example", folder)
	Expect(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "templates" { // They are Helm's to read.
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		for _, u := range ParseManifests(string(Must(os.ReadFile(path)))) {
			// Helm values have no kind, and graft's own config file has no name.
			if u.GetKind() == "" || u.GetName() == "" {
				continue
			}
			if u.GetNamespace() != "" || u.GetKind() == "Role" {
				u.SetNamespace(namespace)
			}
			objects = append(objects, u)
		}
		return nil
	})).To(Succeed())
	Expect(objects).NotTo(BeEmpty())
	return objects
}

var _ = Describe("the examples", func() {
	It("are all accepted by the API server, with no unknown field", func() {
		for _, u := range fleetExamples("", NewNamespace()) {
			Expect(Source.Apply(Ctx, client.ApplyConfigurationFromUnstructured(u), client.DryRunAll)).To(Succeed(), "%s %s", u.GetKind(), u.GetName())
		}
	})

	It("give the api its patches and its password", func() {
		ns := NewNamespace()
		Source.PutSecret(ns, "edge-1", map[string][]byte{"kubeconfig": KubeconfigFor(Third(), ns)})
		Source.PutSecret(ns, "edge-1-values", map[string][]byte{"password": []byte("a")})
		for _, u := range fleetExamples("differences", ns) {
			Expect(Source.Create(Ctx, u)).To(Succeed())
		}
		Expect(Third().Object("Deployment", "api", "api").WaitExists().Field("spec.replicas")).To(BeEquivalentTo(1))
		Expect(Third().Object("Secret", "api", "database").Field("data.url")).To(Equal(base64.StdEncoding.EncodeToString([]byte("postgres://api:a@db.edge-1.example/api"))))
		Expect(Third().Object("PodDisruptionBudget", "api", "api").Exists()).To(BeFalse())
	})

	It("roll the shop out to the canary alone, with its values", func() {
		ns := NewNamespace()
		Source.PutSecret(ns, "eu-1", map[string][]byte{"kubeconfig": KubeconfigFor(Third(), ns)})
		for _, u := range fleetExamples("staged-rollout", ns) {
			if u.GetKind() != "Namespace" {
				Expect(Source.Create(Ctx, u)).To(Succeed())
			}
		}
		web := Third().Object("Deployment", "shop", "web").WaitExists()
		Expect(web.Field("spec.replicas")).To(BeEquivalentTo(1))
		Expect(web.Field("spec.template.spec.containers.0.env.0.value")).To(Equal("eu-1 in eu-west-1"))
		Expect((&FleetSet{Object: Source.Object("ManagedResourceSet", ns, "shop")}).Owned("ManagedResource")()).To(HaveLen(1))
	})
})
