// Package controller holds the end-to-end specs of the process of graft run: its flags, its start and end, and its cost in
// requests.
package controller
