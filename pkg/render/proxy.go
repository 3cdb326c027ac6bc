package render

import (
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// SplitProxyLogin moves the username and password from the URL in settings.Proxy into a Secret, and returns settings that name that Secret.
// The Secret is nil if the URL has no credentials.
func SplitProxyLogin(name, namespace string, settings Settings) (Settings, *unstructured.Unstructured, error) {
	proxy, err := url.Parse(settings.Proxy)
	if err != nil || proxy.User == nil {
		return settings, nil, settings.Validate()
	}
	password, _ := proxy.User.Password()
	secret := &corev1.Secret{
		ObjectMeta: builder{Settings: settings, component: name, namespace: namespace}.meta(), Type: corev1.SecretTypeBasicAuth,
		Data: map[string][]byte{corev1.BasicAuthUsernameKey: []byte(proxy.User.Username()), corev1.BasicAuthPasswordKey: []byte(password)},
	}
	secret.Name, proxy.User = component.ProxySecretName(name), nil
	settings.Proxy, settings.ProxySecret = proxy.String(), secret.Name
	object, err := convert(secret)
	return settings, object, err
}

func hasLogin(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.User != nil
}
