package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	versionVariable = "GRAFT_KUBERNETES"
	defaultVersion  = "1.34.3"
	sourceVersion   = "1.37.2" // That of k8s.io/kubernetes in test/tools/go.mod.
)

// goPackages are the main packages in the module test/tools, by the name of their binary.
var goPackages = map[string]string{
	"etcd":                    "go.etcd.io/etcd/server/v3",
	"helm":                    "helm.sh/helm/v4/cmd/helm",
	"kube-apiserver":          "k8s.io/kubernetes/cmd/kube-apiserver",
	"kube-controller-manager": "k8s.io/kubernetes/cmd/kube-controller-manager",
	"kubectl":                 "k8s.io/kubernetes/cmd/kubectl",
}

// Binary returns the path of etcd, kube-apiserver, kube-controller-manager, kubectl or helm.
//
// It looks in $KUBEBUILDER_ASSETS; else installs from conda-forge, if micromamba
// is on the PATH; else builds from source. The last two happen once, into the user's cache.
//
// $GRAFT_KUBERNETES picks a version instead: any that conda-forge has, or
// that of test/tools, of which only the servers are built.
func Binary(name string) (string, error) {
	if _, known := goPackages[name]; !known {
		return "", fmt.Errorf("%q is not one of the test binaries", name)
	}
	version := strings.TrimPrefix(os.Getenv(versionVariable), "v")
	if version == sourceVersion && (name == "kubectl" || name == "helm") {
		version = ""
	}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); version == "" && assets != "" && exists(filepath.Join(assets, name)) {
		return filepath.Join(assets, name), nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "graft")
	_, noConda := exec.LookPath("micromamba")
	switch {
	case version == sourceVersion || version == "" && noConda != nil:
		path := filepath.Join(cache, "source-"+sourceVersion, name)
		return path, once(path, buildFromSource)
	case noConda != nil:
		return "", fmt.Errorf("%s=%s needs micromamba; without it, only %s can be built: %w", versionVariable, version, sourceVersion, noConda)
	}
	version = cmp.Or(version, defaultVersion)
	prefix := filepath.Join(cache, "conda-"+version)
	return filepath.Join(prefix, "bin", name), once(prefix, func(prefix string) error { return installFromConda(version, prefix) })
}

func installFromConda(version, prefix string) error {
	fmt.Fprintf(os.Stderr, "Installing Kubernetes %s from conda-forge into %s.\n", version, prefix)
	return run(exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+version, "kubernetes-client="+version, "etcd", "kubernetes-helm"))
}

func buildFromSource(path string) error {
	root, err := RepositoryRoot()
	if err != nil {
		return err
	}
	name := filepath.Base(path)
	fmt.Fprintf(os.Stderr, "Building %s from source. This takes minutes, once; it is kept in %s.\n", name, filepath.Dir(path))
	// Kubernetes learns its own version from the linker.
	const stamp = " -X k8s.io/component-base/version."
	version := strings.Split(sourceVersion, ".")
	ldflags := "-s -w" + stamp + "gitVersion=v" + sourceVersion + stamp + "gitMajor=" + version[0] + stamp + "gitMinor=" + version[1]
	build := exec.Command("go", "build", "-ldflags", ldflags, "-o", path, goPackages[name])
	build.Dir = filepath.Join(root, "test", "tools")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return run(build)
}

// once has create make path, unless that has succeeded before. What an interrupted attempt left is removed.
func once(path string, create func(path string) error) error {
	return locked(path, func() error {
		done := path + ".done"
		if exists(done) && exists(path) {
			return nil
		}
		if err := errors.Join(os.RemoveAll(done), os.RemoveAll(path)); err != nil {
			return err
		}
		if err := create(path); err != nil {
			return err
		}
		return os.WriteFile(done, nil, 0o600)
	})
}

// locked runs work while no other process or goroutine works on path.
func locked(path string, work func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return work()
}

// RepositoryRoot returns the checkout that holds the working directory.
func RepositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for !exists(filepath.Join(dir, "cmd", "graft")) {
		if dir == filepath.Dir(dir) {
			return "", errors.New("the working directory is not in a checkout of graft")
		}
		dir = filepath.Dir(dir)
	}
	return dir, nil
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
