// Package ui holds the specs of the web page, in a real browser.
package ui
