package discovery

import (
	"encoding/base64"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func readSecret(d *graftv1alpha1.TargetDiscovery, object *unstructured.Unstructured) (entry, bool) {
	e := entryNamedAfter(object, graftv1alpha1.SecretKeyReference{Name: object.GetName(), Key: d.Spec.Key})
	t := graftv1alpha1.Target{Spec: graftv1alpha1.TargetSpec{KubeconfigSecretRef: e.credentials}}
	if _, err := t.Kubeconfig(&corev1.Secret{Data: dataOf(object)}); err != nil {
		e.waiting = "its Secret lacks the key of the kubeconfig; add that, or set spec.key"
	}
	return e, true
}

func dataOf(secret *unstructured.Unstructured) map[string][]byte {
	encoded, _, _ := unstructured.NestedStringMap(secret.Object, "data")
	data := make(map[string][]byte, len(encoded))
	for key, value := range encoded {
		data[key], _ = base64.StdEncoding.DecodeString(value) // The API server has encoded it.
	}
	return data
}
