package render

import (
	_ "crypto/sha256" // registers SHA-256, which is needed to parse an image reference with a digest
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/patch"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/sshkeys"
)

const (
	maxReplicas  = 16
	maxLabels    = 64
	maxSSHDNodes = 256
	maxPathBytes = 4096
)

// Settings holds the options that a user chose for one component. A zero field means the default.
type Settings struct {
	// Image is the container image to run. The default is the image that "image load" puts on the nodes. That image is never pulled.
	Image           string            `json:"image,omitempty"`
	ImagePullSecret string            `json:"imagePullSecret,omitempty"`
	NodeSelector    map[string]string `json:"nodeSelector,omitempty"`
	// Labels are added to every object and pod.
	Labels map[string]string `json:"labels,omitempty"`
	// Tolerations are added to the pods' built-in tolerations.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Patches are strategic merge patches. Each names its target by kind and name: one of the component's objects, or the Job of a
	// temporary ssh pod.
	Patches []map[string]any `json:"patches,omitempty"`

	// Proxy is an HTTP or SOCKS5 proxy through which the controller and the agent fetch catalogs and images.
	Proxy string `json:"proxy,omitempty"`
	// ProxySecret names a Secret with the username and the password for the proxy. The function Objects refuses a Proxy
	// URL that contains credentials.
	ProxySecret string `json:"proxySecret,omitempty"`
	// NoProxy lists the hosts that are reached without the proxy, as NO_PROXY does.
	NoProxy string `json:"noProxy,omitempty"`
	// DownloadSecret names a Secret with which the controller and the agent log in to one download host. The Secret has the key "host", and
	// either the key "token" or the keys "username" and "password".
	DownloadSecret string `json:"downloadSecret,omitempty"`

	// Replicas is the number of controller pods.
	Replicas int32 `json:"replicas,omitempty"`
	// TLSSecret names a kubernetes.io/tls Secret with the certificate for the controller's control listener.
	TLSSecret string `json:"tlsSecret,omitempty"`
	// NotifySecret names a Secret that configures the webhook to which the controller sends notifications. The Secret has the key "url", and
	// optionally the keys "token" and "site".
	NotifySecret string `json:"notifySecret,omitempty"`
	// SkipCRDs leaves the CustomResourceDefinitions out of the controller's objects.
	SkipCRDs bool `json:"skipCRDs,omitempty"`

	// AuthorizedKeys is the content of an authorized_keys file. sshd requires it.
	AuthorizedKeys string `json:"authorizedKeys,omitempty"`
	// SSHDNodes are the nodes that each get an sshd pod. If the list is empty, a single pod runs on any managed node.
	SSHDNodes []string `json:"sshdNodes,omitempty"`
	// SSHDHostPort is a host port through which sshd can also be reached. If it is 0, no host port is opened.
	SSHDHostPort int32 `json:"sshdHostPort,omitempty"`
	// HostVar is the directory on the node that is mounted at /host/var in the sshd pod.
	HostVar string `json:"hostVar,omitempty"`
}

