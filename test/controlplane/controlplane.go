// Package controlplane runs real Kubernetes control planes, and graft, on loopback.
//
// A control plane is etcd, kube-apiserver and, if asked for, kube-controller-manager.
// There is no kubelet and no scheduler, so no pod ever runs. Its state is one
// temporary folder, through which other processes can Attach to it.
//
// The servers are started here rather than by envtest, which cannot tie their
// lives to that of the test: on Linux, a test that is killed leaves no process.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
)

// DefaultControllers finish deletions and fill in what a cluster always has.
// None of them writes a workload's status, so tests can.
var DefaultControllers = []string{
	"clusterrole-aggregation-controller",
	"garbage-collector-controller",
	"namespace-controller",
	"persistentvolume-protection-controller",
	"persistentvolumeclaim-protection-controller",
	"root-ca-certificate-publisher-controller",
	"serviceaccount-controller",
	"serviceaccount-token-controller",
	"ttl-after-finished-controller",
}

// WorkloadControllers add those that roll workloads out. Only a test gives their Pods a status.
var WorkloadControllers = slices.Concat(DefaultControllers, []string{
	"cronjob-controller",
	"daemonset-controller",
	"deployment-controller",
	"job-controller",
	"replicaset-controller",
	"replicationcontroller-controller",
	"statefulset-controller",
})

// AllControllers make ReplicaSets, Pods and EndpointSlices too, and overwrite
// any status that a test writes on a workload.
var AllControllers = []string{"*"}

// Options describe a control plane. The zero value is etcd and kube-apiserver alone.
type Options struct {
	// Controllers are run by kube-controller-manager. Without it, foreground
	// deletes and those of Namespaces never finish.
	Controllers []string
	// Audit records requests, for Requests to read.
	Audit bool
	// Fsync makes etcd wait for the disk, as it does in production.
	Fsync bool
	// APIServerFlags are added to kube-apiserver's, and win over them.
	APIServerFlags []string
}

// ControlPlane is a running cluster.
type ControlPlane struct {
	// Dir holds the certificates, kubeconfigs and data. Stop removes it.
	Dir string
	// URL is where the API server listens.
	URL string
	// EtcdURL is where etcd listens, without TLS. Attach leaves it empty.
	EtcdURL string
	// User is the administrator.
	*User

	authority *authority
	audit     auditReader

	etcdFlags, apiServerFlags          []string
	etcd, apiServer, controllerManager *Process
}

const urlFile = "url"

