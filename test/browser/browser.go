// Package browser drives the Chromium of this machine, without a window. It downloads none, and lets it reach only loopback.
package browser

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

const patience = time.Minute

// ErrMissing says what to install.
var ErrMissing = errors.New("there is no browser: install chromium, or name one in $GRAFT_BROWSER")

// Find returns the path of $GRAFT_BROWSER, or else of a Chromium on the PATH.
func Find() (string, error) {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	if chosen := os.Getenv("GRAFT_BROWSER"); chosen != "" {
		names = []string{chosen}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", ErrMissing
}

// Tab is a browser with one tab. Its user closes it.
type Tab struct {
	ctx   context.Context
	Close func()

	mu                   sync.Mutex
	requests, complaints []string
}

// Start opens an empty tab.
func Start() (*Tab, error) {
	path, err := Find()
	if err != nil {
		return nil, err
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium does not start as root with one.
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t := &Tab{ctx: ctx, Close: func() { closeTab(); stopBrowser() }}
	if err := chromedp.Do(ctx); err != nil {
		t.Close()
		return nil, err
	}
	requests, console := chromedp.Events(ctx, network.RequestWillBeSent), chromedp.Console(ctx)
	go func() {
		for event, err := range requests {
			if err == nil {
				t.record(&t.requests, event.Request.URL)
			}
		}
	}()
	go func() {
		for message, err := range console {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.record(&t.complaints, message.Text)
			}
		}
	}()
	return t, nil
}

func (t *Tab) record(list *[]string, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*list = append(*list, text)
}

// Record returns the URLs that the tab has asked for, and its scripts' exceptions and breaches of a content policy.
func (t *Tab) Record() (requests, complaints []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests), slices.Clone(t.complaints)
}

// Run carries out one action of chromedp, which does not get for ever.
func Run[T any](t *Tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Do is Run for actions without a result.
func (t *Tab) Do(steps ...chromedp.Action[chromedp.Void]) error {
	_, err := Run(t, chromedp.Steps(steps...))
	return err
}

// Emulate sets the window's size, and the colour scheme: light or dark.
func (t *Tab) Emulate(width, height int64, scheme string) error {
	_, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	return errors.Join(err, t.Do(chromedp.EmulateViewport(width, height)))
}
