package render

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

func secretWith(fields string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: s}, " + fields + "}"
}

func dataOf(text string) string { return `data: {a: "` + encoded(text) + `"}` }

func renderSecrets(patches string, manifests ...string) (*bundle.Bundle, error) {
	child := childWith(patches)
	child.Annotations[graftv1alpha1.SecretValues] = "copy"
	return loaded(manifests...).Render(child, &corev1.Secret{Data: map[string][]byte{
		saltKey: []byte("salt"), "pw": []byte("hunter2"), "tls.key": {0, 0xff}, "tricky": []byte("${graft.secret.pw}"), "empty": nil,
		"sealed": []byte(sealed + "\n"),
	}})
}

const sealed = "ENC[AES256_GCM,data:hunter2,iv:aXY=,tag:dGFn,type:str]"

var _ = Describe("secret values", func() {
	DescribeTable("are filled, and give the manifest a salt,",
		func(fields, patches, want string) {
			rendered := must(renderSecrets(patches, secretWith(fields), deployment))
			Expect(fieldOf(rendered, "Secret/data")).To(MatchJSON(`{"a": "` + encoded(want) + `"}`))
			Expect([]string{rendered.Manifests[0].Salt, rendered.Manifests[1].Salt}).To(Equal([]string{"salt", ""}))
		},
		Entry("in stringData", `stringData: {a: "db://${graft.secret.pw}@${graft.target}"}`, "", "db://hunter2@eu"),
		Entry("as the whole of a value of data, byte for byte", `data: {a: "${graft.secret.tls.key}"}`, "", "\x00\xff"),
		Entry("inside base64, with plain values", dataOf("db://${graft.secret.pw}@${graft.target}"), "", "db://hunter2@eu"),
		Entry("once", `stringData: {a: "${graft.secret.tricky}"}`, "", "${graft.secret.pw}"),
		Entry("with nothing", `stringData: {a: "${graft.secret.empty}"}`, "", ""),
		Entry("where a patch has put them", `type: Opaque`, `{object: {kind: Secret}, merge: {stringData: {a: "${graft.secret.pw}"}}}`, "hunter2"),
		Entry("where a patch has left them", `data: {a: "${graft.secret.pw}"}`, `{object: {kind: Secret}, merge: {type: Opaque}}`, "hunter2"),
	)

	It("are not filled where a value spells their placeholder", func() {
		child := childWith(`{object: {kind: Widget}, merge: {spec: "${graft.map:json}"}}`)
		child.Annotations[graftv1alpha1.Values] = `{"target": "eu", "literal": "${graft.secret.pw}", "map": {"${graft.a}": ["${graft.secret.pw}"]}}`
		manifest := secretWith(`stringData: {a: "${graft.literal} ${graft.secret.pw}"}`)
		rendered := must(loaded(manifest, widget).Render(child, &corev1.Secret{Data: map[string][]byte{"pw": []byte("hunter2")}}))
		Expect(fieldOf(rendered, "Secret/data/a")).To(MatchJSON(`"` + encoded("${graft.secret.pw} hunter2") + `"`))
		Expect(fieldOf(rendered, "Widget/spec")).To(MatchJSON(`{"${graft.a}": ["${graft.secret.pw}"], "size": 1, "parts": [{"name": "a"}, {"name": "b"}]}`))
	})

	DescribeTable("are refused",
		func(manifest, patches, want string) {
			Expect(renderSecrets(patches, manifest)).Error().To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("hunter2")))))
		},
		Entry("in a ConfigMap", `{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: "${graft.secret.pw}"}}`, "", "line 1: ConfigMap c has ${graft.secret.pw} at data.a"),
		Entry("inside a ConfigMap's base64", `{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, binaryData: {a: `+encoded("${graft.secret.pw}")+`}}`, "", "at binaryData.a"),
		Entry("in another group's Secret", `{apiVersion: example.com/v1, kind: Secret, metadata: {name: c}, data: {a: "${graft.secret.pw}"}}`, "", "at data.a"),
		Entry("in a Secret's annotation", `{apiVersion: v1, kind: Secret, metadata: {name: c, annotations: {a: "${graft.secret.pw}"}}}`, "", "at metadata.annotations.a"),
		Entry("in a name", `{apiVersion: v1, kind: Secret, metadata: {name: "${graft.secret.pw}"}}`, "", "at metadata.name"),
		Entry("in a key", secretWith(`stringData: {"${graft.secret.pw}": a}`), "", "at data;"),
		Entry("as a part of a value of data", secretWith(`data: {a: "YQ${graft.secret.pw}"}`), "", "at data.a"),
		Entry("where a patch has copied them", secretWith(`data: {a: "${graft.secret.pw}"}`), `{object: {name: s}, json: [{op: copy, from: /data/a, path: /type}]}`, "at type"),
		Entry("as JSON", secretWith(`stringData: "${graft.secret.pw:json}"`), "", "is not JSON"),
		Entry("with a modifier inside base64", secretWith(dataOf("${graft.secret.pw:-a}")), "", "takes no modifier"),
		Entry("for a key that is missing", secretWith(dataOf("${graft.secret.other}")), "", "${graft.secret.other} in Secret s has no value; add the key"),
		Entry("if SOPS has encrypted them", secretWith(dataOf("${graft.secret.sealed}")), "", "${graft.secret.sealed} in Secret s is still encrypted by SOPS"),
		Entry("for the salt", secretWith(dataOf("${graft.secret."+saltKey+"}")), "", "has no value"),
	)

	DescribeTable("that a Target lacks never leave their placeholder as the password",
		func(fields string) {
			Expect(loaded(secretWith(fields)).Render(childWith(""), nil)).Error().To(MatchError(ContainSubstring("spec.secretValuesRef")))
		},
		Entry("in stringData", `stringData: {a: "${graft.secret.pw}"}`),
		Entry("inside base64", dataOf("${graft.secret.pw}")),
	)
})

