package input

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("mistaken input", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	It("is refused by apply before anything is stored, and the command that it gives works", func() {
		user := CLIUser{NS: ns}
		user.Pipe("apply app --wait", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).OK()
		secrets, generation := user.Secrets(), Source.Bundle(ns, "app").MR().Generation

		overlay := filepath.Join(GinkgoT().TempDir(), "it's $prod")
		Expect(os.Mkdir(overlay, 0o700)).To(Succeed())
		for name, text := range map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": JoinManifests(ns, ConfigMapYAML("a", "2"))} {
			Expect(os.WriteFile(filepath.Join(overlay, name), []byte(text), 0o600)).To(Succeed())
		}
		_, advice, found := strings.Cut(user.Run("apply", "app", "-f", overlay).Exits(1).Stderr, "pipe it in: kubectl ")
		Expect(found).To(BeTrue())
		arguments, _, _ := strings.Cut(advice, " | graft")
		render := Source.Command("sh", "-c", `"$0" `+arguments, Must(controlplane.Binary("kubectl")))
		Expect(RunCommand(render, "").OK()).To(ContainSubstring("kind: ConfigMap"))

		Expect(user.Pipe("apply app", FlowYAML("v1", "configmap", "a", "")).Exits(1).Stderr).To(ContainSubstring("write kind: ConfigMap"))
		Expect(user.Secrets()).To(Equal(secrets))
		Expect(Source.Bundle(ns, "app").MR().Generation).To(Equal(generation))
	})

	It("that SOPS has encrypted replaces no value and prunes nothing", func() {
		secret := func(value string) string { return FlowYAML("v1", "Secret", "s", `stringData: {key: "`+value+`"}`) }
		b := NewBundle(ns, "app", secret("plain"), ConfigMapYAML("a", "1")).WaitApplied()
		b.Update(secret("ENC[AES256_GCM,data:aHVudGVy,iv:aXY=,tag:dGFn,type:str]")).WaitReason("DecodingFailed", "SOPS", "objects.yaml", "line")
		Expect(b.Applied().Message).NotTo(ContainSubstring("aHVudGVy"))
		Expect(Target.Object("Secret", ns, "s").Value()).To(Equal("cGxhaW4="))
		Expect(Target.ConfigMap(ns, "a").Exists()).To(BeTrue())
	})
})

var _ = Describe("a custom kind that ends in List and has items", func() {
	It("is applied, repaired and pruned as one object", func() {
		ns := NewNamespace()
		group := ns + ".example.test"
		definition := strings.NewReplacer("Widget", "WishList", "widgets", "wishlists").Replace(WidgetCRDYAML(group))
		wishes := func(name, items string) string { return FlowYAML(group+"/v1", "WishList", name, "items: "+items) }
		b := NewBundle(ns, "app", definition, wishes("typed", "[{kind: Wish, name: pony}]"), wishes("plain", "[pony]"), wishes("empty", "[]")).WaitHealthy()
		Expect(b.Inventory()).To(HaveLen(4))

		// The API server fails on a request for one such object, but not on those for a list.
		path := "/apis/" + group + "/v1/namespaces/" + ns + "/wishlists?fieldSelector=metadata.name%3D"
		read := func(name string) string { return Target.Kubectl("get", "--raw", path+name).OK() }
		Expect(read("plain")).To(ContainSubstring(`"items":["pony"]`))
		Target.Kubectl("delete", "--raw", path+"plain").OK()
		Eventually(read).WithArguments("plain").Should(ContainSubstring(`"items":["pony"]`))

		next := []string{definition, wishes("plain", "[kite]"), wishes("new", "[ball]")}
		Expect(CLIUser{NS: ns}.Pipe("plan app", next...).Stdout).To(ContainAll("kite", "WishList "+ns+"/new"))
		Expect(read("plain")).NotTo(ContainSubstring("kite"))
		b.Update(next...).WaitApplied()
		Expect(read("plain")).To(ContainSubstring(`"items":["kite"]`))
		Expect(read("typed")).NotTo(ContainSubstring("pony"))
		Expect(b.Inventory()).To(HaveLen(3))

		// The CRD may linger: the API server rebuilds its cache of such objects, and can then drop its clean-up for minutes.
		b.Delete()
		Eventually(b.Inventory).ShouldNot(ContainElement(HavePrefix("WishList/")))
		Expect(Target.Kubectl("get", "--raw", path+"plain")).To(Or(
			HaveField("Stdout", ContainSubstring(`"items":[]`)), HaveField("Stderr", ContainSubstring("NotFound"))))
		crd := Target.Object("CustomResourceDefinition", "", "wishlists."+group)
		Eventually(func() bool { return crd.Terminating() || !crd.Exists() }).Should(BeTrue())
	})
})
