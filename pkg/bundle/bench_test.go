//go:build unix

package bundle

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/graft/graft/internal/yamlscan"
)

// The figures in docs/reference/input.md come from here; run the refusals with -benchtime 1x. One plain key is slow because
// Gardener's checksum hashes a key once for each object in it. Recent sums are remembered, so that is paid once per change.

func smallObjects(count int) string {
	return repeatNumbered(count, func(name string) string {
		return `---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ` + name + `
  namespace: shop
  labels:
    app.kubernetes.io/name: shop
    app.kubernetes.io/version: "1.10"
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch]
`
	})
}

func BenchmarkDecode(b *testing.B) {
	run := func(name string, secrets ...*corev1.Secret) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			defer reportCPU(b, cpuTime(b))
			for b.Loop() {
				checksums.Clear()
				if _, err := Decode(secrets, ""); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	small := smallObjects(1000)
	run("1000 Roles, Brotli", secret("web", "a.br", compressed(small)))
	run("1000 Roles, plain", secret("web", "a", small))
	run("1000 Roles, packed", packText(b, small)...)
	if argo, err := os.ReadFile(filepath.Join(realBundles, "argo-cd", "install.yaml")); err == nil {
		run("argo-cd, Brotli", secret("web", "a.br", compressed(string(argo))))
		run("argo-cd, packed", packText(b, string(argo))...)
	}
}

func packText(b *testing.B, text string) []*corev1.Secret {
	bundle, err := ReadFiles([]string{"-"}, strings.NewReader(text))
	if err != nil {
		b.Fatal(err)
	}
	packed, err := Pack(bundle.Manifests, PackOptions{Name: "web"})
	if err != nil {
		b.Fatal(err)
	}
	return packed.Secrets
}

// BenchmarkRefuse gives the time and the peak heap for input past each limit.
func BenchmarkRefuse(b *testing.B) {
	bombs := []excess{
		{name: "Brotli", cause: yamlscan.TooManyBytes, text: func(size int) string { return strings.Repeat("\n", 8*size) }},
		{name: "line breaks, then brackets", cause: yamlscan.TooDeep, text: func(size int) string { return strings.Repeat("\n", size-300) + strings.Repeat("[", 300) }},
		{name: "UTF-16", cause: yamlscan.TooManyBytes, text: func(size int) string { return utf16Of(unicode.LittleEndian, strings.Repeat("語", size/2-1)) }},
		{name: "UTF-16 items", cause: yamlscan.TooDense, text: func(size int) string { return utf16Of(unicode.LittleEndian, strings.Repeat("- 語語\n", size/10-1)) }},
	}
	for _, e := range append(bombs, excesses...) {
		b.Run(e.name, func(b *testing.B) {
			secrets := []*corev1.Secret{secret("web", "a.br", compressed(e.text(yamlscan.MaxBytes-1<<20)))}
			debug.FreeOSMemory()
			stop := watchHeap()
			defer reportCPU(b, cpuTime(b))
			for b.Loop() {
				if _, err := Decode(secrets, e.values); err == nil || !strings.HasSuffix(err.Error(), e.cause) {
					b.Fatalf("got %v, want %s", err, e.cause)
				}
				runtime.GC()
			}
			b.ReportMetric(float64(stop())/(1<<20), "peak-MiB")
		})
	}
}

// watchHeap samples the heap, garbage included, until stop returns its peak.
func watchHeap() (stop func() uint64) {
	result := make(chan uint64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		var peak uint64
		for {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
			select {
			case result <- peak:
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	return func() uint64 { return <-result }
}

// reportCPU adds the process's CPU time, which a busy machine distorts less.
func reportCPU(b *testing.B, since time.Duration) {
	b.ReportMetric(float64((cpuTime(b)-since).Milliseconds())/float64(b.N), "cpu-ms/op")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
