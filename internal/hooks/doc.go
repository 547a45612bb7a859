// Package hooks says in which order a bundle with hooks or waves is applied and removed.
//
// It is pure. Parse reads Helm's and Argo CD's annotations, Sequence turns them
// into steps, and a Run says how far a cluster has come. A step is stored before
// anything of it is written, and is never gone back on, so a pass can start from
// the status alone. Package apply carries out one step at a time.
package hooks
