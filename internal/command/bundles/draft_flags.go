package bundles

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/policy"
)

// These remember the flags of their names on a ManagedResource or Set. They
// have their own prefix, as they are nothing to the controller.
const (
	defaultNamespaceAnnotation = "cli." + graftv1alpha1.Prefix + "default-namespace"
	createNamespaceAnnotation  = "cli." + graftv1alpha1.Prefix + "create-namespace"
	createOnlyAnnotation       = "cli." + graftv1alpha1.Prefix + "create-only"
)

// draftFlags describe a ManagedResource or Set. pack, apply and plan share
// them. What no flag mentions stays as it is, so that a forgotten --class or
// --selector moves nothing.
type draftFlags struct {
	flags            *pflag.FlagSet
	files            []string
	defaultNamespace string
	createNamespace  bool
	createOnly       []string
	class, selector  string
	stages           []string
	onFailure        string
	patchFile        string
	patches          render.PatchFile
	progressDeadline time.Duration
	protect          bool
	annotations      session.Pairs
}

func (d *draftFlags) addTo(cmd *cobra.Command) {
	d.flags = cmd.Flags()
	d.flags.StringArrayVarP(&d.files, "filename", "f", nil, "file or folder of manifests, or - for standard input; repeatable")
	d.flags.StringVar(&d.defaultNamespace, "default-namespace", "", "namespace for the objects that name none (default: as last given, else default)")
	d.flags.BoolVar(&d.createNamespace, "create-namespace", false, "add the Namespaces that the objects need, never to be deleted; remembered until --create-namespace=false")
	d.flags.StringArrayVar(&d.createOnly, "create-only", nil, "create the object `KIND/NAME`, and leave it as it is once it exists; remembered until KIND/NAME-; repeatable")
	d.flags.StringVar(&d.class, "class", "", "class of the ManagedResource, which picks the cluster: a Target's name, for one")
	d.flags.StringVarP(&d.selector, "selector", "l", "", "make a ManagedResourceSet for the Targets with these labels; '' selects all")
	d.flags.StringArrayVar(&d.stages, "stage", nil, "update the Targets with these labels before the rest, as SELECTOR[;SETTING]... with the settings "+
		"name=NAME, soak=10m, max=N, max=N% and approval; repeatable, in order; '' for no stages")
	d.flags.StringVar(&d.onFailure, "on-failure", "", "what a failed rollout does, `rollback|halt`: go back to the stable revision, or wait (default: as last given, else halt)")
	session.CompleteFlag(cmd, "on-failure", cobra.FixedCompletions([]string{"rollback", "halt"}, cobra.ShellCompDirectiveNoFileComp))
	d.flags.StringVar(&d.patchFile, "patches", "", "`FILE` with the list that replaces a ManagedResourceSet's spec.patches, or - for standard input")
	d.flags.DurationVar(&d.progressDeadline, "progress-deadline", 0, "how long a Target may take to become healthy before the rollout halts (default 10m)")
	d.flags.BoolVar(&d.protect, "protect", false, "hold whatever would empty the bundle, or prune a claim, Namespace or CRD, until it is confirmed; --protect=false lifts that")
	d.flags.Var(&d.annotations, "annotation", "annotation for the ManagedResources, such as graft.dev/prune-limit=10; KEY- removes one; repeatable")
}

// describe returns what the flags make of the current subject, which may be zero.
func (d *draftFlags) describe(ref view.Reference, namespace string, current view.Subject) (view.Subject, error) {
	if problems := validation.IsDNS1123Label(d.defaultNamespace); d.defaultNamespace != "" && len(problems) > 0 {
		return view.Subject{}, fmt.Errorf("--default-namespace: %q is not the name of a namespace", d.defaultNamespace)
	}
	next, metadata := current.Clone(), metav1.ObjectMeta{Namespace: namespace, Name: ref.Name}
	switch {
	case !current.IsZero():
	case d.flags.Changed("selector") && !ref.IsResource:
		next.Set = &graftv1alpha1.ManagedResourceSet{ObjectMeta: metadata}
	case ref.IsSet:
		return next, errors.New("a new ManagedResourceSet needs --selector; '' selects all Targets")
	default:
		next.MR = &resourcesv1alpha1.ManagedResource{ObjectMeta: metadata}
	}
	if err := cmp.Or(d.recordDefaultNamespace(next.Object()), d.recordCreateOnly(next.Object())); err != nil {
		return next, err
	}
	if d.flags.Changed("create-namespace") {
		remember(next.Object(), createNamespaceAnnotation, strconv.FormatBool(d.createNamespace))
	}
	if next.Set != nil {
		return next, d.describeSet(next.Set)
	}
	return next, d.describeResource(next.MR)
}

