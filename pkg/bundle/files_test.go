package bundle

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
)

var _ = Describe("ReadFiles", func() {
	var folder string
	write := func(name, text string) string {
		path := filepath.Join(folder, name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
		return path
	}
	BeforeEach(func() {
		folder = filepath.Join(GinkgoT().TempDir(), "Büro [1] *")
		write("a.yaml", configMap("a"))
	})

	It("reads folders in order, any file that is named, and standard input", func() {
		write("b.yaml/ü.YML", utf16Of(unicode.LittleEndian, configMap("b")))
		write("c.json", jsonConfigMap("c"))
		write("d.yaml.br", compressed(configMap("d")))
		named := write("../e.txt", "\n"+configMap("e"))
		bundle := must(ReadFiles([]string{folder, named, "-"}, strings.NewReader(configMap("'${graft.f}'"))))
		Expect(names(bundle.Manifests)).To(Equal([]string{"a", "b", "c", "d", "e", "${graft.f}"}))
		Expect(bundle.Manifests[4].Source.String()).To(Equal(named + ":2"))
		Expect(bundle.Warnings).To(BeEmpty())
	})

	It("follows links, but not in a circle", func() {
		Expect(os.Symlink(filepath.Dir(write("../other/b.yaml", configMap("b"))), filepath.Join(folder, "other"))).To(Succeed())
		Expect(os.Symlink(folder, filepath.Join(folder, "self"))).To(Succeed())
		bundle := must(ReadFiles([]string{folder}, nil))
		Expect(names(bundle.Manifests)).To(Equal([]string{"a", "b"}))
		Expect(bundle.Warnings).To(HaveExactElements(ContainSubstring("self: skipped")))
	})

	DescribeTable("skips, with a note,",
		func(name, text string) {
			write(name, text)
			bundle := must(ReadFiles([]string{folder}, nil))
			Expect(names(bundle.Manifests)).To(Equal([]string{"a"}))
			Expect(bundle.Warnings).To(HaveExactElements(HavePrefix(filepath.Join(folder, strings.Split(name, "/")[0]) + ": skipped")))
		},
		EntryDescription("%s, which holds %q"),
		Entry(nil, "README.md", configMap("b")),
		Entry(nil, "a.yaml.bak", configMap("b")),
		Entry(nil, "._a.yaml", "\x00\x05"),
		Entry(nil, ".github/ci.yaml", configMap("b")),
		Entry(nil, "values.yaml", "# apiVersion: v1\nreplicas: 1\nkind: Deployment\nextra:\n- apiVersion: v1\n  metadata: {}"),
		Entry(nil, "dashboard.json", `{"panels": [{"kind": "graph"}]}`),
		Entry(nil, "empty.yaml", ""),
	)

	DescribeTable("does not skip a broken manifest",
		func(text, want string) {
			path := write("b.yaml", text)
			Expect(refusal(ReadFiles([]string{folder}, nil)).Error()).To(HavePrefix(path + want))
		},
		EntryDescription("%q"),
		Entry(nil, configMap("b")+"data: a: b", ":4: invalid YAML"),
		Entry(nil, "apiVersion: v1\nki", ":2: invalid YAML"),
		Entry(nil, "kind: ConfigMap", ":1: the object has no apiVersion"),
		Entry(nil, "data: {}\nmetadata: {name: b}", ":1: the object has no apiVersion and no kind"),
		Entry(nil, "# note\n  apiVersion: v1\n  kind: Pod", ":2: the object has no metadata.name"),
		Entry(nil, "["+jsonConfigMap("b")+"]", ":1: expected an object"),
		Entry(nil, "- apiVersion: v1\n  kind: Pod", ":1: expected an object"),
		Entry(nil, configMap("a")+"data: {a: b}", ":1: ConfigMap a differs"),
	)

	DescribeTable("does not skip a manifest for its name",
		func(name, header string) {
			write(name, header+"\nmetadata: {name: b}")
			Expect(names(must(ReadFiles([]string{folder}, nil)).Manifests)).To(Equal([]string{"a", "b"}))
		},
		Entry(nil, "chart.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChart"),
		Entry(nil, "kustomization.yaml", "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization"),
	)

	Describe("with what kustomize or Helm has yet to render", func() {
		BeforeEach(func() {
			for name, text := range map[string]string{
				"app/base/kustomization.yml":       "kind: Kustomization\nresources: [./web.yaml]",
				"app/base/web.yaml":                configMap("web"),
				"app/base/rendered.yaml":           configMap("rendered"),
				"prod/kustomization.yaml":          "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\npatches: [{path: patches/web.yaml}]",
				"prod/patches/web.yaml":            configMap("web"),
				"-it's $(here)/Kustomization":      "configMapGenerator: [{files: [key=a.json]}]",
				"-it's $(here)/a.json":             jsonConfigMap("a"),
				"charts/web/Chart.yaml":            "apiVersion: v2\nname: web",
				"charts/web/values.yaml":           "a: b",
				"charts/web/templates/db/web.yaml": configMap("'{{ .Release.Name }}'"),
				"charts/web/crds/crd.yaml":         configMap("crd"),
			} {
				write(name, text)
			}
			GinkgoT().Chdir(folder)
		})
		const helm = "helm template RELEASE ./charts/web --include-crds"

		DescribeTable("refuses, with the command to pipe in,",
			func(path, at, command string) {
				err := refusal(ReadFiles([]string{"a.yaml", path}, nil))
				Expect(err.Source.Key).To(Equal(at))
				Expect(err.Cause).To(HaveSuffix(": " + command + " | graft ... -f -"))
			},
			Entry("an overlay", "prod/", "prod/", "kubectl kustomize ./prod"),
			Entry("a base in a folder", "app", "app/base", "kubectl kustomize ./app/base"),
			Entry("a kustomization's file", "prod/kustomization.yaml", "prod/kustomization.yaml", "kubectl kustomize ./prod"),
			Entry("a resource", "app/base/web.yaml", "app/base/web.yaml", "kubectl kustomize ./app/base"),
			Entry("a folder of patches", "prod/patches", "prod/patches/web.yaml", "kubectl kustomize ./prod"),
			Entry("a name that a shell would expand", "-it's $(here)/a.json", "-it's $(here)/a.json", `kubectl kustomize './-it'\''s $(here)'`),
			Entry("a chart in a folder", "charts", "charts/web", helm),
			Entry("a chart's file", "charts/web/Chart.yaml", "charts/web/Chart.yaml", helm),
			Entry("a chart's values", "charts/web/values.yaml", "charts/web/values.yaml", helm),
			Entry("a chart's templates", "charts/web/templates", "charts/web/templates/db/web.yaml", helm),
		)

		It("looks above the working folder", func() {
			GinkgoT().Chdir("prod/patches")
			Expect(refusal(ReadFiles([]string{"web.yaml"}, nil)).Cause).To(ContainSubstring("kubectl kustomize .. |"))
		})

		It("reads the plain manifests beside it", func() {
			Expect(names(must(ReadFiles([]string{"charts/web/crds", "app/base/rendered.yaml"}, nil)).Manifests)).To(Equal([]string{"crd", "rendered"}))
		})
	})

	It("refuses a file that SOPS has encrypted whole, with the command to pipe in", func() {
		path := write("b.yaml", `{"data": "`+encrypted+`", "sops": {"mac": "`+encrypted+`"}}`)
		Expect(refusal(ReadFiles([]string{folder}, nil)).Cause).To(HaveSuffix("sops --decrypt '" + path + "' | graft ... -f -"))
	})

	It("refuses a link that leads nowhere, as it may stand for a folder", func() {
		link := filepath.Join(folder, "base")
		Expect(os.Symlink("../absent", link)).To(Succeed())
		Expect(refusal(ReadFiles([]string{folder}, nil)).Error()).To(HavePrefix(link + ": no such file"))
	})

	It("refuses a path without objects beside one that has some", func() {
		for _, empty := range []string{write("../empty.yaml", ""), filepath.Dir(write("../notes/README.md", "text"))} {
			Expect(refusal(ReadFiles([]string{folder, empty}, nil)).Error()).To(Equal(empty + ": no manifest was found"))
		}
		Expect(refusal(ReadFiles([]string{"-", folder}, strings.NewReader(""))).Error()).To(Equal("<stdin>: no manifest was found"))
		Expect(names(must(ReadFiles([]string{folder, folder}, nil)).Manifests)).To(Equal([]string{"a"}))
	})

	It("does not skip an indented manifest, whatever its first key", func() {
		write("b.yaml", "  data: {}\n  kind: ConfigMap\n  apiVersion: v1\n  metadata: {name: b}")
		Expect(names(must(ReadFiles([]string{folder}, nil)).Manifests)).To(Equal([]string{"a", "b"}))
	})

	It("refuses a named file that is missing or no manifest, and input without objects", func() {
		Expect(refusal(ReadFiles([]string{"absent.yaml"}, nil)).Error()).To(HavePrefix("absent.yaml: no such file"))
		Expect(refusal(ReadFiles([]string{write("values.yaml", "a: b")}, nil)).Incomplete).To(BeTrue())
		Expect(refusal(ReadFiles([]string{"-"}, strings.NewReader("# none"))).Error()).To(Equal("<stdin>: no manifest was found"))
	})
})
