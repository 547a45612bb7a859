package credentials

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientauthenticationv1beta1 "k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"
)

const (
	defaultTimeout       = 30 * time.Second
	defaultMaxConcurrent = 4
	// The values of KEP-5339's two policies that graft can honour.
	policyIgnore, policyAppend = "Ignore", "Append"
)

// apiVersions have the same fields, so the types of v1 serve for both.
var apiVersions = []string{clientauthenticationv1.SchemeGroupVersion.String(), clientauthenticationv1beta1.SchemeGroupVersion.String()}

// Providers are the plugins that the operator allows. Nil allows none.
type Providers struct{ list []*provider }

// provider is an entry of the file. Its first four fields are KEP-5339's.
type provider struct {
	Name       string                  `json:"name"`
	ExecConfig clientcmdapi.ExecConfig `json:"execConfig"`
	ArgsPolicy string                  `json:"profileSourcedCLIArgsPolicy"`
	EnvPolicy  string                  `json:"profileSourcedEnvVarsPolicy"`

	Namespaces    []string        `json:"namespaces"`
	Servers       []string        `json:"servers"`
	AllowArgs     []string        `json:"allowArgs"`
	Timeout       metav1.Duration `json:"timeout"`
	MaxConcurrent int             `json:"maxConcurrent"`

	servers   []serverPattern
	allowArgs []*regexp.Regexp
	// slots are each provider's own, so that one that hangs holds up no other.
	slots chan struct{}
}

// ParseProviders reads the file of --credential-providers, as YAML or JSON, and checks that each command exists.
func ParseProviders(data []byte) (*Providers, error) {
	entries, err := readEntries(data)
	if err != nil {
		return nil, err
	}
	providers := &Providers{}
	for i, entry := range entries {
		p := &provider{}
		if err = decodeStrictly(entry, p); err == nil {
			err = p.prepare()
		}
		if err == nil && slices.Contains(providers.Names(), p.Name) {
			err = errors.New("an earlier provider has that name")
		}
		if err != nil {
			return nil, fmt.Errorf("provider %d (%s): %w", i+1, cmp.Or(p.Name, "no name"), err)
		}
		providers.list = append(providers.list, p)
	}
	return providers, nil
}

// Names lists the providers in the order of the file.
func (p *Providers) Names() (names []string) {
	for _, provider := range p.all() {
		names = append(names, provider.Name)
	}
	return names
}

func (p *Providers) all() []*provider {
	if p == nil {
		return nil
	}
	return p.list
}

// readEntries returns the providers of all the file's documents.
func readEntries(data []byte) (entries []json.RawMessage, _ error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) || bytes.ContainsAny(text, "\x00\ufffd") {
		return nil, errors.New("the text is damaged, or neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8")
	}
	documents, hasList := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))), false
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		var file struct {
			Providers []json.RawMessage `json:"providers"`
		}
		if document, err = yaml.YAMLToJSONStrict(document); err != nil {
			return nil, err
		}
		if err := decodeStrictly(document, &file); err != nil {
			return nil, fmt.Errorf("%w; the file holds one list, providers", err)
		}
		entries, hasList = append(entries, file.Providers...), hasList || file.Providers != nil
	}
	if !hasList {
		return nil, errors.New("the file has no list named providers")
	}
	return entries, nil
}

// decodeStrictly refuses unknown fields, since a misspelt bound must not pass for none.
func decodeStrictly[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, found := errors.AsType[*json.UnmarshalTypeError](err); found {
		return fmt.Errorf("%s cannot be of the type %s", cmp.Or(wrong.Field, "it"), wrong.Value)
	}
	return err
}

func (p *provider) prepare() error {
	if err := p.validate(); err != nil {
		return err
	}
	for _, namespace := range p.Namespaces {
		if _, err := path.Match(namespace, ""); err != nil || namespace == "" {
			return fmt.Errorf("namespaces: %q is not a name or a glob", namespace)
		}
	}
	for _, server := range p.Servers {
		pattern, err := parseServerPattern(server)
		if err != nil {
			return fmt.Errorf("servers: %w", err)
		}
		p.servers = append(p.servers, pattern)
	}
	for _, pattern := range p.AllowArgs {
		// It is compiled alone first, so that a stray parenthesis cannot undo the anchors.
		_, alone := regexp.Compile(pattern)
		anchored, err := regexp.Compile(`^(?:` + pattern + `)$`)
		if err := cmp.Or(alone, err); err != nil {
			return fmt.Errorf("allowArgs: %w", err)
		}
		p.allowArgs = append(p.allowArgs, anchored)
	}
	if _, err := exec.LookPath(p.ExecConfig.Command); err != nil {
		return fmt.Errorf("execConfig.command cannot be run: %w", err)
	}
	p.Timeout.Duration = cmp.Or(p.Timeout.Duration, defaultTimeout)
	p.slots = make(chan struct{}, cmp.Or(p.MaxConcurrent, defaultMaxConcurrent))
	return nil
}

func (p *provider) validate() error {
	isMisnamed := func(v clientcmdapi.ExecEnvVar) bool { return v.Name == "" || strings.Contains(v.Name, "=") }
	switch config := &p.ExecConfig; {
	case p.Name == "":
		return errors.New("name is required")
	case config.Command == "":
		return errors.New("execConfig.command is required")
	case !slices.Contains(apiVersions, config.APIVersion):
		return fmt.Errorf("execConfig.apiVersion must be %s", strings.Join(apiVersions, " or "))
	case config.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode:
		return errors.New("execConfig.interactiveMode is Always, and graft has no terminal")
	case slices.ContainsFunc(config.Env, isMisnamed):
		return errors.New("each entry of execConfig.env needs a name, without =")
	case len(p.Namespaces) == 0:
		return errors.New("namespaces is required: list those whose Targets may use the plugin")
	case len(p.Servers) == 0:
		return errors.New("servers is required: list the hosts that may be sent the plugin's credentials, such as *.eks.amazonaws.com")
	case !slices.Contains([]string{"", policyIgnore, policyAppend}, p.ArgsPolicy):
		return errors.New("profileSourcedCLIArgsPolicy must be Append or Ignore")
	case p.EnvPolicy != "" && p.EnvPolicy != policyIgnore:
		return errors.New("profileSourcedEnvVarsPolicy can only be Ignore; put the variables into execConfig.env")
	case p.Timeout.Duration < 0 || p.MaxConcurrent < 0:
		return errors.New("timeout and maxConcurrent cannot be negative")
	}
	return nil
}