// recordDefaultNamespace keeps a forgotten flag, or an unset variable, from moving the objects.
func (d *draftFlags) recordDefaultNamespace(object metav1.Object) error {
	switch recorded := object.GetAnnotations()[defaultNamespaceAnnotation]; {
	case d.defaultNamespace != "":
		remember(object, defaultNamespaceAnnotation, d.defaultNamespace)
	case d.flags.Changed("default-namespace") && recorded != "" && recorded != metav1.NamespaceDefault:
		return fmt.Errorf("--default-namespace is empty; to move the objects out of %s, pass --default-namespace default", recorded)
	}
	return nil
}

// remember sets an annotation, or removes it for an empty value.
func remember(object metav1.Object, key, value string) {
	if value == "" {
		delete(object.GetAnnotations(), key)
	} else {
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{key: value}))
	}
}

func (d *draftFlags) describeResource(mr *resourcesv1alpha1.ManagedResource) error {
	switch {
	case d.flags.Changed("selector"):
		return fmt.Errorf("--selector is for a ManagedResourceSet, and %s is a ManagedResource; choose another name", mr.Name)
	case d.flags.Changed("patches"):
		return errPatchesNeedSet
	case d.flags.Changed("stage") || d.flags.Changed("progress-deadline"):
		return errors.New("--stage and --progress-deadline are for a ManagedResourceSet, which --selector makes")
	case d.flags.Changed("on-failure"):
		return errors.New("--on-failure is for a ManagedResourceSet, which --selector makes")
	case d.class != "" && len(validation.IsQualifiedName(resourcesv1alpha1.Finalizer(d.class))) > 0, d.class == resourcesv1alpha1.AllClasses:
		return fmt.Errorf("--class: %q cannot be a class: use at most 37 letters, digits, '-', '_' and '.'", d.class)
	case d.class != "":
		mr.Spec.Class = &d.class
	case d.flags.Changed("class") && mr.Class() != resourcesv1alpha1.DefaultClass:
		// An unset variable in a script must not empty a cluster.
		return fmt.Errorf("--class is empty; to move %s out of class %s, pass --class %s", mr.Name, mr.Class(), resourcesv1alpha1.DefaultClass)
	}
	return d.annotate(&mr.Annotations)
}

func (d *draftFlags) describeSet(set *graftv1alpha1.ManagedResourceSet) (err error) {
	if d.flags.Changed("class") {
		return errors.New("--class is for one cluster; a ManagedResourceSet picks its Targets by --selector")
	}
	if d.flags.Changed("selector") {
		if set.Spec.TargetSelector, err = parseSelector(d.selector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
	}
	if d.flags.Changed("patches") {
		set.Spec.Patches = d.patches.Patches
	}
	if d.flags.Changed("stage") {
		set.Spec.Rollout = cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
		if set.Spec.Rollout.Stages, err = parseStages(d.stages, set.Spec.Rollout.Stages); err != nil {
			return fmt.Errorf("--stage: %w", err)
		}
	}
	if d.flags.Changed("progress-deadline") {
		if d.progressDeadline <= 0 {
			return errors.New("--progress-deadline: use a positive duration, such as 10m")
		}
		set.Spec.Rollout = cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
		set.Spec.Rollout.ProgressDeadline = &metav1.Duration{Duration: d.progressDeadline}
	}
	if d.flags.Changed("on-failure") {
		policies := map[string]graftv1alpha1.FailurePolicy{"rollback": graftv1alpha1.OnFailureRollback, "halt": graftv1alpha1.OnFailureHalt}
		set.Spec.Rollout = cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
		if set.Spec.Rollout.OnFailure = policies[strings.ToLower(d.onFailure)]; set.Spec.Rollout.OnFailure == "" {
			return fmt.Errorf("--on-failure: %q is neither rollback nor halt", d.onFailure)
		}
	}
	return d.annotate(&set.Spec.Template.Metadata.Annotations)
}

func (d *draftFlags) annotate(annotations *map[string]string) error {
	*annotations = d.annotations.ApplyTo(*annotations)
	if d.flags.Changed("protect") {
		*annotations = labels.Merge(*annotations, labels.Set{graftv1alpha1.Prefix + "protect": strconv.FormatBool(d.protect)})
	}
	_, err := policy.Policies{}.ForResource(*annotations)
	return err
}
