package text

import "regexp"

// Hidden stands in for a secret.
const Hidden = "***"

var (
	// The last "@" before the path ends the user information, as it does for net/url.
	urlLogin = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+.-]*://)[^/\s"]*@`)
	urlQuery = regexp.MustCompile(`(?i)\b(https?://[^\s"?]*\?)[^\s"]*[^\s"'\\,.:;)]`)
)

// HideCredentials replaces the user, the password and the query of every URL in s. Any of them may be a credential.
func HideCredentials(s string) string {
	return urlQuery.ReplaceAllString(HideLogins(s), "${1}"+Hidden)
}

// HideLogins replaces only the user and the password.
func HideLogins(s string) string { return urlLogin.ReplaceAllString(s, "${1}"+Hidden+"@") }
