// Package helm tests what a chart needs of the command line, and holds graft against the real helm.
package helm
