// Package install holds the end-to-end specs of the chart, and graft built outside its checkout.
package install
