package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	configv1alpha1 "github.com/graft/graft/apis/config/v1alpha1"
	"github.com/graft/graft/internal/options"
)

func TestSettings(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "settings")
}

var logs strings.Builder

var _ = BeforeEach(func() {
	logs.Reset()
	GinkgoT().Setenv("KUBECONFIG", kubeconfig("ambient"))
	GinkgoT().Setenv("TARGET_KUBECONFIG", "")
	GinkgoT().Setenv("KUBERNETES_SERVICE_HOST", "")
})

func write(content string) string {
	path := filepath.Join(GinkgoT().TempDir(), "file")
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

// host is never dialled: these specs only load files.
func host(name string) string { return "https://127.0.0.1:1/" + name }

func kubeconfig(name string) string {
	return write("{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, namespace: " + name + "}}]," +
		" clusters: [{name: c, cluster: {server: '" + host(name) + "'}}]}")
}

func config(body string) string {
	return "--config=" + write("apiVersion: resourcemanager.config.gardener.cloud/v1alpha1\nkind: ResourceManagerConfiguration\n"+body)
}

func resolve(args ...string) (options.Options, error) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	s := New(flags)
	Expect(flags.Parse(args)).To(Succeed())
	return s.Resolve(&logs)
}

func resolved(args ...string) options.Options {
	GinkgoHelper()
	o, err := resolve(args...)
	Expect(err).NotTo(HaveOccurred())
	return o
}

var _ = It("needs no flag, and then has no rate limit and nothing to warn of", func() {
	o := resolved()
	Expect(o.TargetIsSource).To(BeTrue())
	Expect(o.Target.Host).To(Equal(host("ambient")))
	Expect(o.Source.QPS).To(BeNumerically("<", 0))
	Expect(o.Source.RateLimiter).To(BeNil())
	Expect(o.Election).To(And(HaveField("Enabled", true), HaveField("ID", "graft"), HaveField("Namespace", "ambient")))
	Expect(logs.String()).To(BeEmpty())
})

var _ = It("keeps the Lease in the namespace that it is narrowed to", func() {
	Expect(resolved("--namespace=shoot").Election.Namespace).To(Equal("shoot"))
	Expect(resolved("--namespace=shoot", "--leader-election-namespace=x").Election.Namespace).To(Equal("x"))
})

