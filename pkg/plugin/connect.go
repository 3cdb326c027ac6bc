package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

func (a *app) namespace() string { return *a.connection.Namespace }

// config returns the client configuration from the kubeconfig and the connection flags. If they select no context, cluster or server, config
// falls back to the pod's service account. It does not leave that fallback to kubectl's loader, because when any connection flag is given,
// that loader defaults to localhost:8080 even inside a pod.
func (a *app) config() (*rest.Config, error) {
	if _, err := render.Namespace(a.namespace()); err != nil {
		return nil, err
	}
	flags := a.connection
	raw, err := flags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	name := a.contextName()
	chosen, cluster := raw.Contexts[name], *flags.ClusterName
	if chosen != nil {
		cluster = cmp.Or(cluster, chosen.Cluster)
	}
	switch {
	case name != "" && chosen == nil:
		return nil, fmt.Errorf("context %q is not in the kubeconfig: see kubectl config get-contexts", name)
	case *flags.APIServer != "" || (raw.Clusters[cluster] != nil && raw.Clusters[cluster].Server != ""):
		return flags.ToRESTConfig()
	case cluster != "" || name != "":
		return nil, fmt.Errorf("the kubeconfig has no server for cluster %q: see kubectl config view", cluster)
	}

	config, err := rest.InClusterConfig()
	switch {
	case errors.Is(err, rest.ErrNotInCluster) && len(raw.Contexts) > 0:
		return nil, errors.New("the kubeconfig has no current context: pass --context, or run kubectl config use-context")
	case errors.Is(err, rest.ErrNotInCluster):
		return nil, errors.New("no kubeconfig was found: set KUBECONFIG, or pass --kubeconfig")
	case err != nil:
		return nil, fmt.Errorf("no kubeconfig was found, and this pod has no usable service account: %w", err)
	}
	config.Impersonate = rest.ImpersonationConfig{UserName: *flags.Impersonate, UID: *flags.ImpersonateUID, Groups: *flags.ImpersonateGroup}
	if *flags.BearerToken != "" {
		config.BearerToken, config.BearerTokenFile = *flags.BearerToken, ""
	}
	config.Timeout, err = clientcmd.ParseTimeout(*flags.Timeout)
	return config, err
}

func (a *app) contextName() string {
	// The error is ignored here, because a.config loads the same kubeconfig and reports it.
	raw, _ := a.connection.ToRawKubeConfigLoader().RawConfig()
	return cmp.Or(*a.connection.Context, raw.CurrentContext)
}

// cluster returns the context's name, if any, and the server's address. Confirmation prompts show them, so that the user can notice a wrong
// cluster.
func (a *app) cluster() string {
	if name := a.contextName(); name != "" {
		return fmt.Sprintf("context %s (%s)", name, a.client.Config.Host)
	}
	return a.client.Config.Host
}

// clusterFlags returns the connection flags for a command that the plugin suggests to the user. The flags select the given context, and the
// kubeconfig and namespace of this run. If context is "", --context is left out.
func (a *app) clusterFlags(context string) string {
	var flags []string
	if file := *a.connection.KubeConfig; file != "" {
		flags = append(flags, "--kubeconfig "+text.ShellWord(file))
	}
	if context != "" {
		flags = append(flags, "--context "+text.ShellWord(context))
	}
	if namespace := a.namespace(); namespace != component.DefaultNamespace {
		flags = append(flags, "-n "+text.ShellWord(namespace))
	}
	return strings.Join(flags, " ")
}

func (a *app) connect() (*kube.Client, error) {
	if a.client != nil {
		return a.client, nil
	}
	config, err := a.config()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NewWarningWriter(a.err, rest.WarningWriterOptions{Deduplicate: true})
	a.client, err = kube.New(config)
	return a.client, err
}

func (a *app) installer() (install.Installer, error) {
	client, err := a.connect()
	return install.Installer{Client: client, Namespace: a.namespace()}, err
}

// setVerbosity implements the -v flag, which works as it does in kubectl. It sets the verbosity of klog, the logger that client-go and
// other libraries use.
func (a *app) setVerbosity(value string) error {
	n, err := strconv.ParseUint(value, 10, 8)
	if err != nil {
		return errors.New("give a number such as 6")
	}
	klog.SetLoggerWithOptions(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(a.ErrOut), textlogger.Verbosity(int(n)))), klog.ContextualLogger(true))
	var level klog.Level // setting any klog.Level also sets klog's global verbosity
	return level.Set(value)
}
