package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

var _ = Describe("a slip on the command line", Label("cli"), func() {
	var u cliUser
	BeforeEach(func() { u = cliUser{newNamespace()} })

	It("moves nothing when --default-namespace is forgotten", func() {
		name := uniqueName("bare")
		bare := func(value string) string {
			return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {key: '" + value + "'}\n"
		}
		u.pipe("apply app --wait --default-namespace "+u.ns, bare("1")).ok()
		u.pipe("apply app --wait", bare("2")).ok()
		Expect(target.configMap(u.ns, name).value()).To(Equal("2"))
		Expect(target.configMap("default", name).exists()).To(BeFalse())
	})

	It("changes nothing for an empty pipe beside a file, for hooks alone, or for a mistyped class", func() {
		u.pipe("apply app --wait", configMapYAML("a", "1")).ok()
		before := source.bundle(u.ns, "app").mr().Spec

		extra := tempFile("extra.yaml", joinManifests(u.ns, configMapYAML("extra", "1")))
		Expect(u.run("apply", "app", "-f", "-", "-f", extra).exits(1).Stderr).To(ContainSubstring("<stdin>: no manifest"))
		Expect(u.pipe("apply app", annotatedYAML(configMapYAML("hook", "1"), "helm.sh/hook", "test")).exits(1).Stderr).To(ContainSubstring("only Helm"))
		Expect(u.pipe("apply app --class "+uniqueName("typo"), configMapYAML("a", "1")).exits(1).Stderr).To(ContainSubstring("kubectl patch mr app"))
		Expect(source.bundle(u.ns, "app").mr().Spec).To(Equal(before))
	})

	It("shares no Secret between a ManagedResource and a Set of one name", func() {
		secretsOf := func(line string) []string {
			return cliJSON[struct{ Secrets []string }](u.pipe(line+" -o json", configMapYAML("a", "1")).exits(0)).Secrets
		}
		ofSet, ofResource := secretsOf("apply mrs/app --selector no=target"), secretsOf("apply mr/app")
		Expect(ofResource).NotTo(ContainElement(ofSet[0]))
		Expect(u.secrets()).To(ContainElements(ofSet[0], ofResource[0]))
	})

	It("leaves no rights in a cluster that 'target remove' could not take back", func() {
		name := uniqueName("half")
		bindings := func() string {
			return target.kubectl("get", "clusterrolebindings", "-o", "name").ok()
		}
		refuse := func(c *cluster, resource string) string {
			relay, kubeconfig := c.newRelay(uniqueName("cli"))
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.IsWrite() && e.Resource == resource {
					e.Fail(http.StatusForbidden)
				}
			})
			return kubeconfig
		}
		u.run("target", "add", name, "--target-kubeconfig", target.Kubeconfig, "--kubeconfig", refuse(source, "secrets")).exits(1)
		Expect(bindings()).NotTo(ContainSubstring(name))

		u.run("target", "add", name, "--target-kubeconfig", refuse(target, "serviceaccounts")).exits(1)
		Expect(bindings()).To(ContainSubstring(name))
		u.run("target", "remove", name, "--purge", "--target-kubeconfig", target.Kubeconfig).ok()
		Expect(bindings()).NotTo(ContainSubstring(name))
	})

	It("leaves no choice behind on a Target that could not be deleted", func() {
		u.run("target", "add", "eu", "--target-kubeconfig", target.Kubeconfig).ok()
		relay, kubeconfig := source.newRelay(uniqueName("cli"))
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" && e.Resource == "targets" {
				e.Fail(http.StatusForbidden)
			}
		})
		u.run(append(strings.Fields("target remove eu --keep --abandon --kubeconfig"), kubeconfig)...).exits(1)
		annotations := source.object("graft.dev/v1alpha1/Target", u.ns, "eu").get().GetAnnotations()
		Expect(annotations).NotTo(Or(HaveKey(graftv1alpha1.OnRemoval), HaveKey(graftv1alpha1.Abandon)))
		u.run("target", "remove", "eu", "--purge").ok()
	})
})
