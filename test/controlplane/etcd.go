package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
)

const etcdDataDir = "etcd"

// StopEtcd kills etcd, and leaves the API server running. Its data and its port are kept for StartEtcd.
func (c *ControlPlane) StopEtcd() {
	c.etcd.Kill()
}

// StartEtcd starts etcd and waits until it is healthy. A running API server takes a moment more to reconnect.
func (c *ControlPlane) StartEtcd() (err error) {
	if c.etcd, err = startServer("etcd", c.etcdFlags...); err != nil {
		return err
	}
	return c.etcd.waitUntil(func(ctx context.Context) error {
		_, err := fetch(ctx, plainClient, c.EtcdURL+"/health")
		return err
	})
}

// SnapshotEtcd copies the data of the running etcd, and returns the folder for RestoreEtcd. Stop removes it.
func (c *ControlPlane) SnapshotEtcd() (string, error) {
	snapshot, err := os.MkdirTemp(c.Dir, "snapshot-")
	if err != nil {
		return "", err
	}
	// The files of a stopped process are as a crash would leave them, from which etcd recovers.
	if err := c.etcd.Freeze(); err != nil {
		return "", err
	}
	err = os.CopyFS(snapshot, os.DirFS(c.path(etcdDataDir)))
	return snapshot, errors.Join(err, c.etcd.Continue())
}

// RestoreEtcd restarts etcd with the data of a snapshot, so resource versions go back. The API server
// keeps its caches, unless the caller stops it before and starts it afterwards.
func (c *ControlPlane) RestoreEtcd(snapshot string) error {
	c.StopEtcd()
	data := c.path(etcdDataDir)
	if err := errors.Join(os.RemoveAll(data), os.Mkdir(data, 0o700), os.CopyFS(data, os.DirFS(snapshot))); err != nil {
		return err
	}
	return c.StartEtcd()
}

// RestoreEtcdAhead is RestoreEtcd, but the API server next sees a revision above any that it knows, as when
// a busy cluster makes up a young snapshot at once. With compact it is etcdutl's --bump-revision --mark-compacted.
func (c *ControlPlane) RestoreEtcdAhead(snapshot string, compact bool) error {
	if err := c.apiServer.Freeze(); err != nil {
		return err
	}
	return errors.Join(c.restoreAhead(snapshot, compact), c.apiServer.Continue())
}

func (c *ControlPlane) restoreAhead(snapshot string, compact bool) error {
	const put = `{"key": "cGFkZGluZw=="}`
	known, err := c.callEtcd("put", put)
	if err == nil {
		err = c.RestoreEtcd(snapshot)
	}
	revision := 0
	for err == nil && revision < known+10 {
		revision, err = c.callEtcd("put", put)
	}
	if err == nil && compact {
		_, err = c.callEtcd("compaction", fmt.Sprintf(`{"revision": %d}`, revision))
	}
	return err
}

// callEtcd returns etcd's revision after a call of its JSON gateway.
func (c *ControlPlane) callEtcd(method, request string) (int, error) {
	post, err := http.NewRequestWithContext(context.Background(), http.MethodPost, c.EtcdURL+"/v3/kv/"+method, strings.NewReader(request))
	if err != nil {
		return 0, err
	}
	response, err := plainClient.Do(post)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("etcd answered %s with %s", method, response.Status)
	}
	var answer struct {
		Header struct {
			Revision int `json:"revision,string"`
		} `json:"header"`
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Header.Revision, err
}

func (c *ControlPlane) flagsOfEtcd(peerURL string, fsync bool) []string {
	return []string{
		"--data-dir=" + c.path(etcdDataDir),
		"--listen-client-urls=" + c.EtcdURL,
		"--advertise-client-urls=" + c.EtcdURL,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--unsafe-no-fsync=" + strconv.FormatBool(!fsync),
	}
}
