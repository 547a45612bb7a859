package bundle

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/graft/graft/internal/yamlscan"
)

const (
	chartFile      = "Chart.yaml"
	kustomizeGroup = "kustomize.config.k8s.io"
)

var (
	kustomizationFiles = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

	// These tell a manifest with the name of a tool's file from the real thing.
	topKind       = regexp.MustCompile(`(?m)^["']?kind["']? *:`)
	topAPIVersion = regexp.MustCompile(`(?m)^["']?apiVersion["']? *:\s*["']?([^\s/]*)`)

	// chartSource matches the paths in a chart that only Helm can read. Those under crds/ are plain manifests.
	chartSource = regexp.MustCompile(`^(Chart\.(yaml|lock)|values[^/]*|templates/.*)$`)
	shellSafe   = regexp.MustCompile(`^[\w./-]+$`)
)

// unrendered is a folder that kustomize or Helm turns into manifests. Its
// patches and templates must not be applied as objects, nor what they stand for be pruned.
type unrendered struct {
	folder  string
	isChart bool
	// ownFiles are a kustomization's file and all that it may refer to, relative to the folder.
	ownFiles []string
}

// unrenderedIn returns nil for any other folder.
func unrenderedIn(folder string) *unrendered {
	if _, found := readToolFile(filepath.Join(folder, chartFile)); found {
		return &unrendered{folder: folder, isChart: true}
	}
	for _, name := range kustomizationFiles {
		if text, found := readToolFile(filepath.Join(folder, name)); found {
			var root yaml.Node
			_ = yaml.Unmarshal(text, &root) // One that is broken refers to nothing.
			return &unrendered{folder: folder, ownFiles: appendPaths([]string{name}, &root)}
		}
	}
	return nil
}

// readToolFile goes by the content too: a HelmChart or a Flux Kustomization may have such a name.
func readToolFile(path string) (text []byte, found bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > yamlscan.MaxBytes {
		return nil, false
	}
	text, err := os.ReadFile(path)
	if err == nil {
		text, err = new(decoder).readText(text, Source{Key: path})
	}
	if err != nil {
		return nil, false // If it is among the input, it is reported there.
	}
	group := topAPIVersion.FindSubmatch(text)
	return text, group == nil || !topKind.Match(text) || string(group[1]) == kustomizeGroup
}

// appendPaths takes every text in a kustomization for a path, also as in a generator's KEY=PATH.
func appendPaths(paths []string, node *yaml.Node) []string {
	if node.Kind == yaml.ScalarNode {
		paths = append(paths, filepath.Clean(node.Value), filepath.Clean(node.Value[strings.IndexByte(node.Value, '=')+1:]))
	}
	for _, child := range node.Content {
		paths = appendPaths(paths, child)
	}
	return paths
}

func (u *unrendered) owns(relative string) bool {
	if u.isChart {
		return chartSource.MatchString(filepath.ToSlash(relative))
	}
	return slices.Contains(u.ownFiles, relative)
}

func (u *unrendered) describe() (what, command string) {
	if u.isChart {
		return "Helm chart", "helm template RELEASE " + shellPath(u.folder) + " --include-crds"
	}
	return "kustomization", "kubectl kustomize " + shellPath(u.folder)
}

// unrenderedFolders remembers what each folder has turned out to be.
type unrenderedFolders map[string]*unrendered

func (known unrenderedFolders) at(folder string) *unrendered {
	if _, found := known[folder]; !found {
		known[folder] = unrenderedIn(folder)
	}
	return known[folder]
}

func (known unrenderedFolders) checkFolder(folder string) error {
	u := known.at(folder)
	if u == nil {
		return nil
	}
	what, command := u.describe()
	return errorAt(Source{Key: folder}, "the folder is a %s, and graft does not render those; if it is the one to apply, pipe it in: %s | graft ... -f -", what, command)
}

// checkFile looks in the file's folder and in all above it.
func (known unrenderedFolders) checkFile(path string) error {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return fileError(path, err)
	}
	// The first keeps the user's spelling for the message, and the second finds the root.
	for folder, above := filepath.Dir(path), filepath.Dir(absolute); ; folder, above = filepath.Join(folder, ".."), filepath.Dir(above) {
		relative, _ := filepath.Rel(above, absolute) // Both are absolute.
		if u := known.at(folder); u != nil && u.owns(relative) {
			what, command := u.describe()
			return errorAt(Source{Key: path}, "the file is part of a %s, and graft does not render those; pipe that in: %s | graft ... -f -", what, command)
		}
		if above == filepath.Dir(above) {
			return nil
		}
	}
}

// shellPath spells a path so that no shell expands it, and no command takes it for a flag or a repository.
func shellPath(path string) string {
	path = filepath.ToSlash(filepath.Clean(path))
	if first, _, _ := strings.Cut(path, "/"); !filepath.IsAbs(path) && first != "." && first != ".." {
		path = "./" + path
	}
	if shellSafe.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
