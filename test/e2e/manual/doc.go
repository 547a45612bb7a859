// Package manual holds the end-to-end specs that run what the README and the pages under docs say.
package manual
