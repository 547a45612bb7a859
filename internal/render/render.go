// Package render turns a stored bundle into the manifests for one cluster.
//
// A bundle is loaded once (load.go) and rendered for each Target: values, then
// patches (patch.go), then secret values (secrets.go). All three are written on the
// ManagedResource, so what it applies changes only when its Set promotes it. The
// controller, the commands and the claims all come through here, and so agree.
//
// Secret values go only into the data of Secrets, and come last, so that no error
// and no patch can see them. A manifest that holds one has a Salt for its hashes.
// The price of the cache is a minute's worth of memory that no pass needs.
package render

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/rollout"
)

// Differences are the annotations graft.dev/values and graft.dev/patches.
type Differences struct{ Values, Patches string }

// DifferencesOf returns what a ManagedResource has been given.
func DifferencesOf(mr *resourcesv1alpha1.ManagedResource) Differences {
	return Differences{mr.Annotations[graftv1alpha1.Values], mr.Annotations[graftv1alpha1.Patches]}
}

// DifferencesFor returns what a revision gives a Target. Where the template's values are malformed, it has none.
func DifferencesFor(template graftv1alpha1.Template, patches []graftv1alpha1.Patch, target *graftv1alpha1.Target) Differences {
	values, _ := rollout.Values(template, target)
	return Differences{values, PatchesFor(patches, target)}
}

// Read loads and renders a ManagedResource's bundle. In a pass, it holds room for applying that until the
// lease ends. Its errors are *SecretError, *bundle.Error, *SpecError and budget.ErrNoRoom.
func Read(ctx context.Context, source client.Reader, mr *resourcesv1alpha1.ManagedResource) (*bundle.Bundle, error) {
	return read(ctx, source, mr, false)
}

// ReadToApply is Read for a caller that takes the checksum from AwaitChecksum. A first apply need not wait for that.
func ReadToApply(ctx context.Context, source client.Reader, mr *resourcesv1alpha1.ManagedResource) (*bundle.Bundle, error) {
	return read(ctx, source, mr, mr.Status.SecretsDataChecksum == nil && !isChild(mr))
}

func read(ctx context.Context, source client.Reader, mr *resourcesv1alpha1.ManagedResource, sumsLater bool) (*bundle.Bundle, error) {
	defer budget.StartReading(ctx)()
	loaded, err := Load(ctx, source, mr.Namespace, mr.Spec.SecretRefs, isChild(mr))
	if err != nil {
		return nil, err
	}
	values, err := readCopy(ctx, source, mr)
	if err != nil {
		return nil, err
	}
	loaded.sumsLater = sumsLater
	rendered, err := loaded.Render(mr, values)
	if err != nil {
		return nil, err
	}
	return rendered, budget.Keep(ctx, rendered.Manifests)
}

// ReadIdentities is Read for another's bundle, of which only the checksum and
// the objects' identities are wanted. It needs room only while it runs.
func ReadIdentities(ctx context.Context, source client.Reader, namespace string, refs []corev1.LocalObjectReference, d Differences) (*bundle.Bundle, error) {
	defer budget.StartReading(ctx)()
	loaded, err := Load(ctx, source, namespace, refs, d.Patches != "")
	if err != nil {
		return nil, err
	}
	// A patch may select by labels, and may set the mode.
	editor, err := loaded.patched(d, bundle.DecodeOptions{IdentitiesOnly: d.Patches == "", KeepSecretPlaceholders: true})
	if err != nil {
		return nil, err
	}
	return editor.Bundle, nil
}

// ReadTemplate is ReadIdentities for no Target in particular: the placeholders stay as they are.
func ReadTemplate(ctx context.Context, source client.Reader, namespace string, refs []corev1.LocalObjectReference) (*bundle.Bundle, error) {
	defer budget.StartReading(ctx)()
	loaded, err := Load(ctx, source, namespace, refs, true)
	if err != nil {
		return nil, err
	}
	editor, err := loaded.filled("", bundle.DecodeOptions{IdentitiesOnly: true, Unfilled: true})
	if err != nil {
		return nil, err
	}
	return editor.Bundle, nil
}

// Render returns a ManagedResource's manifests. values is the copy that it names, or nil.
func (l *Loaded) Render(mr *resourcesv1alpha1.ManagedResource, values *corev1.Secret) (*bundle.Bundle, error) {
	d := DifferencesOf(mr)
	_, hasSecretValues := mr.Annotations[graftv1alpha1.SecretValues]
	fillsSecrets := hasSecretValues || d.Patches != ""
	editor, err := l.patched(d, bundle.DecodeOptions{KeepSecretPlaceholders: fillsSecrets})
	if err != nil {
		return nil, err
	}
	if strings.Contains(d.Values, placeholderStart) {
		defer revealLiterals(editor.Manifests)
	}
	// Placeholders inside base64 were once plain data. That stays so where it has been applied, and where no Target could fill them.
	if !fillsSecrets && (!isChild(mr) || editor.Checksum == ptr.Deref(mr.Status.SecretsDataChecksum, "") || !usesSecretValues(editor)) {
		warnOfEncoded(editor)
		return editor.Bundle, nil
	}
	if err := fillSecrets(editor, values); err != nil {
		return nil, err
	}
	return editor.Bundle, nil
}

// WithoutSecretValues returns the manifests for one Target, with the placeholders of its secret values left in.
func (l *Loaded) WithoutSecretValues(d Differences) (*bundle.Bundle, error) {
	editor, err := l.patched(d, bundle.DecodeOptions{KeepSecretPlaceholders: true})
	if err != nil {
		return nil, err
	}
	return editor.Bundle, nil
}

// Template returns the manifests with their placeholders, and without patches.
func (l *Loaded) Template() (*bundle.Bundle, error) {
	editor, err := l.filled("", bundle.DecodeOptions{Unfilled: true})
	if err != nil {
		return nil, err
	}
	return editor.Bundle, nil
}

func (l *Loaded) filled(values string, options bundle.DecodeOptions) (*bundle.Editor, error) {
	options.Values, options.Reserve, options.SumsLater = hideLiterals(values), l.reserve, l.sumsLater
	return l.parsed.Decode(options)
}

func (l *Loaded) patched(d Differences, options bundle.DecodeOptions) (*bundle.Editor, error) {
	editor, err := l.filled(d.Values, options)
	if err != nil {
		return nil, err
	}
	return editor, applyPatches(editor, d.Patches, false)
}

func isChild(mr *resourcesv1alpha1.ManagedResource) bool {
	return mr.Labels[graftv1alpha1.SetLabel] != ""
}
