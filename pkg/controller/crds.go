package controller

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/apis"
)

// installCRDs makes the source's CustomResourceDefinitions those of this build, and waits until they are served.
func installCRDs(ctx context.Context, mgr manager.Manager) error {
	paths, err := fs.Glob(apis.CRDs, "crds/*.yaml")
	if err != nil {
		return err
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, path := range paths {
		crd, err := applyCRD(ctx, mgr, path)
		if err != nil {
			return fmt.Errorf("--install-crds: %w", err)
		}
		crds = append(crds, crd)
	}
	for _, crd := range crds {
		isReady := func(ctx context.Context) (bool, error) { return isServed(ctx, mgr, crd) }
		if err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, isReady); err != nil {
			return fmt.Errorf("--install-crds: CustomResourceDefinition %s is not served; see its conditions: %w", crd.Name, err)
		}
	}
	return nil
}

func applyCRD(ctx context.Context, mgr manager.Manager, path string) (*apiextensionsv1.CustomResourceDefinition, error) {
	data, err := apis.CRDs.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var wanted, live apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(data, &wanted); err != nil {
		return nil, err
	}
	if err := mgr.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(&wanted), &live); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&wanted)
	if equality.Semantic.DeepEqual(wanted.Spec, live.Spec) {
		return &wanted, nil
	}
	var manifest unstructured.Unstructured
	if err := yaml.Unmarshal(data, &manifest); err != nil {
		return nil, err
	}
	mgr.GetLogger().Info("Installing a CustomResourceDefinition", "name", wanted.Name)
	// Not the manager "graft", whose fields belong to whichever bundle holds the same object.
	return &wanted, mgr.GetClient().Apply(ctx, client.ApplyConfigurationFromUnstructured(&manifest), client.FieldOwner("graft-install"), client.ForceOwnership)
}

func isServed(ctx context.Context, mgr manager.Manager, crd *apiextensionsv1.CustomResourceDefinition) (bool, error) {
	var live apiextensionsv1.CustomResourceDefinition
	if err := mgr.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(crd), &live); err != nil {
		return false, err
	}
	isEstablished := slices.ContainsFunc(live.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
	})
	if !isEstablished {
		return false, nil
	}
	// Discovery lags behind the condition, and graft would take a kind that is missing there as not installed.
	_, err := mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, crd.Spec.Versions[0].Name)
	return err == nil, nil
}
