// Package fleet summarizes the status of a cluster.
package fleet

// Cluster is the status of one kubeconfig context. It has either a Site or an Error.
type Cluster struct {
	Context, Error string
	*Site
}