// Validate returns an error that lists the malformed settings. It refers to each setting by the name of its command-line flag.
func (s Settings) Validate() error {
	var errs []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	checkName := func(flag, name string) {
		check(len(validation.IsDNS1123Subdomain(name)) == 0,
			"%s %q is not a valid name: use up to 253 lower-case letters, digits, dashes and dots", flag, name)
	}

	if s.Image != "" {
		_, err := reference.ParseNormalizedNamed(s.Image)
		check(err == nil, "--image %q is not an image reference such as registry.example/monok8s:v1: %w", s.Image, err)
	}
	if s.ImagePullSecret != "" {
		checkName("--image-pull-secret", s.ImagePullSecret)
	}
	errs = append(errs, validLabels("--node-selector", s.NodeSelector), validLabels("--label", s.Labels))
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		_, reserved := component.Labels("")[key]
		check(!reserved, "--label %s is one of the plugin's own labels: choose another key", key)
	}

	errs = append(errs, validTolerations(s.Tolerations), patch.Validate(s.Patches))
	check(s.Proxy == "" || validProxy(s.Proxy), "--proxy is not an address such as http://proxy.example:3128") // the message omits the URL, which may hold a password
	check(len(s.NoProxy) <= maxPathBytes && noProxyPattern.MatchString(s.NoProxy), "--no-proxy %q is not a list such as .example.com,10.0.0.0/8", s.NoProxy)
	if s.ProxySecret != "" {
		checkName("--proxy-secret", s.ProxySecret)
	}
	if s.DownloadSecret != "" {
		checkName("--download-secret", s.DownloadSecret)
	}

	check(s.Replicas >= 0 && s.Replicas <= maxReplicas, "--replicas %d is out of range: use a number from 1 to %d", s.Replicas, maxReplicas)
	if s.TLSSecret != "" {
		checkName("--tls-secret", s.TLSSecret)
	}
	if s.NotifySecret != "" {
		checkName("--notify-secret", s.NotifySecret)
	}

	if len(s.AuthorizedKeys) > sshkeys.MaxBytes {
		errs = append(errs, fmt.Errorf("--authorized-keys is larger than %d bytes", sshkeys.MaxBytes))
	} else if s.AuthorizedKeys != "" {
		_, err := sshkeys.Parse(s.AuthorizedKeys)
		check(err == nil, "--authorized-keys: %w", err)
	}
	check(len(s.SSHDNodes) <= maxSSHDNodes, "--sshd-node is given more than %d times", maxSSHDNodes)
	for _, node := range s.SSHDNodes {
		checkName("--sshd-node", node)
	}
	check(s.SSHDHostPort >= 0 && s.SSHDHostPort <= 65535, "--sshd-host-port %d is out of range: use a port from 1 to 65535", s.SSHDHostPort)
	check(s.HostVar == "" || validPath(s.HostVar), `--host-var %q must be an absolute path that does not contain ".."`, s.HostVar)
	return errors.Join(errs...)
}

func validLabels(flag string, labels map[string]string) error {
	if len(labels) > maxLabels {
		return fmt.Errorf("%s is given more than %d times", flag, maxLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(labels[key])) > 0 {
			return fmt.Errorf("%s %q is not a valid label: the key (not counting its prefix/) and the value may each have up to 63 "+
				"letters, digits, dashes, underscores and dots, with a letter or digit at both ends", flag, key+"="+labels[key])
		}
	}
	return nil
}

func validTolerations(tolerations []corev1.Toleration) error {
	if len(tolerations) > maxLabels {
		return fmt.Errorf("--toleration is given more than %d times", maxLabels)
	}
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for _, t := range tolerations {
		exists := t.Operator == corev1.TolerationOpExists
		switch {
		case !slices.Contains(effects, t.Effect):
			return fmt.Errorf("--toleration %q has the unknown effect %q: choose NoSchedule, PreferNoSchedule or NoExecute", t.Key, t.Effect)
		case (exists && t.Value != "") || (!exists && t.Operator != "" && t.Operator != corev1.TolerationOpEqual):
			return fmt.Errorf("--toleration %q must have either the operator Equal, or the operator Exists with no value", t.Key)
		case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
			return fmt.Errorf("--toleration %q has tolerationSeconds, which needs the effect NoExecute", t.Key)
		case t.Key != "" || !exists:
			if err := validLabels("--toleration", map[string]string{t.Key: t.Value}); err != nil {
				return err
			}
		}
	}
	return nil
}

var noProxyPattern = regexp.MustCompile(`^[-\w.*:/\[\], ]*$`)

func validProxy(address string) bool {
	u, err := url.Parse(address)
	return err == nil && len(address) <= maxPathBytes && u.Host != "" && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme)
}

func validPath(p string) bool {
	return path.IsAbs(p) && len(p) <= maxPathBytes &&
		!slices.Contains(strings.Split(p, "/"), "..") && !strings.ContainsFunc(p, unicode.IsControl)
}
