// Package targets has the commands that register, list and remove clusters.
package targets

import (
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
)

// accessLabel marks, with the Target's name, what 'target add' made in either cluster.
const accessLabel = graftv1alpha1.Prefix + "access-for"

// accountAnnotation names, on the kubeconfig Secret, the ServiceAccount behind it.
const accountAnnotation = graftv1alpha1.Prefix + "service-account"

// Command returns the group 'graft target'.
func Command(streams session.Streams) *cobra.Command {
	return session.NewGroup("target", "Register, list or remove clusters", newTargetListCommand(streams), newTargetAddCommand(streams), newTargetRemoveCommand(streams))
}

func isAccessFor(object metav1.Object, targetName string) bool {
	return object.GetLabels()[accessLabel] == graftv1alpha1.LabelValue(targetName)
}

func accessSecretName(targetName string) string {
	return "graft-target-" + graftv1alpha1.LabelValue(targetName)
}
