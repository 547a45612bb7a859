package controller

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/origin"
)

const startTimeout = time.Minute

// source is what graft learns of the source cluster, once, at start.
type source struct {
	clusterID string
	uid       types.UID // Empty if graft may not read kube-system.
	hasFleet  bool      // Targets and Sets can be served.
	discovers bool      // TargetDiscoveries are served by this process.
	// watchesGates says that it can watch Approvals and ChangeWindows.
	watchesGates bool
}

// prepareSource fails at once on what would otherwise be retried in the background until the cache times out.
func prepareSource(ctx context.Context, mgr manager.Manager, server rest.Interface, opts Options) (source, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := server.Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		return source{}, fmt.Errorf("cannot reach the source cluster at %s: %w", opts.Source.Host, err)
	}
	var found source
	var err error
	if found.clusterID, err = origin.ResolveClusterID(ctx, mgr.GetAPIReader(), opts.ClusterID); err != nil {
		return source{}, err
	}
	if opts.InstallCRDs {
		if err := installCRDs(ctx, mgr); err != nil {
			return source{}, err
		}
	}
	if err := checkManagedResources(ctx, mgr.GetAPIReader(), opts.Namespaces); err != nil {
		return source{}, err
	}
	if found.uid, err = readUID(ctx, mgr.GetAPIReader()); err != nil {
		return source{}, err
	}
	if found.hasFleet, err = canServeFleet(ctx, mgr.GetAPIReader(), opts); !found.hasFleet || opts.Shard != "" {
		return found, err
	}
	if found.discovers, err = canWatch(ctx, mgr.GetAPIReader(), opts, "Running without TargetDiscoveries", graftv1alpha1.DiscoveryKind); err != nil {
		return source{}, err
	}
	found.watchesGates, err = canWatch(ctx, mgr.GetAPIReader(), opts, "Running without a watch on Approvals and ChangeWindows", graftv1alpha1.ApprovalKind, graftv1alpha1.WindowKind)
	return found, err
}

func checkManagedResources(ctx context.Context, reader client.Reader, namespaces []string) error {
	err := tryList(ctx, reader, namespaces, resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind), corev1.SchemeGroupVersion.WithKind("Secret"))
	switch {
	case isNotServed(err):
		return fmt.Errorf("the source cluster does not serve ManagedResources; pass --install-crds, or install the chart: %w", err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("graft lacks a right in the source cluster; grant it, or narrow graft with --namespace: %w", err)
	case err != nil:
		return fmt.Errorf("cannot read from the source cluster: %w", err)
	}
	return nil
}

func readUID(ctx context.Context, reader client.Reader) (types.UID, error) {
	var system corev1.Namespace
	err := reader.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system)
	if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("cannot read Namespace kube-system in the source cluster: %w", err)
	}
	return system.UID, nil
}

func canServeFleet(ctx context.Context, reader client.Reader, opts Options) (bool, error) {
	const without = "Running without Targets and ManagedResourceSets"
	if opts.ResourceClass == resourcesv1alpha1.AllClasses {
		opts.Log.Info(without, "reason", "--resource-class=* sends every class to the built-in target")
		return false, nil
	}
	err := tryList(ctx, reader, opts.Namespaces, graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.TargetKind), graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind))
	switch {
	case err == nil:
		return true, nil
	case opts.Shard == "" && (isNotServed(err) || apierrors.IsForbidden(err)):
		opts.Log.Info(without, "reason", err.Error(), "remedy", "to use them, install their CRDs, grant access and restart graft")
		return false, nil
	default:
		return false, fmt.Errorf("cannot list Targets and ManagedResourceSets in the source cluster: %w", err)
	}
}

// canWatch is for kinds that graft can run without, which it then logs.
func canWatch(ctx context.Context, reader client.Reader, opts Options, without string, kinds ...string) (bool, error) {
	for _, kind := range kinds {
		if err := tryList(ctx, reader, opts.Namespaces, graftv1alpha1.GroupVersion.WithKind(kind)); isNotServed(err) || apierrors.IsForbidden(err) {
			opts.Log.Info(without, "reason", err.Error(), "remedy", "to use them, install their CRD, grant access and restart graft")
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("cannot list the kind %s in the source cluster: %w", kind, err)
		}
	}
	return true, nil
}

func tryList(ctx context.Context, reader client.Reader, namespaces []string, kinds ...schema.GroupVersionKind) error {
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, kind := range kinds {
		for _, namespace := range namespaces {
			var list metav1.PartialObjectMetadataList
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			if err := reader.List(ctx, &list, client.InNamespace(namespace), client.Limit(1)); err != nil {
				return err
			}
		}
	}
	return nil
}

func isNotServed(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }
