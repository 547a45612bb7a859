package credentials

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// plainName is a command's name that is safe to quote. Its arguments may be secret.
var plainName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// allow returns the plugin of the first provider within whose bounds a kubeconfig's exec is. The error says what to add.
func (p *Providers) allow(k *Kubeconfig, namespace string) (*Plugin, error) {
	hosts, err := k.hosts()
	if err != nil {
		return nil, err
	}
	var wrongNamespace, outOfBounds error
	for _, provider := range p.all() {
		if !provider.answersTo(k.exec.Command) {
			continue
		}
		if !slices.ContainsFunc(provider.Namespaces, func(glob string) bool { return matches(glob, namespace) }) {
			wrongNamespace = cmp.Or(wrongNamespace, provider.lacks(namespace, "namespaces"))
			continue
		}
		args, err := provider.arguments(k.exec.Args)
		if err = cmp.Or(provider.checkHosts(hosts), err); err == nil {
			return newPlugin(provider, args, k.cluster)
		}
		outOfBounds = cmp.Or(outOfBounds, err)
	}
	name := path.Base(k.exec.Command)
	if !plainName.MatchString(name) {
		name = "<its command>"
	}
	return nil, cmp.Or(outOfBounds, wrongNamespace, fmt.Errorf("no provider allows its command; use a token or a client certificate, or add to graft's "+
		"--credential-providers one with the name %s, namespaces [%s] and servers [%s]", name, namespace, hosts[0].name))
}

// answersTo goes by the last part of a path, which differs between machines. The provider's own command is what runs.
func (p *provider) answersTo(command string) bool {
	return command == p.Name || path.Base(command) == p.Name || path.Base(command) == path.Base(p.ExecConfig.Command)
}

func (p *provider) lacks(what, field string) error {
	return fmt.Errorf("add %s to the %s of the provider %s in graft's --credential-providers", what, field, p.Name)
}

// arguments returns the provider's own, followed by those that the kubeconfig adds.
func (p *provider) arguments(asked []string) ([]string, error) {
	own, first := p.ExecConfig.Args, 0
	if p.ArgsPolicy == policyIgnore {
		return own, nil
	}
	if len(asked) >= len(own) && slices.Equal(asked[:len(own)], own) {
		first = len(own)
	}
	for i := first; i < len(asked); i++ {
		if !slices.ContainsFunc(p.allowArgs, func(pattern *regexp.Regexp) bool { return pattern.MatchString(asked[i]) }) {
			return nil, p.lacks(fmt.Sprintf("a pattern for its argument %d", i+1), "allowArgs")
		}
	}
	return slices.Concat(own, asked[first:]), nil
}

func (p *provider) checkHosts(hosts []host) error {
	for _, h := range hosts {
		if !slices.ContainsFunc(p.servers, h.matches) {
			return p.lacks(fmt.Sprintf("the host of its %s, %s,", h.field, net.JoinHostPort(h.name, h.port)), "servers")
		}
	}
	return nil
}

// host is one that a field of the kubeconfig names.
type host struct{ field, name, port string }

var (
	dnsName      = regexp.MustCompile(`^[a-z0-9_.-]+$`)
	defaultPorts = map[string]string{"https": "443", "http": "80", "socks5": "1080"}
)

// hosts returns all that decide who receives the credentials, the server first. The kubeconfig's author
// also chooses the CA, so a proxy could pose as the server; and a shared address routes by the TLS name.
func (k *Kubeconfig) hosts() ([]host, error) {
	if !strings.HasPrefix(k.cluster.Server, "https://") || k.cluster.InsecureSkipTLSVerify {
		return nil, errors.New("a plugin's credentials go only to an https server whose certificate is verified; drop http or insecure-skip-tls-verify")
	}
	hosts := []host{hostOf("server", k.cluster.Server)}
	if k.cluster.ProxyURL != "" {
		hosts = append(hosts, hostOf("proxy-url", k.cluster.ProxyURL))
	}
	if k.cluster.TLSServerName != "" {
		hosts = append(hosts, host{"tls-server-name", strings.ToLower(k.cluster.TLSServerName), hosts[0].port})
	}
	for _, h := range hosts {
		// An address with a zone, as in [::1%.example.com], would pass for a name.
		if !dnsName.MatchString(h.name) && net.ParseIP(h.name) == nil {
			return nil, fmt.Errorf("the host of its %s is neither a DNS name in ASCII nor an IP address", h.field)
		}
	}
	return hosts, nil
}

func hostOf(field, address string) host {
	parsed, err := url.Parse(address)
	if err != nil {
		return host{field: field}
	}
	return host{field, strings.ToLower(parsed.Hostname()), cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme])}
}

// serverPattern is a glob on a host's name, and one on its port.
type serverPattern struct{ name, port string }

var (
	nameGlob    = regexp.MustCompile(`^[a-z0-9_.:*?-]+$`)
	portGlob    = regexp.MustCompile(`^[0-9*?]+$`)
	addressGlob = regexp.MustCompile(`^[0-9]+\.[0-9.*?]*$`)
)

func parseServerPattern(text string) (p serverPattern, err error) {
	if p.name, p.port, err = net.SplitHostPort(strings.ToLower(text)); err != nil {
		p = serverPattern{strings.Trim(strings.ToLower(text), "[]"), "*"}
	}
	if !nameGlob.MatchString(p.name) || !portGlob.MatchString(p.port) {
		return p, fmt.Errorf("%q is not a host or host:port, in which * and ? are wildcards; leave out any scheme and path", text)
	}
	return p, nil
}

func (h host) matches(p serverPattern) bool {
	if addressGlob.MatchString(p.name) && net.ParseIP(h.name) == nil {
		return false // Anyone can have the name 10.0.example.com.
	}
	return matches(p.name, h.name) && matches(p.port, h.port)
}

func matches(glob, text string) bool {
	matched, _ := path.Match(glob, text) // Globs are checked when the file is read.
	return matched
}
