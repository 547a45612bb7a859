package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/types"
)

// Credential is a token, a client certificate, both or neither.
type Credential struct {
	Token string
	// certificate and key are PEM.
	certificate, key string
	// Validity is that of whichever ends first.
	Validity
}

// New reads from the credentials themselves how long they last. Errors quote none of them.
func New(token string, certificate, key []byte) (Credential, error) {
	c := Credential{Token: token, certificate: string(certificate), key: string(key), Validity: claimsOf(token).validity()}
	if !httpguts.ValidHeaderFieldValue(token) {
		return Credential{}, errors.New("the token holds a line break or another control character")
	}
	if len(certificate)+len(key) == 0 {
		return c, nil
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return Credential{}, errors.New("the client certificate and its key are not a matching pair in PEM")
	}
	for _, der := range pair.Certificate {
		if parsed, err := x509.ParseCertificate(der); err == nil && (c.Expires.IsZero() || parsed.NotAfter.Before(c.Expires)) {
			c.Validity = Validity{Issued: parsed.NotBefore, Expires: parsed.NotAfter}
		}
	}
	return c, nil
}

// WithToken returns the credential with another token.
func (c Credential) WithToken(token string) (Credential, error) {
	return New(token, []byte(c.certificate), []byte(c.key))
}

// TokenIsDue reports whether the token is past its half-life, or names no end.
func (c Credential) TokenIsDue(now time.Time) bool {
	return !now.Before(claimsOf(c.Token).validity().halfLife())
}

// ServiceAccount returns the account whose token this is, if that is one that can be renewed.
func (c Credential) ServiceAccount() (account types.NamespacedName, _ error) {
	claims := claimsOf(c.Token)
	name, isAccount := strings.CutPrefix(claims.Subject, "system:serviceaccount:")
	if account.Namespace, account.Name, _ = strings.Cut(name, ":"); !isAccount || account.Name == "" || claims.Expires == 0 || c.certificate != "" {
		return account, errors.New("the kubeconfig does not log in with just a ServiceAccount's token that expires; 'kubectl create token' makes one")
	}
	return account, nil
}

// MinTokenTTL is the shortest life that an API server grants.
const MinTokenTTL = 10 * time.Minute

// ParseTokenTTL reads the life that a ServiceAccount's tokens are to have.
func ParseTokenTTL(text string) (time.Duration, error) {
	ttl, err := time.ParseDuration(text)
	if err != nil || ttl < MinTokenTTL {
		return 0, fmt.Errorf("%.40q is not a duration of at least 10m, such as 24h", text)
	}
	return ttl, nil
}

// claims are those of a JSON Web Token. They are not verified: the server does that.
type claims struct {
	Subject   string  `json:"sub"`
	Issued    float64 `json:"iat"`
	NotBefore float64 `json:"nbf"`
	Expires   float64 `json:"exp"`
}

// claimsOf returns none for a token of another form.
func claimsOf(token string) (c claims) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return claims{}
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &c) != nil {
		return claims{}
	}
	return c
}

// lastSecond is where the year 9999 ends, and with it what a status can hold.
const lastSecond = 253402300799

func (c claims) validity() (v Validity) {
	if c.Expires <= 0 || c.Expires > lastSecond {
		return Validity{}
	}
	v.Expires = time.Unix(int64(c.Expires), 0)
	if issued := max(c.Issued, c.NotBefore); issued > 0 && issued < c.Expires {
		v.Issued = time.Unix(int64(issued), 0)
	}
	return v
}

// Validity is the life of a credential. A time that is not known is zero.
type Validity struct{ Issued, Expires time.Time }

func (v Validity) halfLife() time.Time { return v.Issued.Add(v.Expires.Sub(v.Issued) / 2) }

// State says how near a credential is to its end.
type State string

// The states of a credential.
const (
	Unknown  State = "Unknown"
	Valid    State = "Valid"
	Expiring State = "Expiring"
	Expired  State = "Expired"
)

const longestWarning = 14 * 24 * time.Hour

// StateAt calls the last sixth of a life Expiring, but at most two weeks. Tools that rotate credentials do so by four fifths.
func (v Validity) StateAt(now time.Time) State {
	switch left := v.Expires.Sub(now); {
	case v.Expires.IsZero():
		return Unknown
	case left <= 0:
		return Expired
	case left < min(v.Expires.Sub(v.Issued)/6, longestWarning):
		return Expiring
	default:
		return Valid
	}
}
