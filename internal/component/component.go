// Package component defines the names, labels, ports and paths that the
// manifests, the commands and the programs in the cluster must agree on.
package component

// The components, as users name them.
const (
	Controller = "controller"
	SSHD       = "sshd"
	Agent      = "agent"
)

// These are the component labels of temporary pods, such as those of ssh, image load and a node's
// trial. They are not components that can be installed.
const (
	TestPod = "test-pod"
	Shell   = "ssh"
	Loader  = "image-load"
	// Hook is the pod of hook install and hook remove.
	Hook = "hook"
	// ImageCheck is the pod that shows whether the image starts on a node.
	ImageCheck = "image-check"
)

// All returns the components in the order in which they are installed.
func All() []string { return []string{Controller, SSHD, Agent} }

// Names shared by every component.
const (
	Product          = "monok8s"
	DefaultNamespace = "mono-system"
	FieldManager     = "kubectl-monok8s"
	// Program is the binary's name, and CopyCommand is the subcommand that cp runs on the node.
	Program     = "kubectl-monok8s"
	CopyCommand = "node-copy"
	// HookCommand is the subcommand that hook install and hook remove run on the node.
	HookCommand     = "node-hook"
	ImageRepository = "localhost/monok8s/node-control"
	// Reader names the ClusterRole that may read metrics, and the service account whose token probe --metrics uses.
	Reader = Product + "-" + Controller + "-reader"
	// Viewer is the ClusterRole for the commands that only read.
	Viewer = Product + "-" + Controller + "-viewer"
	// EvidenceReader is the service account whose token the report command uses. It may read the agents'
	// evidence, and nothing else.
	EvidenceReader = Product + "-" + Agent + "-evidence"
	// Outbox is the ConfigMap in which the controller keeps the notifications that it has yet to deliver.
	Outbox = Product + "-" + Controller + "-notifications"
	// NodeNameEnv tells a pod which node it is on.
	NodeNameEnv = "NODE_NAME"
	// ProxyEnv and NoProxyEnv set the proxy for downloads. The usual names, such as HTTPS_PROXY, would
	// also send requests to the API server through the proxy.
	ProxyEnv   = "MONOK8S_PROXY"
	NoProxyEnv = "MONOK8S_NO_PROXY"
	// ProxySecretEnv names the folder in which the proxy's login is mounted.
	ProxySecretEnv = "MONOK8S_PROXY_SECRET"
	// DownloadSecretEnv names the folder in which the download secret is mounted.
	DownloadSecretEnv = "MONOK8S_DOWNLOAD_SECRET"
	// PodIPEnv tells an agent the IP address at which its peers can reach it.
	PodIPEnv = "POD_IP"
)

// Ports inside the pods.
const (
	HealthPort      = 8080
	HealthPortName  = "http"
	ControlPort     = 8443
	ControlPortName = "https"
	PeerPort        = 8081
	PeerPortName    = "peers"
	SSHPort         = 22
)

// Routes of the health and control listeners.
const (
	LivenessPath  = "/healthz"
	ReadinessPath = "/readyz"
	StatusPath    = "/v1/status"
	ReconcilePath = "/v1/reconcile"
	MetricsPath   = "/metrics"
	EvidencePath  = "/v1/evidence"
	ProfilingPath = "/debug/pprof/"
)

// Paths on a node.
const (
	// DefaultHostVar is the source of /var on monok8s. /var itself is a bind
	// mount that may be private, and so look empty from a pod.
	DefaultHostVar = "/data/var"
	BootHook       = "/etc/monok8s/boot-hook"
	AgentStateDir  = "/var/lib/monok8s/agent"
	// EvidenceDir holds the last lines of the logs of a boot that failed its trial. The deadline script of
	// a board also writes its evidence there.
	EvidenceDir = "/var/lib/monok8s/evidence"
)

// HostKeyPrefix starts the log line on which an sshd pod publishes its host key.
const HostKeyPrefix = "monok8s host key: "

// Name returns the name that a component's objects share.
func Name(component string) string { return Product + "-" + component }

// ProxySecretName returns the name of the Secret in which install keeps the username and password from
// a component's --proxy URL.
func ProxySecretName(component string) string { return Name(component) + "-proxy" }

// RecordName returns the name of the ConfigMap that remembers a component's settings.
func RecordName(component string) string { return Name(component) + "-settings" }
