package apply

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// takeoverSnapshot returns what a takeover must not change: all but the status and the rest of the metadata.
func takeoverSnapshot(objects []*Object) map[string]any {
	GinkgoHelper()
	snapshot := map[string]any{}
	for _, o := range objects {
		live := o.Get()
		live.Object["metadata"], live.Object["status"] = live.GetUID(), nil
		snapshot[o.String()] = live.Object
	}
	return snapshot
}

// takeoverLoad creates the items of an export, and gives them back their status and managedFields.
func takeoverLoad(c *Cluster, path string) (objects []*Object) {
	GinkgoHelper()
	for _, list := range ParseManifests(string(Must(os.ReadFile(path)))) {
		Expect(list.EachListItem(func(item runtime.Object) error {
			exported := item.(*unstructured.Unstructured)
			fresh := exported.DeepCopy()
			fresh.SetUID("")
			fresh.SetResourceVersion("")
			if fresh.GetKind() == "Job" { // These name the old UID, and the server makes them again.
				unstructured.RemoveNestedField(fresh.Object, "spec", "selector")
				for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
					unstructured.RemoveNestedField(fresh.Object, "spec", "template", "metadata", "labels", label)
				}
			}
			Expect(c.Create(Ctx, fresh)).To(Succeed())

			o := c.Object(exported.GetAPIVersion()+"/"+exported.GetKind(), exported.GetNamespace(), exported.GetName())
			if exported.GetKind() == "ManagedResource" {
				o.PatchStatus(string(Must(json.Marshal(exported.Object["status"]))))
			}
			o.Patch(`{"metadata": {"managedFields": ` + string(Must(json.Marshal(exported.GetManagedFields()))) + `}}`)
			Expect(o.Get().GetManagedFields()).To(ConsistOf(exported.GetManagedFields()))
			objects = append(objects, o)
			return nil
		})).To(Succeed())
	}
	return objects
}

// takeoverAsGardener writes the objects and the inventory as Gardener's applier does.
func takeoverAsGardener(b *Bundle, manifests string) {
	GinkgoHelper()
	mr := b.MR()
	mr.Finalizers = []string{resourcesv1alpha1.Finalizer(mr.Class())}
	Expect(Source.Update(Ctx, mr)).To(Succeed())
	for _, u := range ParseManifests(manifests) {
		labels := map[string]string{resourcesv1alpha1.ManagedBy: "gardener"}
		maps.Copy(labels, u.GetLabels())
		u.SetLabels(labels)
		if content.Get(u.Object, "spec", "template") != nil {
			content.Set(u.Object, "gardener", "spec", "template", "metadata", "labels", resourcesv1alpha1.ManagedBy)
		}
		u.SetAnnotations(map[string]string{resourcesv1alpha1.Origin: b.Origin()})
		Expect(Target.Create(Ctx, u, client.FieldOwner("gardener-resource-manager"))).To(Succeed())
		mr.Status.Resources = append(mr.Status.Resources, resourcesv1alpha1.ObjectReference{
			ObjectReference: corev1.ObjectReference{APIVersion: u.GetAPIVersion(), Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()},
			Labels:          labels,
		})
	}
	Expect(Source.Status().Update(Ctx, mr)).To(Succeed())
}

func takeoverWithKubectl(flags ...string) func(*Bundle, string) {
	return func(_ *Bundle, manifests string) {
		Target.Kubectl(append([]string{"apply", "-f", TempFile("shop.yaml", manifests)}, flags...)...).OK()
	}
}

func takeoverWithHelm(b *Bundle, manifests string) {
	chart := filepath.Dir(TempFile("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"))
	Expect(os.Mkdir(filepath.Join(chart, "templates"), 0o700)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(chart, "templates", "shop.yaml"), []byte(manifests), 0o600)).To(Succeed())
	Target.Helm("install", "shop", chart, "-n", b.Key.Namespace).OK()
}

func takeoverWithoutManagedFields(_ *Bundle, manifests string) {
	for _, u := range ParseManifests(manifests) {
		Expect(Target.Create(Ctx, u)).To(Succeed())
		Expect(Target.Patch(Ctx, u, MergePatch(`metadata: {managedFields: [{}]}`))).To(Succeed())
	}
}

