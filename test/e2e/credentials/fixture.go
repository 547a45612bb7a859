package credentials

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// startShard starts a graft for the Targets that addTarget makes. The shared one leaves those alone.
func startShard(ns string, flags ...string) *OwnGraft {
	GinkgoHelper()
	return StartGraft(ns, append(flags, "--shard="+ns, "--log-level=debug")...)
}

func addTarget(ns, name string, kubeconfig []byte) *FleetTarget {
	GinkgoHelper()
	return Source.AddTargetVia(ns, name, Target, "graft.dev/shard: "+ns, kubeconfig)
}

func expiryOf(t *FleetTarget) func() time.Time {
	return func() time.Time {
		if expiry := t.Typed().Status.CredentialsExpire; expiry != nil {
			return expiry.Time
		}
		return time.Time{}
	}
}

func storedToken(secret *Object) string {
	GinkgoHelper()
	var typed corev1.Secret
	Expect(Source.Get(Ctx, secret.Key, &typed)).To(Succeed())
	return Must(clientcmd.RESTConfigFromKubeConfig(typed.Data["kubeconfig"])).BearerToken
}

// expectUndisturbed waits for a user's watch, and returns a check that the user has since started no other, and written nothing.
func expectUndisturbed(user string) func() {
	GinkgoHelper()
	disturbances := func() []controlplane.Request {
		return slices.DeleteFunc(Target.RequestsBy(user, ""), func(r controlplane.Request) bool {
			return r.Verb != "watch" && !r.IsWrite() || r.Subresource == "token"
		})
	}
	Eventually(disturbances).Should(ContainElement(And(HaveField("Verb", "watch"), HaveField("Code", 200))))
	before := disturbances()
	return func() {
		GinkgoHelper()
		Expect(disturbances()).To(Equal(before))
	}
}

// expectRepair needs both a watch and credentials that work: the sync period is an hour.
func expectRepair(object *Object) {
	GinkgoHelper()
	value := object.Value()
	object.PatchAs("kubectl-edit", "{data: {key: drift}}")
	Eventually(object.Value).Should(Equal(value))
}

func expectUntold(token string, g *OwnGraft, objects ...*Object) {
	GinkgoHelper()
	told := g.Logs() + Must(g.Metrics())
	for _, object := range objects {
		told += fmt.Sprint(object.Get(), object.Events())
	}
	Expect(told).NotTo(ContainSubstring(token[len(token)-20:]))
}
