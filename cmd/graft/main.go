// Command graft keeps bundles of manifests applied to Kubernetes clusters.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/graft/graft/pkg/cli"
)

func main() {
	streams := cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	os.Exit(cli.Main(signals.SetupSignalHandler(), os.Args, streams))
}
