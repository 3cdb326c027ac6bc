package text

import "regexp"

// Hidden is the text that replaces a redacted secret.
const Hidden = "***"

var (
	// The last "@" before the path ends the user information, as it does for net/url.
	urlLogin = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+.-]*://)[^/\s"]*@`)
	urlQuery = regexp.MustCompile(`(?i)\b(https?://[^\s"?]*\?)[^\s"]*[^\s"'\\,.:;)]`)

	// These are the forms in which programs commonly log a secret.
	authorization = regexp.MustCompile(`(?i)\b(bearer |authorization["':= \[]+(?:basic |token )?)[\w.~+/=-]{8,}`)
	namedSecret   = regexp.MustCompile(`(?i)((?:password|passwd|token|secret|(?:api|access)[_-]?key)\\?["']?(?:=|: ?\\?["']|: ))\\?["']?[^\s"'\\]+`)
	knownToken    = regexp.MustCompile(`\beyJ[\w-]+\.[\w-]+\.[\w-]*|\bK10[0-9a-f]{64}::\S+|(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`)
)

// HideCredentials replaces the user, the password and the query of every URL in s. Any of them may be a credential.
func HideCredentials(s string) string {
	return urlQuery.ReplaceAllString(HideLogins(s), "${1}"+Hidden)
}

// HideLogins replaces the user and the password of every URL in s, and leaves the query as it is.
func HideLogins(s string) string { return urlLogin.ReplaceAllString(s, "${1}"+Hidden+"@") }

// HideSecrets redacts text from other programs, such as their logs. It replaces everything that HideCredentials replaces, and also bearer
// tokens, JSON web tokens, k3s tokens, private keys, and any value after a name such as "password=". It cannot recognize a secret in any
// other form.
func HideSecrets(s string) string {
	s = knownToken.ReplaceAllString(HideCredentials(s), Hidden)
	return namedSecret.ReplaceAllString(authorization.ReplaceAllString(s, "${1}"+Hidden), "${1}"+Hidden)
}