var _ = Describe("the file", func() {
	It("has a flag for every field", func() {
		flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
		New(flags)
		for _, field := range configv1alpha1.Fields() {
			Expect(flags.Lookup(field.Flag)).NotTo(BeNil(), field.Path)
		}
	})

	It("fills in what no flag sets", func() {
		o := resolved("--sync-period=2s", "--always-update=false", "--namespace=flag", "--extra-target-namespace=extra", config(`
sourceClientConnection: {namespaces: [file], qps: 0, burst: 0}
targetClientConnection: {namespaces: [file], qps: 2.5}
leaderElection: {leaderElect: no, leaseDuration: 0s}
controllers:
  resourceClass: seed
  managedResource: {syncPeriod: 1h, alwaysUpdate: true, concurrentSyncs: 3, managedByLabelValue: me}`))
		Expect(o.SyncPeriod).To(Equal(2 * time.Second))
		Expect(o.AlwaysUpdate).To(BeFalse())
		Expect(o.Namespaces).To(Equal([]string{"flag"}))
		Expect(o.TargetNamespaces).To(Equal([]string{"extra", "file"}))
		Expect(o).To(And(HaveField("ResourceClass", "seed"), HaveField("Workers", 3), HaveField("ManagedBy", "me"), HaveField("TargetBurst", 3)))
		Expect(o.Election).To(And(HaveField("Enabled", false), HaveField("LeaseDuration", 15*time.Second)))
		Expect(o.Source.RateLimiter).To(BeNil())
		Expect(o.Target.RateLimiter.QPS()).To(BeEquivalentTo(2.5))
	})

	It("yields to the environment, which yields to flags", func() {
		file := config("sourceClientConnection: {kubeconfig: " + kubeconfig("file") + "}\ntargetClientConnection: {kubeconfig: " + kubeconfig("file") + "}")
		both := func(name string) OmegaMatcher {
			return And(HaveField("Source.Host", host(name)), HaveField("Target.Host", host(name)), HaveField("TargetIsSource", false))
		}
		GinkgoT().Setenv("KUBECONFIG", "")
		Expect(resolved(file)).To(both("file"))
		GinkgoT().Setenv("KUBECONFIG", kubeconfig("env"))
		GinkgoT().Setenv("TARGET_KUBECONFIG", kubeconfig("env"))
		Expect(resolved(file)).To(both("env"))
		Expect(resolved(file, "--kubeconfig="+kubeconfig("flag"), "--target-kubeconfig="+kubeconfig("flag"))).To(both("flag"))
	})

	It("says once what has no effect", func() {
		o := resolved("--target-disable-cache", config(`
leaderElection: {resourceName: gardener-resource-manager}
controllers: {health: {syncPeriod: 1m}, tokenRequestor: {enabled: true}, managedResources: {alwaysUpdate: true}}`))
		Expect(o.Election.ID).To(Equal("graft"))
		Expect(o.AlwaysUpdate).To(BeFalse())
		for _, words := range []string{"--target-disable-cache has no effect", "--health-sync-period has no effect", "controllers.tokenRequestor", "leaderElection.resourceName", "rename it"} {
			Expect(strings.Count(logs.String(), words)).To(Equal(1), words)
		}
	})

	DescribeTable("with a bad value is refused with its line",
		func(body, message string) {
			Expect(resolve(config(body))).Error().To(MatchError(ContainSubstring("line 3: " + message)))
		},
		Entry(nil, "logLevel: loud", `logLevel: "loud" is not a valid value; use one of: debug, error, info`),
		Entry(nil, "controllers: {managedResource: {concurrentSyncs: many}}", `controllers.managedResource.concurrentSyncs: "many" is not a valid int`),
		Entry(nil, "controllers: {managedResource: {managedByLabelValue: ''}}", "controllers.managedResource.managedByLabelValue: must not be empty"),
		Entry(nil, "leaderElection: {leaderElect: 2}", `leaderElection.leaderElect: "2" is neither true nor false`),
	)
})

var _ = DescribeTable("a bad flag is refused by name",
	func(args, message string) {
		Expect(resolve(strings.Fields(args)...)).Error().To(MatchError(ContainSubstring(message)))
	},
	Entry(nil, "--namespace=Shop", `--namespace: "Shop" is not valid`),
	Entry(nil, "--resource-class=a/b", "--resource-class: \"a/b\" does not make a valid finalizer"),
	Entry(nil, "--sync-period=0", "--sync-period: 0s is too small"),
	Entry(nil, "--max-concurrent-workers=0", "--max-concurrent-workers: 0 is too small"),
	Entry(nil, "--metrics-bind-address=8080", `--metrics-bind-address: "8080" is not an address`),
	Entry(nil, "--shard=a --resource-class=*", "drop one of the two"),
	Entry(nil, "--leader-election-lease-duration=5s", "must be longer than --leader-election-renew-deadline"),
	Entry(nil, "--leader-election-retry-period=9s", "times --leader-election-retry-period"),
	Entry(nil, "--config=/nonexistent", "--config: open /nonexistent"),
)

var _ = It("never takes another cluster for a target whose kubeconfig is empty", func() {
	Expect(resolve("--target-kubeconfig=" + write(""))).Error().To(MatchError(ContainSubstring("missing or empty")))
})

var _ = It("logs graft's own detail at debug, and not the levels that hold request bodies", func() {
	log := logr.FromSlogHandler(resolved("--log-level=debug", "--log-format=text").Log.Handler())
	log.V(1).Info("detail")
	log.V(8).Info("body")
	Expect(logs.String()).To(And(ContainSubstring("level=DEBUG msg=detail"), Not(ContainSubstring("body"))))
})