// Start returns once the control plane is ready for use.
func Start(opts Options) (*ControlPlane, error) {
	dir, err := os.MkdirTemp("", "graft-controlplane-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{Dir: dir}
	if err := c.start(opts); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Attach gives access to a control plane that another process started in dir.
// Only that process can stop or restart it.
func Attach(dir string) (*ControlPlane, error) {
	c := &ControlPlane{Dir: dir}
	url, err := os.ReadFile(c.path(urlFile))
	if err != nil {
		return nil, err
	}
	c.URL = string(url)
	if c.authority, err = loadAuthority(dir); err != nil {
		return nil, err
	}
	c.User, err = c.NewUser(AdminUser, Masters)
	return c, err
}

// Stop kills the servers and removes their data.
func (c *ControlPlane) Stop() error {
	for _, server := range []*Process{c.controllerManager, c.apiServer, c.etcd} {
		if server != nil {
			server.Kill()
		}
	}
	return os.RemoveAll(c.Dir)
}

// StopAPIServer kills the API server. Its data and its port are kept for StartAPIServer.
func (c *ControlPlane) StopAPIServer() {
	c.apiServer.Kill()
}

// StartAPIServer starts the API server and waits until it is ready.
func (c *ControlPlane) StartAPIServer() (err error) {
	if c.apiServer, err = startServer("kube-apiserver", c.apiServerFlags...); err != nil {
		return err
	}
	return c.waitForPaths(c.apiServer, "/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
}

// StartControllers is for a control plane that has none yet. Its garbage collector then knows at once the CRDs that came before.
func (c *ControlPlane) StartControllers(names ...string) error {
	return c.startControllerManager(names)
}

func (c *ControlPlane) start(opts Options) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	c.URL = "https://" + loopback(ports[0])
	c.EtcdURL = "http://" + loopback(ports[1])
	if err := c.writeFiles(); err != nil {
		return err
	}
	c.etcdFlags = c.flagsOfEtcd("http://"+loopback(ports[2]), opts.Fsync)
	if err := c.StartEtcd(); err != nil {
		return err
	}
	c.apiServerFlags = c.flagsOfAPIServer(ports[0], opts)
	if err := c.StartAPIServer(); err != nil || len(opts.Controllers) == 0 {
		return err
	}
	return c.startControllerManager(opts.Controllers)
}

func (c *ControlPlane) writeFiles() (err error) {
	if c.authority, err = createAuthority(c.Dir); err != nil {
		return err
	}
	if c.User, err = c.NewUser(AdminUser, Masters); err != nil {
		return err
	}
	serving, err := c.authority.issue("kube-apiserver")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(c.path(servingCertFile), serving.cert, 0o600),
		os.WriteFile(c.path(servingKeyFile), serving.key, 0o600),
		os.WriteFile(c.path(auditPolicyFile), []byte(auditPolicy), 0o600),
		os.WriteFile(c.path(urlFile), []byte(c.URL), 0o600),
	)
}

func (c *ControlPlane) flagsOfAPIServer(port int, opts Options) []string {
	flags := []string{
		"--bind-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port),
		"--etcd-servers=" + c.EtcdURL,
		"--tls-cert-file=" + c.path(servingCertFile),
		"--tls-private-key-file=" + c.path(servingKeyFile),
		"--client-ca-file=" + c.path(caCertFile),
		"--service-account-issuer=" + c.URL,
		"--service-account-key-file=" + c.path(servingKeyFile),
		"--service-account-signing-key-file=" + c.path(servingKeyFile),
		"--authorization-mode=RBAC",
		"--allow-privileged",
		// A test's Pod need not wait for its namespace's default ServiceAccount.
		"--disable-admission-plugins=ServiceAccount",
		// With these four, a bundle's webhooks and APIServices never lead off loopback.
		"--service-cluster-ip-range=127.96.0.0/16",
		"--enable-aggregator-routing",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
	}
	if opts.Audit {
		flags = append(flags,
			"--audit-policy-file="+c.path(auditPolicyFile),
			"--audit-log-path="+c.path(auditLogFile),
			"--audit-log-maxsize=100000", // In MB: the reader does not follow a rotation.
		)
	}
	return append(flags, opts.APIServerFlags...)
}

func (c *ControlPlane) startControllerManager(controllers []string) error {
	user, err := c.NewUser(ControllerManagerUser, Masters)
	if err != nil {
		return err
	}
	c.controllerManager, err = startServer("kube-controller-manager",
		"--kubeconfig="+user.Kubeconfig,
		// The ServiceAccount controller always runs, because its work shows that the others have started.
		"--controllers=serviceaccount-controller,"+strings.Join(controllers, ","),
		"--root-ca-file="+c.path(caCertFile),
		"--service-account-private-key-file="+c.path(servingKeyFile),
		"--flex-volume-plugin-dir="+c.path("flexvolume"),
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=1000",
		"--kube-api-burst=1000",
	)
	if err != nil {
		return err
	}
	return c.waitForPaths(c.controllerManager, "/api/v1/namespaces/default/serviceaccounts/default")
}

// waitForPaths waits until the API server serves each path, or until server exits.
func (c *ControlPlane) waitForPaths(server *Process, paths ...string) error {
	client, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	return server.waitUntil(func(ctx context.Context) error {
		for _, path := range paths {
			if _, err := fetch(ctx, client, c.URL+path); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *ControlPlane) path(name string) string {
	return filepath.Join(c.Dir, name)
}

func startServer(name string, flags ...string) (*Process, error) {
	path, err := Binary(name)
	if err != nil {
		return nil, fmt.Errorf("finding %s: %w", name, err)
	}
	return StartProcess(exec.Command(path, flags...))
}
