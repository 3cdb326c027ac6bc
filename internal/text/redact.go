package text

import "regexp"

// Hidden is the text that replaces a redacted secret.
const Hidden = "***"

var (
	// urlLogin matches a URL's scheme and its user information. As in net/url, the user information ends at the last "@" before the path.
	urlLogin = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+.-]*://)[^/\s"]*@`)
	urlQuery = regexp.MustCompile(`(?i)\b(https?://[^\s"?]*\?)[^\s"]*[^\s"'\\,.:;)]`)

	// These are the forms in which programs commonly log a secret.
	authorization = regexp.MustCompile(`(?i)\b(bearer |authorization["':= \[]+(?:basic |token )?)[\w.~+/=-]{8,}`)
	namedSecret   = regexp.MustCompile(`(?i)((?:password|passwd|token|secret|(?:api|access)[_-]?key)\\?["']?(?:=|: ?\\?["']|: ))\\?["']?[^\s"'\\]+`)
	knownToken    = regexp.MustCompile(`\beyJ[\w-]+\.[\w-]+\.[\w-]*|\bK10[0-9a-f]{64}::\S+|(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`)

	// A kubelet before 1.32 logs the whole spec of a container that fails to start, with its arguments and environment. The spec may span
	// lines, so the tail of a log may begin or end inside it.
	containerSpec = regexp.MustCompile(`(?s)&(?:Ephemeral)?Container\{.*?(?:\}( start failed in pod)|$)`)
	endOfSpec     = regexp.MustCompile(`(?s)\A.*\}( start failed in pod)`)
	// podCommand is the command of a probe or a lifecycle hook. An error goes on with what that command printed.
	podCommand = regexp.MustCompile(`\b((?:cmd|execCommand)=\[|command '|command timed out: |output=)(?:<\n(?:\t.*\n)*|.*)`)
)

// HideCredentials replaces the parts of URLs in s that may hold a credential: the username and password of every URL, and the query string
// of every HTTP or HTTPS URL. The replacement text is the constant Hidden.
func HideCredentials(s string) string {
	return urlQuery.ReplaceAllString(HideLogins(s), "${1}"+Hidden)
}

// HideLogins replaces the user and the password of every URL in s, and leaves the query as it is.
func HideLogins(s string) string { return urlLogin.ReplaceAllString(s, "${1}"+Hidden+"@") }

// HideSecrets redacts text from other programs, such as their logs. It replaces everything that HideCredentials replaces, and also bearer
// tokens, Authorization header values, JSON web tokens, k3s tokens, private keys, the word after a name such as "password=", and what a
// kubelet logs of a pod's spec. It cannot recognize a secret in any other form.
func HideSecrets(s string) string {
	s = endOfSpec.ReplaceAllString(containerSpec.ReplaceAllString(s, Hidden+"${1}"), Hidden+"${1}")
	s = podCommand.ReplaceAllString(s, "${1}"+Hidden)
	s = knownToken.ReplaceAllString(HideCredentials(s), Hidden)
	return namedSecret.ReplaceAllString(authorization.ReplaceAllString(s, "${1}"+Hidden), "${1}"+Hidden)
}
