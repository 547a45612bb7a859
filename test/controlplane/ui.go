package controlplane

import (
	"context"
	"errors"
	"os/exec"
	"regexp"
)

// UI is a running `graft ui`.
type UI struct {
	*Process
	// URL ends in a slash.
	URL string
}

var printedURL = regexp.MustCompile(`(?m)^(http://\S+/)\n`)

// StartUI returns once a graft binary has printed the URL of its page.
func StartUI(binary, kubeconfig string, flags ...string) (*UI, error) {
	cmd := exec.Command(binary, append([]string{"ui", "--kubeconfig=" + kubeconfig}, flags...)...)
	cmd.Env = Environ("/nonexistent")
	process, err := StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	ui := &UI{Process: process}
	if err := ui.waitUntil(func(context.Context) error {
		found := printedURL.FindStringSubmatch(ui.Logs())
		if found == nil {
			return errors.New("it has printed no URL")
		}
		ui.URL = found[1]
		return nil
	}); err != nil {
		ui.Kill()
		return nil, err
	}
	return ui, nil
}
