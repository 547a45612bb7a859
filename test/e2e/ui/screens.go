package ui

import (
	"slices"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

const canaryStage = "{name: canary, selector: {matchLabels: {env: canary}}}"

var _ = Describe("the web page", func() {
	It("leads from the fleet to a failure's object, its diff and its history, live and by watches alone", func() {
		tab, ns, user := newTab(), NewNamespace(), UniqueName("viewer")
		p := openPage(tab, Source.AdminKubeconfig(user), "-n", ns).shows("main", "No bundles yet", "graft apply", "graft target add").shows("#pulse", "Live")
		Source.AddTarget(ns, "eu", Target, "env: canary")
		Source.AddTarget(ns, "us", Target, "env: prod")
		set := Source.AddSet(ns, "web", "1", "rollout: {stages: ["+canaryStage+"]}")
		set.WaitReason("RolledOut")
		set.Ship("2", secretYAML("2"), ConfigMapYAML("old-${graft.target}", "x")).WaitReason("RolledOut")
		p.shows("h1", "No failure").shows(".grid tbody", "eu Connected r2", "us Connected r2")

		By("filtering by keyboard, which a change does not disturb")
		Expect(p.Do(chromedp.KeyEvent("/\b\tenv=canary"))).To(Succeed()) // Unlike a keyboard, chromedp also types a key that the page has taken.
		Eventually(p.text(".grid tbody th")).Should(Equal("eu"))
		before := len(Source.RequestsBy(user, ""))
		Expect(before).NotTo(BeZero())
		set.Ship("bad", secretYAML("3"))
		p.shows("#problems", "Unhealthy web in "+ns+" on eu", "graft status mrs/web -n "+ns).shows(".grid tbody", "r3 Unhealthy").expectTidy()
		Expect(evaluate[[]string](p, `[document.activeElement.value, location.search, document.title]`)()).
			To(HaveExactElements("env=canary", "?target=env%3Dcanary", "(1) Fleet · graft"))
		Expect(slices.DeleteFunc(Source.RequestsBy(user, "")[before:], func(r controlplane.Request) bool { return r.Verb == "watch" })).To(BeEmpty())

		p.press("#problems", "eu").shows("#connection", "v1.", "env=canary").shows("#bundles .part", "ConfigMap "+ns+"/web-eu Unhealthy", "Secret "+ns+"/db-eu Ready").
			expectTidy().expectNoSecret()
		p.press("#bundles", "web").shows("#stages", "canary Progressing 0/1 done", "rest Pending").shows("#revisions", "r3 current", "r2 stable").expectTidy()
		p.press("#revisions", "Diff").shows("main", "revision 2 to 3", "removed ConfigMap", "+ key: bad", "*** (after)").expectTidy().expectNoSecret()
		p.press("nav", "History").shows("#events", "Delete ConfigMap "+ns+"/old-eu web r3 eu", "LeftBundle", "Revision").expectTidy()
		Expect(p.visit("history?deletes&object=old-us").shows("#events", "Nothing that is recorded matches").text("#events tr")()).To(BeEmpty())
		p.visit("target?ns="+ns+"&name=gone").shows("main", "There is no Target "+ns+"/gone").press("main", "See what its history").shows("h1", "History")
	})

	It("shows markup in a name and a message as text", func() {
		const markup = `<img src=x onerror=alert(1)>"'`
		tab, ns := newTab(), NewNamespace()
		role := FlowYAML("rbac.authorization.k8s.io/v1", "Role", markup, "rules: []")
		b := NewBundle(ns, "odd", role).WaitHealthy()
		p := openPage(tab, Source.Kubeconfig, "-n", ns, "--target-kubeconfig", Target.Kubeconfig)
		showsAsText := func(selector string) {
			GinkgoHelper()
			Expect(evaluate[int](p.shows(selector, markup[:28]).expectTidy(), `document.images.length`)()).To(BeZero())
		}
		p.press("#bundles", "odd")
		showsAsText(".part")
		b.Update(ConfigMapYAML("plain", "x")).WaitApplied()
		p.shows(".part", "ConfigMap "+ns+"/plain").visit("history")
		showsAsText("#events")
		p.visit("").shows("#pulse", "Live")

		By("following a change also in the background")
		Expect(evaluate[bool](p, `Object.defineProperty(document, "hidden", {value: true}).dispatchEvent(new Event("visibilitychange"))`)()).To(BeTrue())
		b.Update(FlowYAML("v1", "ConfigMap", markup, "data: {}"))
		showsAsText("#problems")
		p.visit("target?ns=" + ns + "&name=" + markup)
		showsAsText("#explanation")
	})

	It("says when it loads, when a cluster is dead, when the source is cut off, and when the command has ended", func() {
		tab, ns := newTab(), NewNamespace()
		route := Must(Target.StartRelay())
		DeferCleanup(route.Stop)
		Source.AddTargetVia(ns, "edge", Target, "", Must(route.NewUser(ns, controlplane.Masters)).KubeconfigData).WaitReason("Connected")
		for _, name := range []string{"web", "db"} {
			Source.AddSet(ns, name, "1", "").WaitReason("RolledOut")
		}
		route.Stop()

		relay, kubeconfig := Source.NewRelay(UniqueName("viewer"))
		answer := make(chan struct{})
		relay.SetHook(func(e *controlplane.Exchange) {
			select {
			case <-answer:
			case <-e.Done():
			}
		})
		p := openPage(tab, kubeconfig, "-n", ns).shows("main", "Loading", "Targets")
		close(answer)
		p.shows("#bundles", "web", "db")

		relay.SetHook(func(e *controlplane.Exchange) { e.Drop() })
		relay.Disconnect()
		p.shows("#stale", "stopped arriving").shows("#pulse", "Stale").shows("#bundles", "web", "db")
		Source.AddTarget(ns, "late", Target, "out: x")
		relay.SetHook(nil)
		p.shows("#pulse", "Live").shows(".grid", "late")

		Expect(p.ui.Freeze()).To(Succeed())
		p.shows("#pulse", "Disconnected")
		Expect(p.ui.Continue()).To(Succeed())
		p.shows("#pulse", "Live")

		p.shows("#problems", "Unreachable edge", "kubectl describe target edge")
		Eventually(p.text("h1")).Should(Equal("1 problem"))

		Expect(p.ui.Terminate()).To(BeZero())
		p.shows("#cut-off", "Disconnected", "stale").shows("#bundles", "web")
	})

	It("shows a failure in a namespace whose Secrets the user may not list", func() {
		tab, home, other, user := newTab(), NewNamespace(), NewNamespace(), UniqueName("user")
		NewBundle(other, "broken", "kind: [").WaitReason("DecodingFailed")
		Source.Kubectl("create", "clusterrole", user, "--verb=get,list,watch", "--resource=managedresources,managedresourcesets,targets").OK()
		Source.Kubectl("create", "clusterrolebinding", user, "--clusterrole", user, "--user", user).OK()
		Source.Kubectl("create", "role", user, "-n", home, "--verb=list,watch", "--resource=secrets").OK()
		Source.Kubectl("create", "rolebinding", user, "-n", home, "--role", user, "--user", user).OK()
		Eventually(func() int { return Source.Kubectl("auth", "can-i", "list", "secrets", "--as", user, "-n", home).Code }).Should(BeZero())
		kubeconfig := Must(Source.NewUser(user)).Kubeconfig
		Source.Kubectl("config", "set-context", "--current", "--namespace", home, "--kubeconfig", kubeconfig).OK()
		openPage(tab, kubeconfig).visit("?bundle="+other+"/broken").shows("main", "may not list them").shows("#bundles", "broken", "Failed")
	})

	It("believes no report once its controller's Lease has run out", func() {
		tab, ns := newTab(), NewNamespace()
		g := StartGraft(ns, "--leader-election", "--leader-election-namespace="+ns)
		g.NewBundle(ns, "web", ConfigMapYAML("web", "1")).WaitHealthy()
		p := openPage(tab, Source.Kubeconfig, "-n", ns).shows("#bundles", "Ready")
		Expect(p.text("#notes")()).To(BeEmpty())
		Expect(g.Terminate()).To(BeZero())
		p.shows("#problems", "NoController", "no controller is running")
	})
})
