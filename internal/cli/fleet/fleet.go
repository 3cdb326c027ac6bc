// Package fleet reads the status of one cluster, or of many at once.
package fleet

import (
	"context"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// AtOnce is the maximum number of clusters that are queried concurrently. Each connection is an open file, and by default macOS allows a
// process only 256 open files.
const AtOnce = 200

// Cluster is the result for one kubeconfig context. It has either a Site or an Error. Scripts rely on its JSON form.
type Cluster struct {
	Context string `json:"context"`
	Error   string `json:"error"`
	*Site
}

// Ask reads the status of each kubeconfig context's cluster concurrently. The results are in the same order as the contexts argument.
func Ask(ctx context.Context, contexts []string, namespace string, config func(context string) (*rest.Config, error)) []Cluster {
	clusters := make([]Cluster, len(contexts))
	var group errgroup.Group
	group.SetLimit(AtOnce)
	for i, name := range contexts {
		group.Go(func() error {
			c, err := config(name)
			if err == nil {
				clusters[i], err = ask(ctx, c, namespace)
			}
			clusters[i].Context = name
			if err != nil {
				clusters[i].Error = err.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // each error is stored in its Cluster
	return clusters
}

func ask(ctx context.Context, config *rest.Config, namespace string) (c Cluster, err error) {
	client, err := kube.New(config)
	if err != nil {
		return Cluster{}, err
	}
	c.Site, err = ReadSite(ctx, client, namespace)
	return c, client.Explain(err)
}
