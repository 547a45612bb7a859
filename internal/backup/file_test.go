package backup

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func TestBackup(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Backup")
}

func sample(values map[string]string) *Backup {
	b := &Backup{Header: Header{Time: metav1.NewTime(time.Unix(1767225600, 0)), Version: "v1", Namespace: "fleet"}}
	b.add(targetKind, &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "eu"}, Spec: graftv1alpha1.TargetSpec{Values: values}})
	b.add(secretKind, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "eu"}, Data: map[string][]byte{"kubeconfig": []byte("secret")}})
	return b
}

func textOf(b *Backup) string {
	var file bytes.Buffer
	Expect(b.Write(&file)).To(Succeed())
	return file.String()
}

var (
	awkward = map[string]string{"lines": "one\n---\ntwo  \n\n", "number": "010", "word": "no"}
	unusual = map[string]string{"town": "Zürich… 🙂\r\n", "<<": "="}
)

var _ = DescribeTable("a backup reads the same",
	func(save func(string) string) {
		for _, values := range []map[string]string{awkward, unusual} {
			Expect(Read(strings.NewReader(save(textOf(sample(values)))))).To(Equal(sample(values)))
		}
	},
	Entry("as it was written", func(text string) string { return text }),
	Entry("without its last line end", strings.TrimSpace),
	Entry("with CRLF", func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }),
	Entry("with a byte order mark", func(text string) string { return "\ufeff" + text }),
	Entry("with blank documents and comments", func(text string) string { return "---\n" + text + "---\n# kept by ops\n" }),
	Entry("as PowerShell redirects it", func(text string) string {
		saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return saved
	}),
)

var _ = It("a backup in the first format still reads", func() {
	file, err := os.ReadFile("testdata/v1alpha1.yaml")
	Expect(err).NotTo(HaveOccurred())
	Expect(Read(bytes.NewReader(file))).To(Equal(sample(unusual)))
})

var _ = It("any text survives a backup, which is ASCII", func() {
	rapid.Check(GinkgoT(), func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-<=:#'"~ \n\t\\a0.]{0,6}`))
		b := sample(rapid.MapOfN(text, text, 1, 3).Draw(t, "values"))
		g, file := NewWithT(t), textOf(b)
		g.Expect(strings.ContainsFunc(file, isUnusual)).To(BeFalse())
		g.Expect(Read(strings.NewReader(file))).To(Equal(b))
	})
})

var _ = It("a backup that is cut at any byte is refused, with no word of a Secret", func() {
	text := strings.TrimSpace(textOf(sample(awkward)))
	for length := range len(text) {
		_, err := Read(strings.NewReader(text[:length]))
		Expect(err).To(MatchError(ContainSubstring("cut short")), "at byte %d", length)
		Expect(err.Error()).NotTo(ContainSubstring("c2Vj"))
	}
})

var _ = DescribeTable("a file is refused",
	func(change func(string) string, words string) {
		Expect(Read(strings.NewReader(change(textOf(sample(awkward)))))).Error().To(MatchError(ContainSubstring(words)))
	},
	Entry("that is a dump by kubectl", func(string) string { return "apiVersion: v1\nkind: List\nitems: []\n" }, "not a backup"),
	Entry("that is Velero's Backup", func(string) string { return "apiVersion: velero.io/v1\nkind: Backup\n" }, "not a backup"),
	Entry("that is compressed", func(string) string { return "\x1f\x8b\x08\x00\x00" }, "not a backup"),
	Entry("that is prose", func(string) string { return "error: no cluster is configured: set it\n" }, "not a backup"),
	Entry("that was edited", func(text string) string { return strings.Replace(text, "name: eu", "name: us", 1) }, "edited"),
	Entry("that lacks a document", func(text string) string {
		documents := strings.Split(text, "\n---\n")
		return strings.Join(append(documents[:2], documents[3:]...), "\n---\n")
	}, "checksum"),
	Entry("that holds two backups", func(text string) string { return text + text }, "goes on after the end"),
	Entry("that holds another kind", func(string) string {
		b := sample(nil)
		b.add(corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{})
		return textOf(b)
	}, "cannot read all of a Pod"),
	Entry("that has fields which a restore would lose", func(string) string {
		b := sample(nil)
		b.add(targetKind, &corev1.ConfigMap{Data: map[string]string{"new": "field"}})
		return textOf(b)
	}, "cannot read all of a Target"),
)
