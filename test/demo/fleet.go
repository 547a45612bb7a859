package main

import (
	"context"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/graft/graft/test/controlplane"
)

// startFleet adds a second target, and makes the source's kubeconfig one with a context for each cluster.
func (s *stage) startFleet(ctx context.Context) (err error) {
	if s.further, err = controlplane.Start(controlplane.Options{Controllers: controllers}); err != nil {
		return err
	}
	merged := clientcmdapi.NewConfig()
	merged.CurrentContext = "source"
	for name, plane := range map[string]*controlplane.ControlPlane{"source": s.source, "eu-1": s.target, "us-1": s.further, "edge-1": s.doomed} {
		if plane == nil {
			continue
		}
		own, err := clientcmd.Load(plane.KubeconfigData)
		if err != nil {
			return err
		}
		current := own.Contexts[own.CurrentContext]
		merged.Clusters[name], merged.AuthInfos[name] = own.Clusters[current.Cluster], own.AuthInfos[current.AuthInfo]
		merged.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}

		cluster, err := kubernetes.NewForConfig(plane.Config)
		if err != nil {
			return err
		}
		go pretendToRun(ctx, cluster)
	}
	return clientcmd.WriteToFile(*merged, s.path(sourceKubeconfig))
}
