package credentials

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"
)

const (
	execKind = "ExecCredential"
	// execExtension is the extension of a kubeconfig's cluster that is meant for the plugin.
	execExtension = "client.authentication.k8s.io/exec"
	maxOutput     = 1 << 20
	// outputGrace is how long a plugin's children may keep its output open after it has ended.
	outputGrace = time.Second
)

// Plugin is a provider's command, as it is run for one Target. client-go's own runner
// has no deadline, passes on what a plugin prints, and keeps every config that it has seen.
type Plugin struct {
	provider *provider
	args     []string
	// request is the value of KUBERNETES_EXEC_INFO.
	request []byte
}

// PluginError reports a plugin that gave no credentials.
type PluginError struct {
	Provider string
	cause    error
}

func (e *PluginError) Error() string {
	return fmt.Sprintf("the credential plugin %s gave no credentials: %v; run it in graft's pod to see its output", e.Provider, e.cause)
}

func newPlugin(p *provider, args []string, cluster *clientcmdapi.Cluster) (*Plugin, error) {
	var request clientauthenticationv1.ExecCredential
	request.APIVersion, request.Kind = p.ExecConfig.APIVersion, execKind
	if p.ExecConfig.ProvideClusterInfo {
		request.Spec.Cluster = &clientauthenticationv1.Cluster{
			Server: cluster.Server, TLSServerName: cluster.TLSServerName, CertificateAuthorityData: cluster.CertificateAuthorityData,
			ProxyURL: cluster.ProxyURL, DisableCompression: cluster.DisableCompression,
		}
		if extension, found := cluster.Extensions[execExtension].(*runtime.Unknown); found {
			request.Spec.Cluster.Config.Raw = extension.Raw
		}
	}
	encoded, err := json.Marshal(request)
	return &Plugin{provider: p, args: args, request: encoded}, err
}

// run is a Renew.
func (p *Plugin) run(ctx context.Context, _ Credential) (credential Credential, err error) {
	patience := 2 * p.provider.Timeout.Duration
	select {
	case <-time.After(patience): // Behind many that hang, a Target would pass for connected for as long as it waits.
		return credential, &PluginError{Provider: p.provider.Name, cause: fmt.Errorf("it had no turn within %s, as other runs hang or maxConcurrent is too low", patience)}
	case p.provider.slots <- struct{}{}:
		defer func() { <-p.provider.slots }()
	case <-ctx.Done():
		return credential, ctx.Err()
	}
	output, err := p.output(ctx)
	if err == nil {
		credential, err = readOutput(output, p.provider.ExecConfig.APIVersion, time.Now())
	}
	if err != nil {
		return credential, &PluginError{Provider: p.provider.Name, cause: err}
	}
	return credential, nil
}

// output gives the plugin graft's environment and the provider's. Its standard error is dropped, as it may hold a token.
func (p *Plugin) output(ctx context.Context) ([]byte, error) {
	config, timeout := &p.provider.ExecConfig, p.provider.Timeout.Duration
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output := &boundedOutput{onOverflow: cancel}
	cmd := exec.CommandContext(ctx, config.Command, p.args...)
	cmd.Stdout, cmd.WaitDelay, cmd.Env = output, outputGrace, os.Environ()
	for _, variable := range config.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, "KUBERNETES_EXEC_INFO="+string(p.request))
	killChildrenToo(cmd)

	switch err := cmd.Run(); {
	case output.overflowed:
		return nil, errTooLong
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return output.data, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("it did not end within %s", timeout)
	default:
		return nil, err
	}
}

var errTooLong = errors.New("it printed more than 1 MiB")

type boundedOutput struct {
	data       []byte
	overflowed bool
	onOverflow func()
}

func (o *boundedOutput) Write(data []byte) (int, error) {
	if o.overflowed = len(o.data)+len(data) > maxOutput; o.overflowed {
		o.onOverflow()
		return 0, errTooLong
	}
	o.data = append(o.data, data...)
	return len(data), nil
}

// readOutput takes JSON or YAML, as client-go does. The life counts from now: a plugin may hand out one token until it is nearly spent.
func readOutput(output []byte, apiVersion string, now time.Time) (Credential, error) {
	var answer clientauthenticationv1.ExecCredential
	if yaml.Unmarshal(output, &answer) != nil || answer.Status == nil || answer.Kind != "" && answer.Kind != execKind {
		return Credential{}, errors.New("its output is no ExecCredential with a status")
	}
	if answer.APIVersion != apiVersion {
		return Credential{}, fmt.Errorf("its output is not of the provider's apiVersion, %s", apiVersion)
	}
	status := answer.Status
	if status.Token == "" && status.ClientCertificateData == "" {
		return Credential{}, errors.New("its output has neither a token nor a client certificate")
	}
	credential, err := New(status.Token, []byte(status.ClientCertificateData), []byte(status.ClientKeyData))
	if err != nil {
		return Credential{}, err
	}
	if end := status.ExpirationTimestamp; !end.IsZero() && (credential.Expires.IsZero() || end.Time.Before(credential.Expires)) {
		credential.Expires = end.Time
	}
	if credential.Issued = now; credential.StateAt(now) == Expired {
		return Credential{}, errors.New("what it printed has expired already")
	}
	return credential, nil
}
