package ui

import (
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/browser"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// page is a tab on one 'graft ui'.
type page struct {
	*browser.Tab
	ui *controlplane.UI
}

// newTab skips the spec where there is no browser.
func newTab() *browser.Tab {
	GinkgoHelper()
	if _, err := browser.Find(); err != nil {
		AddReportEntry("skipped, as " + err.Error()) // Ginkgo prints the text of a Skip only when it is verbose.
		Skip(err.Error())
	}
	tab := Must(browser.Start())
	DeferCleanup(tab.Close)
	return tab
}

func startUI(kubeconfig string, flags ...string) *controlplane.UI {
	GinkgoHelper()
	ui := Must(controlplane.StartUI(Shared.Binary, kubeconfig, flags...))
	KillAtEnd(ui.Process)
	return ui
}

// openPage shows the Fleet screen.
func openPage(tab *browser.Tab, kubeconfig string, flags ...string) page {
	GinkgoHelper()
	return page{tab, startUI(kubeconfig, flags...)}.visit("")
}

func (p page) visit(path string) page {
	GinkgoHelper()
	Expect(p.Do(chromedp.Navigate(p.ui.URL + path))).To(Succeed())
	return p
}

func evaluate[T any](p page, format string, args ...any) func() (T, error) {
	return func() (T, error) { return browser.Run(p.Tab, chromedp.Evaluate[T](fmt.Sprintf(format, args...))) }
}

// text reads what is visible of all that a selector picks, with single spaces.
func (p page) text(selector string) func() (string, error) {
	return evaluate[string](p, `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ").replace(/\s+/g, " ")`, selector)
}

func (p page) shows(selector string, words ...string) page {
	GinkgoHelper()
	Eventually(p.text(selector)).Should(ContainAll(words...))
	return p
}

// press follows a link or a button by keyboard, and waits for the page that it leads to.
func (p page) press(within, text string) page {
	GinkgoHelper()
	Eventually(evaluate[bool](p, `(() => {
		const found = [...document.querySelectorAll(%q)].find(e => e.innerText.startsWith(%q));
		found?.focus();
		return window.left = found === document.activeElement;
	})()`, within+" :is(a, button)", text)).Should(BeTrue(), "%s has no %s", within, text)
	Expect(p.Do(chromedp.KeyEvent(kb.Enter))).To(Succeed())
	Eventually(evaluate[bool](p, `!window.left && document.readyState == "complete"`)).Should(BeTrue())
	return p
}

// expectTidy checks what holds of every screen: it fits a phone, has no error, and has asked no other host.
func (p page) expectTidy() page {
	GinkgoHelper()
	Expect(p.Emulate(375, 700, "dark")).To(Succeed())
	Expect(evaluate[int](p, `document.documentElement.scrollWidth`)()).To(BeNumerically("<=", 375))
	Expect(p.Emulate(1280, 900, "light")).To(Succeed())
	requests, complaints := p.Record()
	Expect(requests).To(HaveEach(HavePrefix(p.ui.URL)))
	Expect(complaints).To(BeEmpty())
	return p
}

// expectNoSecret also looks at what is not visible.
func (p page) expectNoSecret() page {
	GinkgoHelper()
	Expect(evaluate[string](p, `document.documentElement.outerHTML`)()).NotTo(Or(ContainSubstring("hunter"), ContainSubstring("aHVudGVy")))
	return p
}

func secretYAML(version string) string {
	return FlowYAML("v1", "Secret", "db-${graft.target}", "stringData: {password: hunter"+version+"}")
}

func bundlePath(set *FleetSet) string {
	return fmt.Sprintf("bundle?ns=%s&name=mrs/%s", set.Key.Namespace, set.Key.Name)
}

// grant returns the kubeconfig of a user who has one rule in a namespace. The rule is YAML.
func grant(namespace, rule string) string {
	GinkgoHelper()
	const rbac = "rbac.authorization.k8s.io"
	user := UniqueName("user")
	Source.CreateObjects(namespace, FlowYAML(rbac+"/v1", "Role", user, "rules: [{"+rule+"}]"),
		FlowYAML(rbac+"/v1", "RoleBinding", user, fmt.Sprintf("roleRef: {apiGroup: %s, kind: Role, name: %s}\nsubjects: [{kind: User, name: %[2]s}]", rbac, user)))
	Eventually(func() string {
		return strings.TrimSpace(Source.Kubectl("auth", "can-i", "list", "managedresources", "--as", user, "-n", namespace).Stdout)
	}).Should(Equal("yes"))
	return Must(Source.NewUser(user)).Kubeconfig
}