var _ = Describe("a placeholder inside base64", func() {
	staysIn := func(rendered *bundle.Bundle, text string) {
		GinkgoHelper()
		Expect(fieldOf(rendered, "Secret/data/a")).To(MatchJSON(`"` + encoded(text) + `"`))
		Expect(rendered.Warnings).To(ConsistOf(ContainSubstring("Secret s has " + text + " inside base64")))
	}

	It("stays in a bundle that uses no secret value", func() {
		staysIn(must(renderSecrets("", secretWith(dataOf("${graft.n}")))), "${graft.n}")
	})

	It("stays in a ManagedResource of no Set", func() {
		mr := childWith("")
		mr.Labels = nil
		staysIn(must(loaded(secretWith(dataOf("${graft.secret.pw}"))).Render(mr, nil)), "${graft.secret.pw}")
	})

	It("stays in a child that has applied it so, unless that had secret values", func() {
		manifest, child := secretWith(dataOf("${graft.secret.pw}")), childWith("")
		child.Status.SecretsDataChecksum = &must(bundle.Decode(stored(manifest), "")).Checksum
		staysIn(must(loaded(manifest).Render(child, nil)), "${graft.secret.pw}")
		child.Annotations[graftv1alpha1.SecretValues] = ""
		Expect(loaded(manifest).Render(child, nil)).Error().To(MatchError(ContainSubstring("has no value")))
	})
})

var _ = Describe("the copy of secret values", func() {
	set, target := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, targetNamed("eu")
	original := func(version, password string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "a", ResourceVersion: version}, Data: map[string][]byte{"pw": []byte(password)}}
	}
	first := nextCopy(set, target, original("1", "a"), &corev1.Secret{})

	It("has a name that says nothing of them, and a random salt", func() {
		other := nextCopy(set, target, original("1", "b"), &corev1.Secret{})
		Expect(other.Name).To(Equal(first.Name))
		Expect(other.Data[saltKey]).To(And(HaveLen(26), Not(Equal(first.Data[saltKey]))))
	})

	It("stays while they do", func() { Expect(nextCopy(set, target, original("2", "a"), first)).To(BeIdenticalTo(first)) })

	It("passes its salt on to the next", func() {
		next := nextCopy(set, target, original("2", "b"), first)
		Expect(next.Name).NotTo(Equal(first.Name))
		Expect(next.Data).To(Equal(map[string][]byte{"pw": []byte("b"), saltKey: first.Data[saltKey]}))
	})
})