var _ = Describe("a takeover", func() {
	DescribeTable("changes nothing but our marks, and later removes what leaves the manifests",
		func(install func(b *Bundle, manifests string)) {
			ns, class := NewNamespace(), UniqueName("takeover")
			manifests := JoinManifests(ns, string(Must(os.ReadFile("apply/testdata/takeover/manifests.yaml"))))
			b := DraftBundle(ns, "shop", manifests).WithClass(class).Create()
			install(b, manifests)
			shop := func(kind string) *Object { return Target.Object(kind, ns, "shop") }
			objects := []*Object{shop("ConfigMap"), shop("Secret"), shop("Service"), shop("PersistentVolumeClaim"),
				shop("Deployment"), shop("HorizontalPodAutoscaler"), shop("Job")}
			shop("Deployment").ScaleAs("kube-controller-manager", 7)
			shop("PersistentVolumeClaim").PatchAs("kube-controller-manager", `spec: {volumeName: bound}`)
			before, nodePort := takeoverSnapshot(objects), shop("Service").Field("spec.ports.0.nodePort")
			// The contract puts this label in every template, so pods that neither Gardener nor Helm made roll once.
			if shop("Deployment").Annotations()["meta.helm.sh/release-name"] == "" {
				content.Set(before[shop("Deployment").String()], "gardener", "spec", "template", "metadata", "labels", resourcesv1alpha1.ManagedBy)
			}

			StartGraft(ns, "--resource-class="+class)
			b.WaitApplied()
			Expect(takeoverSnapshot(objects)).To(Equal(before))
			for _, o := range objects {
				Expect(o.Stamp()).To(Equal(b.Origin()))
			}

			b.Update(regexp.MustCompile(`(?m)^.*# dropped\n`).ReplaceAllString(manifests, "")).WaitApplied()
			Expect(strings.ToLower(string(Must(json.Marshal(takeoverSnapshot(objects)))))).NotTo(ContainSubstring("stale"))
			Expect(shop("ConfigMap").Labels()).To(And(HaveKey("tier"), Not(HaveKey("stale"))))
			Expect(shop("Deployment").Field("spec.replicas")).To(BeEquivalentTo(7))
			Expect(shop("PersistentVolumeClaim").Field("spec.volumeName")).To(Equal("bound"))
			Expect(shop("Service").Field("spec.ports.0.nodePort")).To(Equal(nodePort))
		},
		Entry("from Gardener", takeoverAsGardener),
		Entry("from kubectl apply", takeoverWithKubectl()),
		Entry("from kubectl apply --server-side", takeoverWithKubectl("--server-side")),
		Entry("from Helm", takeoverWithHelm),
		Entry("of objects without managedFields", takeoverWithoutManagedFields),
	)

	It("of what Gardener's own binary left changes nothing but the managers", func() {
		export := SharedPath("takeover")
		// The export names its namespace, its class and its addresses, so it needs a cluster to itself.
		c := NewCluster(controlplane.Options{})
		c.Kubectl("create", "-f", filepath.Join(Must(controlplane.RepositoryRoot()), "apis", "crds")).OK()
		c.Kubectl("wait", "--for=condition=Established", "crd", "--all").OK()
		takeoverLoad(c, filepath.Join(export, "source.yaml"))
		objects := takeoverLoad(c, filepath.Join(export, "target.yaml"))
		Expect(objects).To(HaveLen(12))
		b := c.Bundle("default", "legacy")
		before, theirs := takeoverSnapshot(objects), b.MR()
		web := c.Object("Deployment", "default", "web")
		generation := web.Get().GetGeneration()

		Expect(LaunchGraftWith("--kubeconfig="+c.Kubeconfig, "--cluster-id=seed").WaitReady()).To(Succeed())
		Eventually(func() any { return b.MR().Status.Resources }).Should(HaveEach(HaveField("Annotations", HaveKey("graft.dev/applied"))))
		b.WaitApplied()
		Expect(takeoverSnapshot(objects)).To(Equal(before))
		Expect(web.Get().GetGeneration()).To(Equal(generation))
		ours := b.MR()
		Expect(ours.Finalizers).To(Equal(theirs.Finalizers))
		Expect(ours.Status.SecretsDataChecksum).To(Equal(theirs.Status.SecretsDataChecksum))
		Expect(ours.Status.Resources).To(HaveLen(len(theirs.Status.Resources)))
		for i, entry := range ours.Status.Resources {
			Expect(entry.ObjectReference).To(Equal(theirs.Status.Resources[i].ObjectReference))
			Expect(c.Object(entry.APIVersion+"/"+entry.Kind, entry.Namespace, entry.Name).Stamp()).To(Equal("seed:default/legacy"))
		}

		secret := &corev1.Secret{}
		Expect(c.Get(Ctx, b.Key, secret)).To(Succeed())
		b.Update(strings.NewReplacer(`, "old": "1"`, "", `, {"name": "OLD", "value": "1"}`, "").Replace(string(secret.Data["objects.yaml"]))).WaitApplied()
		Expect(c.ConfigMap("default", "settings").Field("data")).To(EqualYAML(`{kept: "1"}`))
		Expect(web.Field("spec.template.spec.containers.0.env")).To(EqualYAML(`[{name: KEPT, value: "1"}]`))
		Expect(web.Field("spec.replicas")).To(BeEquivalentTo(7))
		Expect(c.Object("Deployment", "default", "preserved").Field("spec.replicas")).To(BeEquivalentTo(3))
	})
})
