package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

const (
	rotations = 1000
	// warmUpRotations fill the pools and buffers that the first few would count as growth.
	warmUpRotations = 50
	rotated         = "rotated"
	// pingTimer is how long HTTP/2 holds on to a connection that is closed.
	pingTimer = 30 * time.Second
)

func measureTokenRotation(l *lab) sample {
	t := l.newTrial()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: graftUser}}
	check(errors.Join(t.target.Create(ctx, account), t.target.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: t.namespace},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	})))
	seconds := int64(time.Hour.Seconds())
	next := func() []byte {
		seconds++ // No two tokens are alike.
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: &seconds}}
		check(t.target.SubResource("token").Create(ctx, account, request))
		return must(t.target.NewTokenUser(request.Status.Token)).KubeconfigData
	}
	t.serveRotated(next())
	defer t.stop()
	start := len(must(t.target.Requests()))
	s := t.heapGrowth(next, 0)
	s["watches"], s["writes"] = 0, 0
	for _, request := range must(t.target.Requests())[start:] {
		switch {
		case request.User != "system:serviceaccount:"+account.Namespace+":"+account.Name:
		case request.Verb == "watch":
			s["watches"]++
		case request.IsWrite():
			s["writes"]++
		}
	}
	return s
}

// measureReconnection takes turns between a server that graft has not seen, and such a CA bundle.
func measureReconnection(l *lab) sample {
	t, changes := l.newTrial(), 0
	var relays []*controlplane.Relay
	defer func() {
		for _, relay := range relays {
			relay.Stop()
		}
	}()
	next := func() []byte {
		if changes++; changes%2 == 1 {
			if relays = append(relays, must(t.target.StartRelay())); len(relays) > 2 {
				relays[0].Stop()
				relays = relays[1:]
			}
		}
		kubeconfig := must(clientcmd.Load(must(relays[len(relays)-1].NewUser(graftUser, measured)).KubeconfigData))
		for _, cluster := range kubeconfig.Clusters {
			cluster.CertificateAuthorityData = fmt.Appendf(cluster.CertificateAuthorityData, "# %d\n", changes)
		}
		return must(clientcmd.Write(*kubeconfig))
	}
	t.serveRotated(next())
	defer t.stop()
	return t.heapGrowth(next, pingTimer)
}

// serveRotated starts graft with one Target, and returns once a bundle there is at rest.
func (t *trial) serveRotated(kubeconfig []byte) {
	t.start("--profiling")
	t.awaitTargets(1, func() { check(t.createTarget(rotated, kubeconfig)) })
	mr := t.pack(rotated, workload(t.namespace, setSize))
	mr.Spec.Class = new(rotated)
	t.timeApply(mr)
	time.Sleep(settling)
}

// heapGrowth returns the MiB that the rotations add to the live heap, at once and after a rest. Each waits until graft has connected with it.
func (t *trial) heapGrowth(next func() []byte, rest time.Duration) sample {
	rotate := func(times int) {
		for range times {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: rotated}}
			patch := client.MergeFrom(secret.DeepCopy())
			secret.Data = map[string][]byte{"kubeconfig": next()}
			check(t.source.Patch(ctx, secret, patch))
			timeUntil(t.source, &graftv1alpha1.TargetList{}, t.namespace, 1, func(target *graftv1alpha1.Target) bool {
				ready := target.CurrentReady(secret.ResourceVersion)
				return ready != nil && ready.Status == metav1.ConditionTrue
			}, func() {})
		}
	}
	rotate(warmUpRotations)
	time.Sleep(rest)
	before := t.liveHeap()
	rotate(rotations)
	atOnce := t.liveHeap() - before
	time.Sleep(rest)
	return sample{"atOnce": atOnce, "growth": t.liveHeap() - before}
}

var heapAlloc = regexp.MustCompile(`# HeapAlloc = (\d+)`)

// liveHeap is in MiB. It takes the least of three collections, since pools and cleanups let go one collection late.
func (t *trial) liveHeap() float64 {
	time.Sleep(settling)
	collect := func() float64 {
		response, err := http.Get(t.graft.MetricsURL + "/debug/pprof/heap?gc=1&debug=1")
		check(err)
		defer response.Body.Close()
		found := heapAlloc.FindSubmatch(must(io.ReadAll(response.Body)))
		if found == nil {
			check(errors.New("the heap profile has no HeapAlloc"))
		}
		return must(strconv.ParseFloat(string(found[1]), 64)) / (1 << 20)
	}
	return min(collect(), collect(), collect())
}
