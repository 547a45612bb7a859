// Package sops recognises a value that SOPS has encrypted. graft never decrypts one.
package sops

import (
	"encoding/base64"
	"regexp"
	"strings"
)

// ciphertextStart has a multiple of three bytes, so all ciphertext starts alike in base64 too.
const ciphertextStart = "ENC[AES256_GCM,"

var (
	encodedCiphertextStart = base64.StdEncoding.EncodeToString([]byte(ciphertextStart))
	ciphertext             = regexp.MustCompile(`^ENC\[AES256_GCM,data:[^,]*,iv:[^,]+,tag:[^,]+,type:\w+\]\s*$`)
)

// IsCiphertext reports whether a text is one encrypted value, as it is or in base64, in which a Secret's stringData is packed.
func IsCiphertext(text string) bool {
	if strings.HasPrefix(text, encodedCiphertextStart) {
		decoded, _ := base64.StdEncoding.DecodeString(text) // What is cut short does not match.
		text = string(decoded)
	}
	return strings.HasPrefix(text, ciphertextStart) && ciphertext.MatchString(text)
}
