// Package differences has the specs of a Set's patches and a Target's secret values.
package differences
