package helm

import (
	"encoding/base64"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

func inNamespace(namespace, manifest string) string {
	return strings.ReplaceAll(manifest, AnyNamespace, namespace)
}

func passwordYAML(value string) string {
	return FlowYAML("v1", "Secret", "db", "stringData: {user: shop, password: "+value+"}")
}

func passwordOf(secret *Object) string {
	GinkgoHelper()
	encoded, _ := secret.Field("data.password").(string)
	return string(Must(base64.StdEncoding.DecodeString(encoded)))
}

var _ = Describe("the output of a chart", Label("cli"), func() {
	var u CLIUser
	BeforeEach(func() { u = CLIUser{NS: NewNamespace()} })

	It("gets its Namespace with --create-namespace, which is remembered and deletes none", func() {
		namespace := Target.Object("Namespace", "", UniqueName("made"))
		flags := func(value string) string { return inNamespace(namespace.Key.Name, ConfigMapYAML("flags", value)) }
		other := BareNamespaceYAML(UniqueName("other"))
		Expect(u.Pipe("plan app", other, flags("1")).Exits(2).Stdout).To(ContainAll("not found", "--create-namespace"))
		Expect(u.Pipe("plan app --create-namespace", flags("1")).Exits(1).Stdout).To(ContainAll("+ create Namespace "+namespace.Key.Name, "2 to create"))

		u.Pipe("apply app --create-namespace --wait", flags("1")).OK()
		intact, app := ExpectIntact(namespace), Source.Bundle(u.NS, "app")
		u.Pipe("apply app --wait", flags("2")).OK()
		Expect(namespace.Stamp()).To(Equal(app.Origin()))

		u.Pipe("apply app --create-namespace=false --wait", flags("2")).OK()
		Expect(app.Inventory()).To(ConsistOf("ConfigMap/flags"))
		Expect(namespace.Stamp()).To(BeEmpty())
		intact()
	})

	It("leaves a Namespace that exists as it is, and shares it with other bundles", func() {
		namespace := Target.Object("Namespace", "", u.NS)
		namespace.PatchAs("kubectl-label", `metadata: {labels: {team: a}}`)
		intact := ExpectIntact(namespace)
		u.Pipe("apply one --create-namespace --wait --annotation graft.dev/cascade=allow", ConfigMapYAML("one", "1")).OK()
		u.Pipe("apply two --create-namespace --wait --annotation graft.dev/cascade=allow", ConfigMapYAML("two", "1")).OK()

		By("a bundle that declares the Namespace takes it, and hands it back")
		u.Pipe("apply owner --wait", MergedYAML(BareNamespaceYAML(u.NS), `metadata: {labels: {tier: b}}`)).OK()
		Expect(namespace.Stamp()).To(Equal(Source.Bundle(u.NS, "owner").Origin()))
		u.Pipe("apply one --wait", ConfigMapYAML("one", "2")).OK()
		u.Pipe("plan two", ConfigMapYAML("two", "1")).OK()
		for _, name := range []string{"owner", "one", "two"} {
			Source.Bundle(u.NS, name).Remove()
		}
		intact()
		Expect(namespace.Labels()).To(And(HaveKeyWithValue("team", "a"), HaveKeyWithValue("tier", "b")))
		Expect(namespace.Stamp()).To(BeEmpty())
	})

	It("gets no webhook or APIService while the Service behind it fails", func() {
		name := UniqueName("guard") + ".example.test"
		service := "{namespace: $NS, name: guard}"
		interceptors := []string{
			// Neither matches a request that another spec sends.
			fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s},
  webhooks: [{name: %[1]s, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: %s}}]}`, name, service),
			fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s},
  spec: {group: %[1]s, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: %s}}`, name, service),
		}
		webhook, api := Target.Object("ValidatingWebhookConfiguration", "", name), Target.Object("APIService", "", "v1."+name)
		broken := append([]string{PortServiceYAML("guard", 99999)}, interceptors...)
		Expect(u.Pipe("plan app", broken...).Exits(2).Stdout).To(ContainAll(
			"wait ValidatingWebhookConfiguration "+name+": it is not created while Service "+u.NS+"/guard", "wait APIService v1."+name))
		u.Pipe("apply app", broken...).OK()
		Source.Bundle(u.NS, "app").WaitReason("ApplyFailed", "Service "+u.NS+"/guard")
		Expect(webhook.Exists() || api.Exists()).To(BeFalse())

		// An APIService that never answers would break discovery for the other specs.
		u.Pipe("apply app --wait", PortServiceYAML("guard", 443), interceptors[0]).OK()
		Expect(webhook.Exists()).To(BeTrue())
	})

	It("is warned of a new password, and keeps the old one with --create-only", func() {
		secret, named := Target.CreateObjects(u.NS, passwordYAML("marker-0")), "Secret "+u.NS+"/db gets a new value for password;"
		said := func(o Outcome) string {
			GinkgoHelper()
			Expect(o.Stdout + o.Stderr).NotTo(Or(ContainSubstring("marker"), ContainSubstring(base64.StdEncoding.EncodeToString([]byte("marker")))))
			return o.Stderr
		}
		Expect(said(u.Pipe("plan app", passwordYAML("marker-1")).Exits(1))).To(ContainAll(named, "--create-only Secret/db"))
		Expect(said(u.Pipe("apply app --wait", passwordYAML("marker-1")).Exits(0))).To(ContainSubstring(named), "compared with the cluster")
		Expect(said(u.Pipe("apply app --wait", passwordYAML("marker-2")).Exits(0))).To(ContainSubstring(named), "compared with the stored bundle")
		Expect(said(u.Pipe("apply app", passwordYAML("marker-2")).Exits(0))).NotTo(ContainSubstring(named))

		Expect(said(u.Pipe("apply app --create-only Secret/bd", passwordYAML("marker-3")).Exits(1))).To(ContainSubstring("the input has no Secret/bd"))
		Expect(said(u.Pipe("apply app --wait --create-only Secret/db", passwordYAML("marker-3")).Exits(0))).NotTo(ContainSubstring(named))
		Expect(u.Pipe("apply app --wait", passwordYAML("marker-4")).OK()).To(ContainSubstring("unchanged"))
		Expect(passwordOf(secret)).To(Equal("marker-2"))
		secret.Delete()
		Expect(passwordOf(secret.WaitExists())).To(Equal("marker-2"))

		Expect(said(u.Pipe("apply app --wait --create-only Secret/db-", passwordYAML("marker-5")).Exits(0))).To(ContainSubstring(named))
		Expect(passwordOf(secret)).To(Equal("marker-5"))
	})
})
