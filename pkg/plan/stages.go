package plan

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/pkg/inventory"
)

// The stages of an apply, in order.
const (
	stageDefinitions = iota
	stageConfiguration
	// stageBindings refer to configuration: a binding needs its role, a token its
	// ServiceAccount. Services are here because pods learn of them as they start.
	stageBindings
	stageWorkloads
	stageCustom
	// stageInterceptors come last, so that they intercept nothing before what backs them exists.
	stageInterceptors
)

func stageOf(kind schema.GroupKind) int {
	switch {
	case kind == namespaceKind || kind == crdKind:
		return stageDefinitions
	case kind == apiServiceKind || kind.Group == admissionGroup:
		return stageInterceptors
	case !IsBuiltIn(kind.Group):
		return stageCustom
	}
	switch kind.Kind {
	case "ResourceQuota", "LimitRange", "PriorityClass", "RuntimeClass", "IngressClass", "NetworkPolicy", "PodDisruptionBudget",
		"ServiceAccount", "Role", "ClusterRole", "ConfigMap", "Secret", "StorageClass", "CSIDriver", "PersistentVolume":
		return stageConfiguration
	case "RoleBinding", "ClusterRoleBinding", "PersistentVolumeClaim", "Service":
		return stageBindings
	default:
		return stageWorkloads
	}
}

// Stages returns the objects in the order of their apply. Those of one stage
// may be applied together.
func (d *Desired) Stages() [][]*Wanted {
	stages := map[*Wanted]int{}
	byStage := map[int][]*Wanted{}
	for _, wanted := range d.Objects {
		stage := d.stage(wanted, stages)
		byStage[stage] = append(byStage[stage], wanted)
	}
	return inOrder(byStage)
}

// stage puts an object after the owners that it has in the same bundle.
func (d *Desired) stage(wanted *Wanted, known map[*Wanted]int) int {
	if stage, found := known[wanted]; found {
		return stage
	}
	stage := stageOf(wanted.GroupKind())
	if secretType, _, _ := unstructured.NestedString(wanted.object.Object, "type"); IsSecret(wanted.ID) && secretType == "kubernetes.io/service-account-token" {
		stage = stageBindings
	}
	known[wanted] = stage // Set early, so that a cycle of owners ends here.
	for _, reference := range wanted.OwnerReferences() {
		if owner := d.Owner(wanted, reference); owner != nil {
			stage = max(stage, d.stage(owner, known)+1)
		}
	}
	known[wanted] = stage
	return stage
}

// PruneStages returns entries in the order of their deletion: custom objects
// while what serves them still runs, and then the stages of an apply in reverse.
func PruneStages[T any](items []T, idOf func(T) inventory.ID) [][]T {
	byStage := map[int][]T{}
	for _, item := range items {
		stage := stageOf(idOf(item).GroupKind())
		if stage == stageCustom {
			stage = stageInterceptors + 1
		}
		byStage[-stage] = append(byStage[-stage], item)
	}
	return inOrder(byStage)
}

// PruneWaves returns entries by their wave, the last first. Namespaces and definitions go after all that they may hold.
func PruneWaves[T any](items []T, describe func(T) (id inventory.ID, wave int)) [][]T {
	byWave := map[int][]T{}
	for _, item := range items {
		id, wave := describe(item)
		if wave = -max(wave, -math.MaxInt+1); IsNamespace(id) || IsDefinition(id) {
			wave = math.MaxInt
		}
		byWave[wave] = append(byWave[wave], item)
	}
	return inOrder(byWave)
}

func inOrder[T any](byStage map[int][]T) [][]T {
	var stages [][]T
	for _, stage := range slices.Sorted(maps.Keys(byStage)) {
		stages = append(stages, byStage[stage])
	}
	return stages
}
