package cli

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("a slip on the command line", Label("cli"), func() {
	var u CLIUser
	BeforeEach(func() { u = CLIUser{NS: NewNamespace()} })

	It("moves nothing when --default-namespace is forgotten", func() {
		name := UniqueName("bare")
		bare := func(value string) string {
			return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {key: '" + value + "'}\n"
		}
		u.Pipe("apply app --wait --default-namespace "+u.NS, bare("1")).OK()
		u.Pipe("apply app --wait", bare("2")).OK()
		Expect(Target.ConfigMap(u.NS, name).Value()).To(Equal("2"))
		Expect(Target.ConfigMap("default", name).Exists()).To(BeFalse())
	})

	It("changes nothing for an empty pipe beside a file, for hooks alone, or for a mistyped class", func() {
		u.Pipe("apply app --wait", ConfigMapYAML("a", "1")).OK()
		before := Source.Bundle(u.NS, "app").MR().Spec

		extra := TempFile("extra.yaml", JoinManifests(u.NS, ConfigMapYAML("extra", "1")))
		Expect(u.Run("apply", "app", "-f", "-", "-f", extra).Exits(1).Stderr).To(ContainSubstring("<stdin>: no manifest"))
		Expect(u.Pipe("apply app", AnnotatedYAML(ConfigMapYAML("hook", "1"), "helm.sh/hook", "test")).Exits(1).Stderr).To(ContainSubstring("only Helm"))
		Expect(u.Pipe("apply app --class "+UniqueName("typo"), ConfigMapYAML("a", "1")).Exits(1).Stderr).To(ContainSubstring("kubectl patch mr app"))
		Expect(Source.Bundle(u.NS, "app").MR().Spec).To(Equal(before))
	})

	It("shares no Secret between a ManagedResource and a Set of one name", func() {
		secretsOf := func(line string) []string {
			return DecodeJSON[struct{ Secrets []string }](u.Pipe(line+" -o json", ConfigMapYAML("a", "1")).Exits(0)).Secrets
		}
		ofSet, ofResource := secretsOf("apply mrs/app --selector no=target"), secretsOf("apply mr/app")
		Expect(ofResource).NotTo(ContainElement(ofSet[0]))
		Expect(u.Secrets()).To(ContainElements(ofSet[0], ofResource[0]))
	})

	It("leaves no rights in a cluster that 'target remove' could not take back", func() {
		name := UniqueName("half")
		bindings := func() string {
			return Target.Kubectl("get", "clusterrolebindings", "-o", "name").OK()
		}
		refuse := func(c *Cluster, resource string) string {
			relay, kubeconfig := c.NewRelay(UniqueName("cli"))
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.IsWrite() && e.Resource == resource {
					e.Fail(http.StatusForbidden)
				}
			})
			return kubeconfig
		}
		u.Run("target", "add", name, "--target-kubeconfig", Target.Kubeconfig, "--kubeconfig", refuse(Source, "secrets")).Exits(1)
		Expect(bindings()).NotTo(ContainSubstring(name))

		u.Run("target", "add", name, "--target-kubeconfig", refuse(Target, "serviceaccounts")).Exits(1)
		Expect(bindings()).To(ContainSubstring(name))
		u.Run("target", "remove", name, "--purge", "--target-kubeconfig", Target.Kubeconfig).OK()
		Expect(bindings()).NotTo(ContainSubstring(name))
	})

	It("leaves no choice behind on a Target that could not be deleted", func() {
		u.Run("target", "add", "eu", "--target-kubeconfig", Target.Kubeconfig).OK()
		relay, kubeconfig := Source.NewRelay(UniqueName("cli"))
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" && e.Resource == "targets" {
				e.Fail(http.StatusForbidden)
			}
		})
		u.Run(append(strings.Fields("target remove eu --keep --abandon --kubeconfig"), kubeconfig)...).Exits(1)
		annotations := Source.Object("graft.dev/v1alpha1/Target", u.NS, "eu").Get().GetAnnotations()
		Expect(annotations).NotTo(Or(HaveKey(graftv1alpha1.OnRemoval), HaveKey(graftv1alpha1.Abandon)))
		u.Run("target", "remove", "eu", "--purge").OK()
	})
})
