package bundle

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const realBundles = "../../../shared/bundles"

func findKubectl() string {
	for _, name := range []string{filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), "kubectl"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Skip("kubectl is neither in KUBEBUILDER_ASSETS nor on the PATH")
	return ""
}

// readWithKubectl has kubectl print a folder's objects, without a cluster.
func readWithKubectl(folder string) []map[string]any {
	command := exec.Command(findKubectl(), "patch", "--local", "--type=merge", "-p", "{}", "-o", "json", "-R", "-f", folder)
	command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(GinkgoT().TempDir(), "none"))
	command.Stderr = GinkgoWriter

	var objects []map[string]any
	for decoder := json.NewDecoder(bytes.NewReader(must(command.Output()))); decoder.More(); {
		var object unstructured.Unstructured
		Expect(decoder.Decode(&object)).To(Succeed())
		normalize(&object, false)
		objects = append(objects, object.Object)
	}
	return objects
}

var _ = Describe("a real bundle", func() {
	folders, _ := filepath.Glob(filepath.Join(realBundles, "*"))

	It("is at hand", func() {
		if len(folders) == 0 {
			Skip(realBundles + " is absent")
		}
		Expect(folders).To(ContainElement(HaveSuffix("argo-cd")))
	})

	for _, folder := range folders {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			continue
		}
		It("gives kubectl's objects, before and after packing: "+filepath.Base(folder), func() {
			want := readWithKubectl(folder)
			read := must(ReadFiles([]string{folder}, nil))
			Expect(read.Warnings).To(BeEmpty())
			packed := must(Pack(read.Manifests, PackOptions{Name: "real"}))
			expectAppliable(packed.Secrets)
			for _, got := range [][]Manifest{read.Manifests, must(Decode(packed.Secrets, "")).Manifests} {
				Expect(got).To(HaveLen(len(want)))
				for i, m := range got {
					Expect(m.Object.Object).To(Equal(want[i]), m.Source.String())
				}
			}
		})
	}
})
