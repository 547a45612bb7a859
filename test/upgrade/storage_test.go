package upgrade

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

// state is what a release left. Inventories hash UIDs, generations and managedFields,
// which no API request can set, so objects are copied from etcd and back into it.
type state struct {
	Source, Target stored
	// Metrics are the series that the release served.
	Metrics []string
}

// stored holds objects by their keys in etcd. They are JSON, which every API server reads.
type stored map[string]json.RawMessage

const (
	storeAsJSON = "--storage-media-type=application/json"
	// kubeconfigKey is the Secret of the Targets. It is recorded without its data.
	kubeconfigKey = "/registry/secrets/" + fleet + "/kubeconfig"
)

func readState(path string) (s state) {
	Expect(json.NewDecoder(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path)))))).Decode(&s)).To(Succeed())
	return s
}

func (s state) write(path string) {
	var file bytes.Buffer
	zip := must(gzip.NewWriterLevel(&file, gzip.BestCompression))
	Expect(json.NewEncoder(zip).Encode(s)).To(Succeed())
	Expect(zip.Close()).To(Succeed())
	Expect(os.WriteFile(path, file.Bytes(), 0o644)).To(Succeed())
}

func (s stored) setKubeconfig(kubeconfig []byte) {
	var secret corev1.Secret
	Expect(json.Unmarshal(s[kubeconfigKey], &secret)).To(Succeed())
	secret.Data["kubeconfig"] = kubeconfig
	s[kubeconfigKey] = must(json.Marshal(secret))
}

// keyValue is a request to etcd's JSON gateway, or a part of its answer.
type keyValue struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value,omitempty"`
	RangeEnd []byte `json:"range_end,omitempty"`
}

func (c cluster) askEtcd(verb string, request keyValue) []byte {
	response, err := http.Post(c.EtcdURL+"/v3/kv/"+verb, "application/json", bytes.NewReader(must(json.Marshal(request))))
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	Expect(response).To(HaveHTTPStatus(http.StatusOK))
	return must(io.ReadAll(response.Body))
}

// dump returns a namespace with its objects, the CRDs, the cluster's identity and graft's Lease.
func (c cluster) dump(namespace string) stored {
	var answer struct{ Kvs []keyValue }
	Expect(json.Unmarshal(c.askEtcd("range", keyValue{Key: []byte("/registry/"), RangeEnd: []byte("/registry0")}), &answer)).To(Succeed())
	objects := stored{}
	for _, kv := range answer.Kvs {
		key := string(kv.Key)
		parts := strings.Split(key, "/")
		wanted := slices.Contains(parts, namespace) || slices.Contains(parts, "customresourcedefinitions") ||
			key == "/registry/namespaces/kube-system" || key == "/registry/leases/default/graft"
		if wanted && !slices.Contains(parts, "events") && !slices.Contains(parts, "kube-root-ca.crt") {
			objects[key] = kv.Value
		}
	}
	return objects
}

// load writes under a running API server, which follows etcd by its watches.
func (c cluster) load(objects stored) {
	for key, value := range objects {
		c.askEtcd("put", keyValue{Key: []byte(key), Value: value})
	}
}
