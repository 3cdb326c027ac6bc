// Package component defines the names, labels, ports and paths that the
// manifests, the commands and the programs in the cluster must agree on.
package component

// These are the names of the components, as users type them on the command line.
const (
	Controller = "controller"
	SSHD       = "sshd"
	Agent      = "agent"
)

// These are the values of ComponentLabel on temporary pods, such as the pods that the commands "ssh" and "image load" create, and the test
// pod of a node's trial. They are not components that can be installed.
const (
	TestPod = "test-pod"
	Shell   = "ssh"
	Loader  = "image-load"
	// Hook is the value for the pod that the commands "hook install" and "hook remove" create.
	Hook = "hook"
	// ImageCheck is the value for the pod that checks whether the components' container image starts on a node.
	ImageCheck = "image-check"
)

// All returns the components in the order in which they are installed.
func All() []string { return []string{Controller, SSHD, Agent} }

// These are the names of the product, and of the subcommands, objects and environment variables that several packages refer to.
const (
	Product          = "monok8s"
	DefaultNamespace = "mono-system"
	FieldManager     = "kubectl-monok8s"
	// Program is the binary's name. CopyCommand is the subcommand that the "cp" command runs on the node.
	Program     = "kubectl-monok8s"
	CopyCommand = "node-copy"
	// NameWasResolved is the termination message of a test pod that could use the cluster's DNS.
	NameWasResolved = "the cluster's DNS works"
	// HookCommand is the subcommand that the commands "hook install" and "hook remove" run on the node.
	HookCommand     = "node-hook"
	ImageRepository = "localhost/monok8s/node-control"
	// Reader is the name of the ClusterRole that may read metrics and status, and also of the service account that has this role. That
	// account is used by the command "probe --metrics", and by the test pod of a node's trial.
	Reader = Product + "-" + Controller + "-reader"
	// Viewer names the read-only ClusterRole for drift checks and dashboards.
	Viewer = Product + "-" + Controller + "-viewer"
	// EvidenceReader names the service account whose token the "report" command uses. The account may read only the agents' evidence, that
	// is, the logs saved from a boot that failed its trial.
	EvidenceReader = Product + "-" + Agent + "-evidence"
	// Outbox is the ConfigMap in which the controller keeps the notifications that it has yet to deliver.
	Outbox = Product + "-" + Controller + "-notifications"
	// NodeNameEnv is the environment variable that holds the name of the pod's node.
	NodeNameEnv = "NODE_NAME"
	// ProxyEnv and NoProxyEnv set the proxy for downloads. The standard variables, such as HTTPS_PROXY, are not used for this, because they
	// would also apply to requests to the API server.
	ProxyEnv   = "MONOK8S_PROXY"
	NoProxyEnv = "MONOK8S_NO_PROXY"
	// ProxySecretEnv holds the path at which the Secret with the proxy's username and password is mounted.
	ProxySecretEnv = "MONOK8S_PROXY_SECRET"
	// DownloadSecretEnv holds the path at which the Secret with the credentials for downloads is mounted.
	DownloadSecretEnv = "MONOK8S_DOWNLOAD_SECRET"
	// PodIPEnv holds the IP address of an agent's own pod. The other agents reach the agent at this address.
	PodIPEnv = "POD_IP"
)

// These are the ports on which the pods listen, and the names of those ports.
const (
	HealthPort      = 8080
	HealthPortName  = "http"
	ControlPort     = 8443
	ControlPortName = "https"
	PeerPort        = 8081
	PeerPortName    = "peers"
	SSHPort         = 22
)

// These are the URL paths that the pods serve. The first two are on HealthPort, and the others are on ControlPort.
const (
	LivenessPath  = "/healthz"
	ReadinessPath = "/readyz"
	StatusPath    = "/v1/status"
	ReconcilePath = "/v1/reconcile"
	MetricsPath   = "/metrics"
	EvidencePath  = "/v1/evidence"
	ProfilingPath = "/debug/pprof/"
)

// These are paths in a node's file system.
const (
	// DefaultHostVar is the directory that a monok8s node bind-mounts at /var. Pods mount this directory instead of /var, because the bind
	// mount may have private propagation, and /var would then look empty from a pod.
	DefaultHostVar = "/data/var"
	BootHook       = "/etc/monok8s/boot-hook"
	AgentStateDir  = "/var/lib/monok8s/agent"
	// EvidenceDir holds the last log lines from a boot that failed its trial. Both the agent and a board's deadline script save logs here.
	// The deadline script is the script that reboots the node if the new image is not confirmed in time.
	EvidenceDir = "/var/lib/monok8s/evidence"
	// WorkloadLog is the file in EvidenceDir that holds the log of the pod that failed.
	WorkloadLog = "pod.log"
)

// HostKeyPrefix starts the log line on which an sshd pod publishes its host key.
const HostKeyPrefix = "monok8s host key: "

// Name returns the name that a component's objects share.
func Name(component string) string { return Product + "-" + component }

// ProxySecretName returns the name of the Secret in which the "install" command stores the username and password from a component's --proxy
// URL.
func ProxySecretName(component string) string { return Name(component) + "-proxy" }

// RecordName returns the name of the ConfigMap that stores a component's settings.
func RecordName(component string) string { return Name(component) + "-settings" }
