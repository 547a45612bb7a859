package view

import (
	"cmp"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/pkg/bundle"
)

// Draft is a ManagedResource or Set as it is to be, and its Secrets.
type Draft struct {
	Subject
	Secrets []*corev1.Secret
	// Packed are the manifests with their places in the files. A stored bundle has none.
	Packed []bundle.Manifest
	// RunsHooks says that the bundle is under the policy hooks=run.
	RunsHooks bool
	// PatchSources has the place of each of a Set's patches, if they come from a file.
	PatchSources []bundle.Source

	// secretValues are by the child's name. Reader.EndState reads them.
	secretValues map[string]secretValues
	places       struct {
		sync.Once
		inFiles map[bundle.Source]bundle.Source
	}
}

func (d *Draft) load() (*render.Loaded, error) { return render.Parse(d.Secrets, true) }

// Decode renders the draft as the controller will for one ManagedResource, but
// gives places in the files where there are any.
func (d *Draft) Decode(mr *resourcesv1alpha1.ManagedResource) ([]bundle.Manifest, error) {
	rendered, err := d.Render(mr)
	if err != nil {
		return nil, err
	}
	return rendered.Manifests, nil
}

// Render is Decode with the warnings.
func (d *Draft) Render(mr *resourcesv1alpha1.ManagedResource) (*bundle.Bundle, error) {
	values := d.secretValues[mr.Name]
	loaded, err := d.load()
	if err = cmp.Or(values.err, err); err != nil {
		return nil, d.locate(err)
	}
	return d.inFiles(loaded.Render(mr, values.secret))
}

// WithoutSecretValues is Render for someone who may not read those. It leaves their placeholders in.
func (d *Draft) WithoutSecretValues(mr *resourcesv1alpha1.ManagedResource) (*bundle.Bundle, error) {
	loaded, err := d.load()
	if err != nil {
		return nil, d.locate(err)
	}
	return d.inFiles(loaded.WithoutSecretValues(render.DifferencesOf(mr)))
}

func (d *Draft) inFiles(rendered *bundle.Bundle, err error) (*bundle.Bundle, error) {
	if err != nil {
		return nil, d.locate(err)
	}
	for i := range rendered.Manifests {
		rendered.Manifests[i].Source = d.placeInFiles(rendered.Manifests[i].Source)
	}
	return rendered, nil
}

func (d *Draft) locate(err error) error {
	if refusal, ok := errors.AsType[*bundle.Error](err); ok {
		refusal.Source = d.placeInFiles(refusal.Source)
	} else if fault, ok := errors.AsType[*render.SpecError](err); ok {
		fault.Source = d.placeInFiles(fault.Source)
	}
	return render.Locate(err, d.PatchSources)
}

func (d *Draft) placeInFiles(inSecret bundle.Source) bundle.Source {
	d.places.Do(func() {
		loaded, err := d.load()
		if err != nil || len(d.Packed) == 0 {
			return
		}
		if stored, err := loaded.Template(); err == nil && len(stored.Manifests) == len(d.Packed) {
			d.places.inFiles = map[bundle.Source]bundle.Source{}
			for i, m := range stored.Manifests {
				d.places.inFiles[m.Source] = d.Packed[i].Source
			}
		}
	})
	return cmp.Or(d.places.inFiles[inSecret], inSecret)
}
