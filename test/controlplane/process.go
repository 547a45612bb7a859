package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// patience bounds each wait for a process. It is long because the machine may be overloaded.
const patience = 3 * time.Minute

// Process is a child that does not outlive this program.
type Process struct {
	cmd    *exec.Cmd
	output lockedBuffer
	exited chan struct{}
}

// StartProcess starts cmd as it is, and collects its output for Logs.
// If cmd.Stdout is set, it gets a copy of both streams.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	var output io.Writer = &p.output
	if cmd.Stdout != nil {
		output = io.MultiWriter(output, cmd.Stdout)
	}
	cmd.Stdout, cmd.Stderr = output, output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(cmd.SysProcAttr)

	started := make(chan error)
	go func() {
		// To Linux, the parent is the thread that started the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Wait reports the outcome.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Logs returns all that the process has printed so far.
func (p *Process) Logs() string { return p.output.String() }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns the exit code, which is -1 after a death by signal.
// A process that does not end in good time is killed.
func (p *Process) Wait() int {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate() int {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	return p.Wait()
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

// Freeze sends SIGSTOP. On Linux, it returns once every thread has stopped.
func (p *Process) Freeze() error {
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return p.waitUntil(func(context.Context) error {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID())) // The pattern is valid.
		for _, thread := range threads {
			if stat, err := os.ReadFile(thread); err == nil && !bytes.Contains(stat, []byte(") T ")) {
				return fmt.Errorf("a thread still runs after SIGSTOP: %s", stat)
			}
		}
		return nil
	})
}

// Continue sends SIGCONT.
func (p *Process) Continue() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// waitUntil polls ready, and gives up at once if the process ends.
func (p *Process) waitUntil(ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	name := filepath.Base(p.cmd.Path)
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended before it was ready (%s):\n%s", name, p.cmd.ProcessState, Tail(p.Logs(), 30))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", name, err, Tail(p.Logs(), 30))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of a log.
func Tail(log string, count int) string {
	lines := slices.Collect(strings.Lines(log))
	return strings.Join(lines[max(0, len(lines)-count):], "")
}

// Environ returns this program's environment with another home, and without
// anything that could lead a child to the developer's own clusters.
func Environ(home string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "HOME" || strings.HasSuffix(name, "KUBECONFIG") ||
			strings.HasPrefix(name, "KUBERNETES_") || strings.HasPrefix(name, "HELM_")
	})
	return append(env, "HOME="+home)
}

var plainClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

// fetch returns the body at url, or an error unless the answer is 200.
func fetch(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
